//! The dense gate: is there an effect, and is it more than the first block's?

use std::fmt;

use ndarray::{ArrayView2, s};
use serde::{Deserialize, Serialize};

use crate::{Design, Error, Estimate};

/// How a check ended.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// At some layer the effect is significant, and significantly above the first block's.
    Passed,
    /// The effect is significant, but nowhere more than the first block's, which sees little but words.
    WordingOnly,
    /// No effect is significant, and at every layer the interval excludes the smallest effect of interest.
    Failed,
    /// No effect is significant, and one of interest may have been missed.
    Underpowered,
    /// There was nothing to test.
    #[default]
    CouldNotRun,
}

/// The gate's result for one reading.
#[derive(Debug, Clone, PartialEq)]
pub struct GateOutcome {
    /// How it ended.
    pub verdict: Verdict,
    /// The column with the largest effect among those that decided the verdict.
    pub peak: usize,
    /// One entry for each column.
    pub layers: Vec<GateLayer>,
}

/// The gate's result at one layer.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct GateLayer {
    /// The effect, with its p corrected over all layers and readings.
    pub estimate: Estimate,
    /// The p that the effect exceeds the first block's, paired by question and corrected likewise.
    pub p_deeper: f64,
    /// Whether both tests reject.
    pub passes: bool,
}

impl Design {
    /// Runs the gate on each reading's gaps, `[pairs, layers]`, whose first column is the first block's.
    pub fn gate(&self, readings: &[ArrayView2<'_, f64>]) -> Result<Vec<GateOutcome>, Error> {
        self.gate_against(readings, readings)
    }

    /// Runs the gate on gaps of any kind. Each reading must exceed the first column of its entry in `baselines`.
    pub fn gate_against(
        &self,
        baselines: &[ArrayView2<'_, f64>],
        readings: &[ArrayView2<'_, f64>],
    ) -> Result<Vec<GateOutcome>, Error> {
        let mut scores = self.scores(readings)?;
        let estimates = self.estimate(&scores);

        let mut start = 0;
        for (index, gaps) in readings.iter().enumerate().filter(|(_, gaps)| gaps.ncols() > 0) {
            let baseline = baselines.get(index).filter(|baseline| baseline.ncols() > 0);
            let baseline = baseline.ok_or(Error::NoSuchRow { row: index, rows: baselines.len() })?;
            let mut reading = scores.by_question.slice_mut(s![.., start..start + gaps.ncols()]);
            reading -= &self.scores(&[baseline.slice(s![.., ..1])])?.by_question;
            start += gaps.ncols();
        }
        let deeper = self.flip(scores.by_question.view()).p_values();

        let alpha = self.settings.alpha;
        let mut layers = estimates.into_iter().zip(deeper).map(|(estimate, (_, p_deeper))| GateLayer {
            estimate,
            p_deeper,
            passes: estimate.p_adjusted <= alpha && p_deeper <= alpha,
        });
        Ok(readings.iter().map(|gaps| self.decide(layers.by_ref().take(gaps.ncols()).collect())).collect())
    }

    fn decide(&self, layers: Vec<GateLayer>) -> GateOutcome {
        let peak_among = |qualifies: &dyn Fn(&GateLayer) -> bool| {
            let columns = (0..layers.len()).rev().filter(|&column| qualifies(&layers[column]));
            columns.max_by(|&a, &b| layers[a].estimate.effect.total_cmp(&layers[b].estimate.effect))
        };
        let excluded = layers.iter().all(|layer| layer.estimate.ci[1] < self.settings.smallest_effect);
        let (verdict, peak) = if let Some(peak) = peak_among(&|layer| layer.passes) {
            (Verdict::Passed, peak)
        } else if let Some(peak) = peak_among(&|layer| layer.estimate.p_adjusted <= self.settings.alpha) {
            (Verdict::WordingOnly, peak)
        } else if let Some(peak) = peak_among(&|_| true) {
            (if excluded { Verdict::Failed } else { Verdict::Underpowered }, peak)
        } else {
            (Verdict::CouldNotRun, 0)
        };
        GateOutcome { verdict, peak, layers }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Passed => "passed",
            Self::WordingOnly => "wording only",
            Self::Failed => "failed",
            Self::Underpowered => "underpowered",
            Self::CouldNotRun => "could not run",
        })
    }
}
