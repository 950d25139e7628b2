//! What `study` prints: its results, or before a run its needs.

use dissensus::model::Placement;
use dissensus::study::Results;
use dissensus::{Forecast, report};

pub(super) fn results(results: &Results) -> Vec<String> {
    let mut lines = vec![report::headline(results), String::new()];
    for result in &results.dense.readings {
        let sentence = report::verdict_sentence(results, &results.dense, result);
        lines.push(format!("{}: {}. {sentence}", result.reading, result.verdict));
    }
    if let Some(features) = &results.features {
        lines.extend([String::new(), report::features_headline(features)]);
        for result in &features.readings {
            lines.push(format!(
                "{}: {}. {}",
                result.reading,
                result.verdict,
                report::features_sentence(features, result)
            ));
        }
        lines.extend(features.swaps.iter().map(report::swap_sentence));
        lines.extend(features.warnings.iter().map(|warning| format!("Warning: {warning}")));
    }
    if let Some(lens) = &results.lens {
        lines.extend([String::new(), report::lens_headline(results, lens)]);
        for result in &lens.comparison.readings {
            lines.push(format!(
                "{}: {}. {}",
                result.reading,
                result.verdict,
                report::lens_sentence(results, lens, result)
            ));
        }
    }
    for replica in &results.replications {
        lines.extend([String::new(), format!("{}: {}", replica.name, report::headline(&replica.results))]);
    }
    lines.extend(results.design.limits.iter().map(|limit| format!("Limit: {limit}")));
    lines
}

pub(super) fn needs(runs: &[(&str, Forecast)], placement: Placement) -> Vec<String> {
    let gigabytes = |bytes: u64| format!("{:.1} GB", bytes as f64 / 1e9);
    let (mut lines, mut downloads) = (Vec::new(), Vec::new());
    for (title, Forecast { downloads: own, memory, tokens, operations }) in runs {
        lines.push(format!("{title}:"));
        for download in own {
            lines.push(format!(
                "  {:>10}  {}",
                download.bytes.map_or("not found".into(), gigabytes),
                download.name
            ));
            downloads.extend(Some(download).filter(|download| !downloads.contains(download)));
        }
        lines.push(format!("  Memory for weights on {placement}: {}", gigabytes(*memory)));
        lines.push(format!(
            "  Work: about {tokens} tokens and {operations:.1e} operations, if no reading stops at the gate"
        ));
    }
    let total = downloads.iter().filter_map(|download| download.bytes).sum();
    lines.push(format!(
        "Every repository can be reached. The downloads come to {}, less what is in the cache.",
        gigabytes(total)
    ));
    lines
}
