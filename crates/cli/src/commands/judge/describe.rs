//! A panel's summary in words.

use dissensus::judge::{Agreement, Count, Summary};

const NAMES_SHOWN: usize = 20;

pub(super) fn summary(summary: &Summary, items: &str) -> Vec<String> {
    let mut lines = masks(summary);
    lines.push(format!("{} {items}", summary.items));
    for judge in &summary.judges {
        lines.push(format!("{}: {}", judge.name, counts(&judge.answers)));
        lines.extend(judge.failures.iter().map(|(cause, count)| format!("  {count} failed: {cause}")));
    }
    if summary.judges.len() < 2 {
        lines.push("With one judge, every answer is unanimous and agreement is undefined.".into());
        return lines;
    }
    lines.push(format!("\nMajority: {}; {} have none", counts(&summary.majority), summary.undecided));
    lines.push(format!("Unanimous: {}", counts(&summary.unanimous)));
    lines.extend(summary.agreement.iter().map(|Agreement { judges: [a, b], items, alike, kappa }| {
        format!("{a} and {b}: alike on {alike} of {items}, Cohen's kappa {}", figure(*kappa))
    }));
    lines.push(format!("All judges: Krippendorff's alpha {}", figure(summary.alpha)));
    lines
}

/// A count of 0 shows a misspelt name, and a large one a name that is also a common word.
pub(super) fn masks(summary: &Summary) -> Vec<String> {
    let mut masked: Vec<_> = summary.masked.iter().collect();
    masked.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    let mut shown: Vec<String> =
        masked.iter().take(NAMES_SHOWN).map(|(name, count)| format!("{name} ({count})")).collect();
    shown.extend((masked.len() > NAMES_SHOWN).then(|| "and more; see --json".into()));
    (!shown.is_empty())
        .then(|| format!("Names masked, and how often each was found: {}", shown.join(", ")))
        .into_iter()
        .collect()
}

fn counts(counts: &[Count]) -> String {
    counts.iter().map(|count| format!("{} {}", count.items, count.answer)).collect::<Vec<_>>().join(", ")
}

fn figure(value: Option<f64>) -> String {
    value.map_or("undefined".into(), |value| format!("{value:.2}"))
}
