//! The files of a report, and how they replace an earlier report's.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use dissensus_store::{AtomicFile, is_vacant};
use dissensus_study::{Findings, MADE_DICTIONARIES, MADE_LENS, Reading, Results, Settings};

use crate::figures::Figures;
use crate::{Error, arrays, made, page, position_tables, tables};

/// The name of the report's page in its folder.
pub const PAGE: &str = "report.html";

type Content = fn(&Made<'_>, &mut dyn Write) -> io::Result<()>;

struct Made<'a> {
    findings: &'a Findings,
    figures: Figures,
    page: String,
}

/// What a report must have for a file to be written.
#[derive(Clone, Copy, PartialEq)]
enum Needs {
    Nothing,
    Gate,
    Axis,
    Patching,
    Features,
    /// Dictionaries of tokens, which are checked at several blocks.
    Check,
    Lens,
}

/// The page is last, so that it appears only with the rest.
const FILES: [(&str, Needs, Content); 19] = [
    ("results.json", Needs::Nothing, |made, out| writeln!(out, "{:#}", results_json(&made.findings.results))),
    ("pairs.csv", Needs::Nothing, |made, out| tables::pairs(made.findings, out)),
    ("passages-read.csv", Needs::Nothing, |made, out| tables::passages(made.findings, out)),
    ("positions.csv", Needs::Axis, |made, out| position_tables::positions(made.findings, out)),
    ("partings.csv", Needs::Axis, |made, out| position_tables::partings(made.findings, out)),
    ("authors.csv", Needs::Axis, |made, out| position_tables::authors(made.findings, out)),
    ("axis.safetensors", Needs::Axis, |made, out| {
        made.findings.axis.iter().try_for_each(|axis| out.write_all(&axis.saved.to_bytes()?))
    }),
    ("figures/axis.svg", Needs::Axis, |made, out| write!(out, "{}", made.figures.axis)),
    ("figures/patching.svg", Needs::Patching, |made, out| write!(out, "{}", made.figures.patching)),
    ("figures/effects.svg", Needs::Gate, |made, out| write!(out, "{}", made.figures.effects)),
    ("figures/gaps.svg", Needs::Gate, |made, out| write!(out, "{}", made.figures.gaps)),
    ("figures/balance.svg", Needs::Gate, |made, out| write!(out, "{}", made.figures.balance)),
    ("features.safetensors", Needs::Features, |made, out| arrays::features(made.findings, out)),
    ("feature_lines.csv", Needs::Features, |made, out| tables::feature_lines(made.findings, out)),
    ("feature_examples.csv", Needs::Features, |made, out| tables::feature_examples(made.findings, out)),
    ("works-read.csv", Needs::Features, |made, out| tables::works(made.findings, out)),
    ("figures/explained.svg", Needs::Check, |made, out| write!(out, "{}", made.figures.explained)),
    ("figures/lens.svg", Needs::Lens, |made, out| write!(out, "{}", made.figures.lens)),
    (PAGE, Needs::Nothing, |made, out| write!(out, "{}", made.page)),
];

/// What `results.json` holds: the results, the claims that follow from them, and the stages that they lack.
#[must_use]
pub fn results_json(results: &Results) -> serde_json::Value {
    let mut json = serde_json::json!(results);
    json["claims"] = serde_json::json!(results.claims());
    json["pending"] = results.pending().into();
    json
}

fn names(has: impl Fn(Needs) -> bool) -> Vec<&'static str> {
    FILES.iter().filter(|(_, needs, _)| has(*needs)).map(|(name, ..)| *name).collect()
}

fn names_of(results: &Results) -> Vec<&'static str> {
    names(|needs| match needs {
        Needs::Nothing => true,
        Needs::Gate => !results.dense.gate.is_empty(),
        Needs::Axis => results.axis.is_some(),
        Needs::Patching => !results.patching.is_empty(),
        Needs::Features => results.features.is_some(),
        Needs::Check => results.features.as_ref().is_some_and(crate::figures::has_check),
        Needs::Lens => results.lens.as_ref().is_some_and(|lens| !lens.comparison.gate.is_empty()),
    })
}

