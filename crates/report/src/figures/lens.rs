//! The effect on the lens's readouts beside the dense one, one panel for each reading.

use dissensus_study::{Gate, GateRow, Results};

use super::canvas::{Canvas, THICK, dash, swatch};
use super::{BLUE, GREY, ORANGE};

pub(super) fn draw(results: &Results, lens: &Gate) -> String {
    let comparison = &results.provenance.settings.comparison;
    let readings: Vec<_> = lens.readings.iter().filter(|result| result.peak.is_some()).collect();
    let dense = results.dense.gate.iter().map(|row| row.estimate.effect);
    let ends: Vec<f64> = lens.gate.iter().flat_map(|row| row.estimate.ci).chain(dense).collect();
    let effects =
        [ends.iter().copied().fold(0.0, f64::min) - 0.04, ends.iter().copied().fold(0.1, f64::max) + 0.04];
    let blocks = results.provenance.model.blocks;

    let mut canvas = Canvas::for_panels(readings.len());
    canvas.legend("Lens, with its interval", |canvas, at| canvas.line(&dash(at), ORANGE, THICK));
    canvas.legend("Passes", |canvas, at| canvas.dot(at, 3.5, ORANGE, true));
    canvas.legend("Significant only", |canvas, at| canvas.dot(at, 3.5, ORANGE, false));
    canvas.legend("Whole states", |canvas, at| canvas.line(&dash(at), BLUE, ""));
    canvas.legend("Missing: no matrix", |canvas, at| canvas.area(&swatch(at), GREY));

    for (index, result) in readings.iter().enumerate() {
        let panel = canvas.panel(
            [index, readings.len()],
            &format!("{}: {}", result.reading, result.verdict),
            ([-0.5, blocks as f64 - 0.5], "Block (depth in the model)"),
            (effects, "Effect"),
        );
        let rows: Vec<&GateRow> = lens.layers(result.reading).collect();
        let missing: Vec<usize> =
            (0..blocks).filter(|&block| rows.iter().all(|row| row.layer != block)).collect();
        for run in missing.chunk_by(|a, b| a + 1 == *b) {
            let (left, right) = (run[0] as f64 - 0.5, run[run.len() - 1] as f64 + 0.5);
            let corners = [(left, 0), (right, 0), (right, 1), (left, 1)];
            canvas.area(&corners.map(|(x, end)| panel.at(x, effects[end])), GREY);
        }
        let at = |row: &GateRow, value| panel.at(row.layer as f64, value);
        let dense: Vec<_> =
            results.dense.layers(result.reading).map(|row| at(row, row.estimate.effect)).collect();
        canvas.line(&dense, BLUE, "");
        for run in rows.chunk_by(|a, b| a.layer + 1 == b.layer) {
            let middle: Vec<_> = run.iter().map(|row| at(row, row.estimate.effect)).collect();
            canvas.line(&middle, ORANGE, THICK);
        }
        for row in rows {
            let significant = row.estimate.p_adjusted <= comparison.alpha;
            canvas.line(&row.estimate.ci.map(|end| at(row, end)), ORANGE, r#"stroke-opacity="0.45""#);
            canvas.dot(
                at(row, row.estimate.effect),
                if significant { 3.5 } else { 0.8 },
                ORANGE,
                row.passes || !significant,
            );
        }
    }
    canvas.finish(
        "The stance effect on the lens's readouts at each block, beside that on whole states",
        results,
    )
}
