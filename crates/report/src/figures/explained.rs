//! Variance explained by layer, one line for each kind of text.

use dissensus_study::{FeatureResults, Results};

use super::canvas::{Canvas, DASHED, THICK, dash};
use super::{BLUE, GREY, ORANGE};

const COLOURS: [&str; 7] = [BLUE, ORANGE, "#00875f", "#a8508a", "#222222", "#8a6d00", "#56a0d3"];

pub(super) fn draw(results: &Results, features: &FeatureResults) -> String {
    let layers = || features.dictionaries.iter().map(|card| card.layer as f64);
    let blocks = [layers().fold(f64::MAX, f64::min) - 1.0, layers().fold(0.0, f64::max) + 1.0];
    // Anything worse than predicting the mean twice over is drawn at the floor.
    let lowest = features.check.iter().filter_map(|row| row.explained).fold(0.0, f64::min).max(-1.0);
    let mut canvas = Canvas::for_panels(1);
    let panel = canvas.panel(
        [0, 1],
        "",
        (blocks, "Block (depth in the model)"),
        ([lowest - 0.02, 1.0], "Variance explained"),
    );
    let bar = results.provenance.settings.dictionary.clone().unwrap_or_default().min_explained;
    canvas.line(&blocks.map(|block| panel.at(block, bar)), GREY, DASHED);

    let kinds = features.check.iter().take_while(|row| row.layer == features.check[0].layer);
    for (kind, colour) in kinds.zip(COLOURS.iter().cycle()) {
        let style =
            if kind.passes.is_some() { THICK } else { r#"stroke-width="1.4" stroke-dasharray="2 3""# };
        canvas.legend(&kind.text, |canvas, at| canvas.line(&dash(at), colour, style));
        let rows = features.check.iter().filter(|row| row.text == kind.text);
        let points: Vec<_> = rows
            .filter_map(|row| Some((panel.at(row.layer as f64, row.explained?.max(lowest)), row.passes)))
            .collect();
        canvas.line(&points.iter().map(|point| point.0).collect::<Vec<_>>(), colour, style);
        points.into_iter().for_each(|(at, passes)| canvas.dot(at, 3.5, colour, passes == Some(true)));
    }
    canvas.legend("Passes", |canvas, at| canvas.dot(at, 3.5, GREY, true));
    canvas.finish("Variance explained by each block's dictionary, on each kind of text", results)
}
