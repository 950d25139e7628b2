//! The adjusted gaps of the two kinds of pair, at each reading's peak.

use dissensus_study::{Findings, ReadingGaps};

use super::canvas::{Canvas, DASHED, THICK, dash};
use super::{BLUE, GREY, ORANGE};

/// Gaps further out than this many deviations fall into the outermost bins.
const REACH: f64 = 3.5;
const KINDS: [(&str, &str); 2] = [("Pairs that agree", BLUE), ("Pairs that disagree", ORANGE)];

struct Histogram {
    percents: Vec<f64>,
    mean: f64,
}

pub(super) fn draw(findings: &Findings) -> String {
    let gate = &findings.results.dense;
    let bins = if gate.pairs_kept < 500 { 14 } else { 28 };
    let histograms: Vec<_> = findings
        .gaps
        .iter()
        .map(|gaps| [false, true].map(|kind| histogram(findings, gaps, kind, bins)))
        .collect();
    let tallest =
        histograms.iter().flatten().flat_map(|histogram| &histogram.percents).fold(1.0_f64, |a, &b| a.max(b));

    let mut canvas = Canvas::for_panels(histograms.len());
    for (label, colour) in KINDS {
        canvas.legend(label, |canvas, at| canvas.line(&dash(at), colour, THICK));
    }
    canvas.legend("Mean", |canvas, at| canvas.line(&dash(at), GREY, DASHED));
    let peaks = gate.readings.iter().filter_map(|result| Some((result.reading, result.peak?)));
    for (index, (kinds, (reading, peak))) in histograms.iter().zip(peaks).enumerate() {
        let (x, y) = (
            ([-REACH, REACH], "Adjusted gap (closer ← → further apart)"),
            ([0.0, tallest * 1.08], "Share of pairs (%)"),
        );
        let panel = canvas.panel([index, histograms.len()], &format!("{reading}, block {peak}"), x, y);
        for (histogram, (_, colour)) in kinds.iter().zip(KINDS) {
            let edge = |bin: usize| REACH * (2.0 * bin as f64 / bins as f64 - 1.0);
            let steps = histogram
                .percents
                .iter()
                .enumerate()
                .flat_map(|(bin, &height)| [bin, bin + 1].map(|at| panel.at(edge(at), height)));
            let outline: Vec<_> =
                [panel.at(-REACH, 0.0)].into_iter().chain(steps).chain([panel.at(REACH, 0.0)]).collect();
            canvas.area(&outline, colour);
            canvas.line(&outline, colour, THICK);
            canvas.line(&y.0.map(|height| panel.at(histogram.mean, height)), colour, DASHED);
        }
    }
    canvas.finish("The adjusted gaps of pairs that agree and pairs that disagree", &findings.results)
}

fn histogram(findings: &Findings, gaps: &ReadingGaps, different: bool, bins: usize) -> Histogram {
    let of_kind =
        findings.pairs.iter().zip(&gaps.adjusted).filter(|(row, _)| row.pair.different == different);
    let weighted: Vec<(f64, f64)> = of_kind.filter_map(|(row, gap)| Some((row.weight, (*gap)?))).collect();
    let total: f64 = weighted.iter().map(|(weight, _)| weight).sum();
    let mut histogram = Histogram { percents: vec![0.0; bins], mean: 0.0 };
    for (weight, gap) in weighted {
        let bin = ((gap / REACH + 1.0) / 2.0 * bins as f64) as usize;
        histogram.percents[bin.min(bins - 1)] += 100.0 * weight / total;
        histogram.mean += gap * weight / total;
    }
    histogram
}
