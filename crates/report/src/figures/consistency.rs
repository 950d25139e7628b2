//! How alike matched features are, in all and by how often they fire.

use super::canvas::{Canvas, DASHED, dash};
use super::{BLUE, GREY, ORANGE};
use crate::Comparison;

const BINS: usize = 25;

pub(crate) fn draw(comparison: &Comparison) -> String {
    let (classes, chance) = (comparison.by_firing_rate(), comparison.chance.unwrap_or(0.0));
    let similarities: Vec<f32> =
        comparison.matches.iter().filter_map(|found| Some(found.matched?.1)).collect();
    let lowest = if similarities.iter().any(|&similarity| similarity < 0.0) { -1.0 } else { 0.0 };
    let (mut shares, width) = ([0.0; BINS], (1.0 - lowest) / BINS as f64);
    for &similarity in &similarities {
        shares[(((f64::from(similarity) - lowest) / width) as usize).min(BINS - 1)] +=
            100.0 / similarities.len() as f64;
    }
    let (panels, top) =
        (1 + usize::from(!classes.is_empty()), 1.05 * shares.iter().copied().fold(1.0, f64::max));
    let mut canvas = Canvas::for_panels(panels);
    canvas.legend("Chance", |canvas, at| canvas.line(&dash(at), ORANGE, DASHED));
    let panel = canvas.panel(
        [0, panels],
        "All matches",
        ([100.0 * lowest, 100.0], "Similarity (%)"),
        ([0.0, top], "Share of features (%)"),
    );
    for (bin, &share) in shares.iter().enumerate().filter(|(_, share)| **share > 0.0) {
        let [left, right] = [bin, bin + 1].map(|edge| 100.0 * (lowest + width * edge as f64));
        let corners =
            [panel.at(left, 0.0), panel.at(left, share), panel.at(right, share), panel.at(right, 0.0)];
        canvas.area(&corners, BLUE);
        canvas.line(&corners, BLUE, "");
    }
    canvas.line(&[0.0, top].map(|y| panel.at(100.0 * chance, y)), ORANGE, DASHED);

    if !classes.is_empty() {
        let across = ([0.0, 6.0], "Firings in a million tokens, as a power of ten");
        let panel = canvas.panel([1, panels], "By firing rate", across, ([lowest, 1.0], "Mean similarity"));
        let points: Vec<[f64; 2]> = classes
            .iter()
            .map(|class| panel.at(class.from_per_million.max(1.0).log10() + 0.5, class.similarity))
            .collect();
        canvas.line(&[0.0, 6.0].map(|x| panel.at(x, chance)), ORANGE, DASHED);
        canvas.line(&points, GREY, "");
        points.into_iter().for_each(|at| canvas.dot(at, 3.5, BLUE, true));
    }
    canvas.finish_as("The similarity of matched features", dissensus_store::SOFTWARE)
}
