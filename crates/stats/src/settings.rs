use serde::{Deserialize, Serialize};

use crate::{Error, Estimate, Verdict};

/// The numbers that the comparison depends on.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The level of the one-sided tests.
    pub alpha: f64,
    /// The coverage of the two-sided intervals.
    pub confidence: f64,
    /// The number of random sign flips. With few questions, every flip is made once instead.
    pub flips: usize,
    /// Seeds the flips. A study has one seed for everything, so a file does not set this one.
    #[serde(skip)]
    pub seed: u64,
    /// Matching ends when every standardised difference is under this.
    pub max_imbalance: f64,
    /// Matching gives up, and keeps every pair, if it would drop more than this share.
    pub max_dropped: f64,
    /// Each author pairing gets an effect if there are at least this many pairs to a pairing.
    /// Otherwise each author does.
    pub pairs_per_pairing: f64,
    /// A reading has failed, and is not merely underpowered, if effects this large are excluded.
    pub smallest_effect: f64,
    /// The power at which the smallest detectable effect is stated.
    pub power: f64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            alpha: 0.05,
            confidence: 0.95,
            flips: 9_999,
            seed: 0,
            max_imbalance: 0.1,
            max_dropped: 0.5,
            pairs_per_pairing: 2.0,
            smallest_effect: 0.2,
            power: 0.8,
        }
    }
}

impl Settings {
    /// Checks that each setting is in its range.
    pub fn validate(&self) -> Result<(), Error> {
        let rules = [
            ("alpha", self.alpha, 1e-6..=0.5, "from 0.000001 to 0.5"),
            ("confidence", self.confidence, 0.5..=0.9999, "from 0.5 to 0.9999"),
            ("flips", self.flips as f64, 99.0..=1e6, "from 99 to 1000000"),
            ("max_imbalance", self.max_imbalance, 1e-3..=1e6, "from 0.001 to 1000000"),
            ("max_dropped", self.max_dropped, 0.0..=0.9, "from 0 to 0.9"),
            ("pairs_per_pairing", self.pairs_per_pairing, 1.0..=1e6, "from 1 to 1000000"),
            ("smallest_effect", self.smallest_effect, 1e-6..=10.0, "from 0.000001 to 10"),
            ("power", self.power, 0.5..=0.9999, "from 0.5 to 0.9999"),
        ];
        check(rules)
    }

    /// How a test of one effect ended.
    pub fn verdict(&self, estimate: &Estimate) -> Verdict {
        match (estimate.p <= self.alpha, estimate.ci[1] < self.smallest_effect) {
            (true, _) => Verdict::Passed,
            (false, true) => Verdict::Failed,
            (false, false) => Verdict::Underpowered,
        }
    }
}

/// Each rule is a setting's name, its value, its range and that range in words.
pub(crate) fn check<const N: usize>(
    rules: [(&'static str, f64, std::ops::RangeInclusive<f64>, &'static str); N],
) -> Result<(), Error> {
    match rules.into_iter().find(|(_, value, range, _)| !range.contains(value)) {
        Some((name, value, _, allowed)) => Err(Error::Setting { name, value, allowed }),
        None => Ok(()),
    }
}