/// The files of the report that is in `folder`, if one is. Each comes after the file that shows it to be the report's,
/// and so they are written in this order and deleted in reverse: a kill then leaves none that seems foreign.
fn earlier_files(folder: &Path) -> Vec<String> {
    let made = made::earlier(folder);
    let made = (!made.is_empty()).then(|| made::LIST.to_owned()).into_iter().chain(made);
    let Ok(results) = Results::read(&folder.join("results.json")) else { return made.collect() };
    // Release 0.1.0 wrote these two figures even where they had nothing to show.
    let blank = names(|needs| {
        needs == Needs::Check && results.features.is_some() || needs == Needs::Lens && results.lens.is_some()
    });
    made.chain(names_of(&results).into_iter().chain(blank).map(String::from)).collect()
}

/// What [`write()`] puts in its folder once a study with these settings has run every stage. A design that allows
/// only one of the two tests leaves the other's files out.
pub fn files(settings: &Settings) -> Vec<&'static str> {
    let trains = settings.dictionary.as_ref().is_some_and(|dictionary| dictionary.source.is_none());
    let fits = settings.lens.as_ref().is_some_and(|lens| lens.source.is_none());
    let made = [(MADE_DICTIONARIES, trains), (MADE_LENS, fits), (made::LIST, trains || fits)];
    let made = made.into_iter().filter_map(|(name, is_made)| is_made.then_some(name));
    let has = |needs| match needs {
        Needs::Nothing | Needs::Gate | Needs::Axis => true,
        Needs::Patching => settings.axis.patched_pairs > 0 && settings.readings.contains(&Reading::Forced),
        Needs::Features => settings.dictionary.is_some(),
        Needs::Check => settings.dictionary.as_ref().is_some_and(|dictionary| dictionary.states.is_none()),
        Needs::Lens => settings.lens.is_some(),
    };
    names(has).into_iter().chain(made).collect()
}

/// Where the report in `folder` has that of its replication `number`, from 1.
pub fn replication_folder(folder: &Path, number: usize) -> PathBuf {
    folder.join(format!("replication-{number}"))
}

/// Checks that these files or folders would replace nothing in `folder` but an earlier report.
pub fn check_folder(folder: &Path, files: &[&str]) -> Result<(), Error> {
    let earlier = earlier_files(folder);
    let is_foreign = |name: &&&str| !earlier.iter().any(|own| Path::new(own).starts_with(name));
    let mut foreign = files.iter().filter(is_foreign).map(|name| folder.join(name));
    foreign.find(|file| !is_vacant(file)).map_or(Ok(()), |file| Err(Error::ForeignFile { file }))
}

/// Deletes files of a report, and the folders in it that they leave empty.
fn remove(folder: &Path, names: impl DoubleEndedIterator<Item = String>) -> Result<(), Error> {
    for file in names.rev().map(|name| folder.join(name)).filter(|file| file.exists()) {
        std::fs::remove_file(&file).map_err(dissensus_store::Error::io("remove", &file))?;
        file.ancestors().skip(1).take_while(|above| *above != folder).try_for_each(std::fs::remove_dir).ok();
    }
    Ok(())
}

/// Writes the report into `folder`, and returns the page's path. An earlier report there is replaced
/// only once every new file is complete.
pub fn write(findings: &Findings, folder: &Path) -> Result<PathBuf, Error> {
    let (kept, figures) = (made::names(findings, folder), Figures::of(findings));
    let list = (!kept.is_empty()).then_some(made::LIST);
    let names: Vec<&str> =
        names_of(&findings.results).into_iter().chain(list).chain(kept.iter().map(String::as_str)).collect();
    check_folder(folder, &names)?;
    let made = Made { findings, page: page::render(findings, &figures)?, figures };
    let mut drafts = made::drafts(findings, &kept, folder)?;
    for (name, _, content) in FILES.iter().filter(|(name, ..)| names.contains(name)) {
        let draft = AtomicFile::create(&folder.join(name))?;
        let mut out = BufWriter::new(draft.file());
        content(&made, &mut out)
            .and_then(|()| out.flush())
            .map_err(dissensus_store::Error::io("write", draft.path()))?;
        drop(out);
        drafts.push(draft);
    }
    // What the earlier report had beyond this one would pass for part of it.
    remove(folder, earlier_files(folder).into_iter().filter(|name| !names.contains(&name.as_str())))?;
    let further =
        findings.results.provenance.settings.replications.len().max(findings.results.replications.len());
    for stale in
        (further + 1..).map(|number| replication_folder(folder, number)).take_while(|stale| stale.is_dir())
    {
        remove(&stale, earlier_files(&stale).into_iter())?;
        std::fs::remove_dir(stale).ok();
    }
    drafts.into_iter().try_for_each(AtomicFile::commit)?;
    Ok(folder.join(PAGE))
}
