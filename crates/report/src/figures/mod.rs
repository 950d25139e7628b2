//! The report's figures, each a whole SVG document.

mod balance;
mod canvas;
mod consistency;
mod effects;
mod explained;
mod gaps;
mod lens;

pub(crate) use consistency::draw as draw_consistency;
use dissensus_study::Findings;

/// Blue and orange stay apart in every common kind of colour blindness.
const BLUE: &str = "#0b6aa8";
const ORANGE: &str = "#c85a00";
const GREY: &str = "#667079";
const RULE: &str = "#e2e5e8";

/// One that the study has nothing for is empty.
#[derive(serde::Serialize)]
pub(crate) struct Figures {
    pub effects: String,
    pub gaps: String,
    pub balance: String,
    pub explained: String,
    pub lens: String,
}

impl Figures {
    pub(crate) fn of(findings: &Findings) -> Self {
        let results = &findings.results;
        Self {
            effects: effects::draw(results),
            gaps: gaps::draw(findings),
            balance: balance::draw(results),
            explained: results
                .features
                .as_ref()
                .map(|features| explained::draw(results, features))
                .unwrap_or_default(),
            lens: results
                .lens
                .as_ref()
                .map(|found| lens::draw(results, &found.comparison))
                .unwrap_or_default(),
        }
    }
}
