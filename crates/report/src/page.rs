//! What the page of a study's report shows.

use dissensus_study::{Findings, Gate, PairRow, ReadingResult, Results};
use serde_json::{Value, json};

use crate::figures::Figures;
use crate::{feature_prose, lens_section, methods, prose, templates};

/// More pairs than this would make the page slow to open. The CSV has them all.
const MAX_PAIRS_SHOWN: usize = 20_000;

pub(crate) fn render(findings: &Findings, figures: &Figures) -> Result<String, minijinja::Error> {
    let results = &findings.results;
    let others = results.replications.iter().map(|replica| (replica.name.as_str(), &replica.results));
    let runs = [("This study", results)].into_iter().chain(others);
    let context = json!({
        "title": results.provenance.settings.title,
        "found": results.features.as_ref().map(|features| json!({
            "headline": feature_prose::features_headline(features),
            "sentences": features.readings.iter().map(|r| feature_prose::features_sentence(features, r)).collect::<Vec<_>>(),
            "methods": methods::features(results),
            "pages": findings.features.pages,
            "followed": features.followed().collect::<Vec<_>>(),
            "labels": features.followed().map(|result| features.label(result)).collect::<Vec<_>>(),
            "work_lines": findings.features.tables.iter().map(|table| table.work_lines.places.len()).max(),
        })),
        "results": results,
        "headline": crate::headline(results),
        "confidence": prose::percent(results.provenance.settings.comparison.confidence).to_string(),
        "readings": readings(results, &results.dense),
        "unanimous": results.unanimous.as_ref().map(|gate| readings(results, gate)),
        "methods": methods::dense(results),
        "settings": serde_json::to_string_pretty(&results.provenance.settings).unwrap_or_default(),
        "figures": figures,
        "balance": prose::balance_shown(results),
        "made": findings.made.keys().collect::<Vec<_>>(),
        "claims": results.claims(),
        "lens": results.lens.as_ref().map(|lens| lens_section::context(findings, lens)),
        "runs": runs.map(|(name, results)| side_by_side(name, results)).collect::<Vec<_>>(),
        "browser": browser(findings),
        "script": include_str!("../assets/pairs.js"),
    });
    templates::render("report.html", context)
}

/// One column of the table that sets the study beside its replications.
fn side_by_side(name: &str, results: &Results) -> Value {
    let peaks = |gate: &Gate| -> serde_json::Map<String, Value> {
        let peak = |result: &ReadingResult| {
            (result.reading.to_string(), json!({"verdict": result.verdict, "peak": gate.peak(result)}))
        };
        gate.readings.iter().map(peak).collect()
    };
    json!({
        "name": name,
        "model": results.provenance.model.name,
        "alone": results.provenance.settings.passages_alone,
        "dense": peaks(&results.dense),
        "lens": results.lens.as_ref().map(|lens| peaks(&lens.comparison)).unwrap_or_default(),
        "forced": results.forced,
        "features": results.features.as_ref().map(|features| json!({
            "headline": feature_prose::features_headline(features),
            "check": features.check.iter().filter(|row| row.text == "plain").collect::<Vec<_>>(),
        })),
    })
}

fn readings(results: &Results, gate: &Gate) -> Vec<Value> {
    let readings = gate.readings.iter().map(|result| {
        json!({
            "name": result.reading,
            "description": prose::describe(result.reading),
            "verdict": result.verdict,
            "sentence": prose::verdict_sentence(results, gate, result),
            "peak": result.peak,
            "layers": gate.layers(result.reading).collect::<Vec<_>>(),
        })
    });
    readings.collect()
}

/// What the script needs to show pairs. Each passage's text stands once.
fn browser(findings: &Findings) -> Value {
    let round = |number: f64| (number * 100.0).round() / 100.0;
    let step = findings.pairs.len().div_ceil(MAX_PAIRS_SHOWN).max(1);
    let pairs =
        findings.pairs.iter().enumerate().step_by(step).map(|(index, PairRow { pair, weight, .. })| {
            let gaps: Vec<Option<f64>> =
                findings.gaps.iter().map(|reading| reading.adjusted[index].map(round)).collect();
            json!([pair.passages[0], pair.passages[1], pair.question, pair.different, round(*weight), gaps])
        });
    let passages = findings.passages.iter().enumerate().map(|(index, p)| {
        let yes = findings.answers.as_ref().map(|answers| round(answers[index][0] / answers[index].iter().sum::<f64>()));
        json!({"id": p.id, "by": [p.author, p.work, p.genre, p.date], "stance": p.stance, "text": p.text, "yes": yes})
    });
    let questions: Vec<&str> =
        findings.results.design.by_question.iter().map(|q| q.question.as_str()).collect();
    json!({"step": step, "questions": questions, "passages": passages.collect::<Vec<_>>(), "pairs": pairs.collect::<Vec<_>>()})
}
