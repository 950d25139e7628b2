//! The whole study's answer, which claims no more than was measured: those blocks, those controls, that power.

use dissensus_stats::Verdict;
use dissensus_study::Results;

use crate::prose::{block_runs, list, readings};

/// The whole study's answer, in a few sentences.
pub fn headline(results: &Results) -> String {
    let pending = results.pending();
    let partial =
        (!pending.is_empty()).then(|| format!("This report is partial: it lacks {}.", list(&pending)));
    let uncontrolled = match &results.design.uncontrolled[..] {
        _ if results.dense.gate.iter().all(|row| !row.passes) => None,
        [] => None,
        [name] => Some(format!(
            "The column “{name}” follows the stance and was not controlled, so it may be the cause."
        )),
        names => Some(format!(
            "The columns {} follow the stance and were not controlled, so they may be the cause.",
            list(&names.iter().map(|name| format!("“{name}”")).collect::<Vec<_>>())
        )),
    };
    let sentences = [Some(finding(results)), Some(controlled(results)), uncontrolled, partial];
    sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

fn finding(results: &Results) -> String {
    let with = |verdict| -> Vec<String> {
        let readings = results.dense.readings.iter().filter(|result| result.verdict == verdict);
        readings.map(|result| format!("“{}”", result.reading)).collect()
    };
    let apart_from = if results.design.style_controlled { "how they wrote" } else { "their choice of words" };
    let held = format!("what the authors argued apart from {apart_from}");
    let mut layers: Vec<usize> = results.dense.gate.iter().map(|row| row.layer).collect();
    layers.sort_unstable();
    layers.dedup();
    let (blocks, all) = (block_runs(&layers), results.provenance.model.blocks);
    let read = match layers.len() == all {
        true => format!("It read all of {blocks}."),
        false => format!("Of the model’s {all} blocks, it read only {blocks}."),
    };
    let ruled_out = format!(
        "Effects of {} or more are ruled out in {}.",
        results.provenance.settings.comparison.smallest_effect,
        readings(&with(Verdict::Failed))
    );

    if let Some(first) = results.dense.gate.iter().filter(|row| row.passes).map(|row| row.layer).min() {
        format!(
            "Yes: the model holds {held}. The study finds this in {}, first at block {first}. {read}",
            readings(&with(Verdict::Passed))
        )
    } else if let shallow @ [_, ..] = &with(Verdict::WordingOnly)[..] {
        format!(
            "Not shown. Passages that disagree lie further apart in {}, but not clearly more so than at the model’s first block, so wording may be all that it registers. {} {read}",
            readings(shallow),
            missed(results)
        )
    } else if !with(Verdict::Underpowered).is_empty() {
        format!(
            "This study cannot tell. It found no sign that the model holds {held}. {} {read}",
            missed(results)
        )
    } else if layers.len() == all {
        format!("No: the study finds no sign that the model holds {held}. {ruled_out} {read}")
    } else {
        format!(
            "Not in {blocks}: the study finds no sign there that the model holds {held}. {ruled_out} {read}"
        )
    }
}

fn missed(results: &Results) -> String {
    let ceiling = results.dense.gate.iter().map(|row| row.estimate.ci[1]).fold(f64::MIN, f64::max);
    match results.design.detectable_effect {
        Some(effect) => format!(
            "The study could have missed an effect under about {effect:.2}, and its intervals leave room for one of {ceiling:.2}."
        ),
        None => "The study has too few questions to find an effect of any size.".into(),
    }
}

fn controlled(results: &Results) -> String {
    let design = &results.design;
    let authors = design.style_controlled.then_some("the authors");
    let own = ["the question"].into_iter().chain(authors).chain(["length", "wording"]).map(String::from);
    let column = |name: &String| {
        let mut terms = design.matching.iter().flat_map(|matching| &matching.balance);
        let is_partial = terms.any(|term| term.name.strip_suffix("_unknown") == Some(name));
        if is_partial { format!("{name} where known") } else { name.clone() }
    };
    let controls: Vec<String> = own.chain(design.controls.iter().map(column)).collect();
    let style = if design.style_controlled { "" } else { " Style is not controlled." };
    format!("It controlled for {}.{style}", list(&controls))
}
