//! How alike the two kinds of pair are on each control, before and after matching.

use dissensus_study::Results;

use super::canvas::{Canvas, Scale, WIDTH};
use super::{BLUE, GREY, RULE};
use crate::prose::{balance_shown, control_label};

const TOP: f64 = 36.0;
const ROW: f64 = 28.0;

pub(super) fn draw(results: &Results) -> String {
    let rows = balance_shown(results);
    let reach = rows.iter().flat_map(|row| [row.before.abs(), row.after.abs()]).fold(0.25, f64::max) * 1.15;
    let scale = Scale { values: [-reach, reach], pixels: [270.0, WIDTH - 18.0] };
    let bottom = TOP + ROW * rows.len() as f64;

    let mut canvas = Canvas::new(bottom + 46.0);
    canvas.legend("Before matching", |canvas, at| canvas.dot(at, 5.5, GREY, false));
    canvas.legend("After matching", |canvas, at| canvas.dot(at, 3.5, BLUE, true));
    let limit = results.provenance.settings.comparison.max_imbalance.min(reach);
    let [left, right] = [-limit, limit].map(|value| scale.at(value));
    canvas.area(&[[left, TOP], [right, TOP], [right, bottom], [left, bottom]], GREY);
    for (value, label) in scale.ticks(0.0) {
        canvas.line(&[TOP, bottom].map(|y| [scale.at(value), y]), if value == 0.0 { GREY } else { RULE }, "");
        canvas.text([scale.at(value), bottom + 16.0], &label, r#"text-anchor="middle""#);
    }
    canvas.text(
        [scale.at(0.0), bottom + 35.0],
        "Standardised difference (disagreeing pairs less agreeing ones)",
        r#"text-anchor="middle""#,
    );
    for (index, row) in rows.iter().enumerate() {
        let y = TOP + ROW * (index as f64 + 0.5);
        let label = format!("{}{}", control_label(&row.name), if row.matched_on { " (matched)" } else { "" });
        canvas.text([scale.pixels[0] - 12.0, y + 4.0], &label, r#"text-anchor="end""#);
        let [before, after] = [row.before, row.after].map(|value| [scale.at(value), y]);
        canvas.line(&[before, after], GREY, "");
        canvas.dot(before, 5.5, GREY, false);
        canvas.dot(after, 3.5, BLUE, true);
    }
    canvas.finish("The balance of the controls before and after matching", results)
}
