//! What a design could find, before any gap is seen.

use std::collections::BTreeMap;

use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::Design;

impl Design {
    /// The smallest p that the test can give.
    pub fn smallest_p(&self) -> f64 {
        0.5_f64.powf(self.independent_questions() as f64).max(1.0 / (self.settings.flips + 1) as f64)
    }

    /// Whether the flips can bound an effect. If not, an interval is every effect that the design could show.
    pub fn gives_intervals(&self) -> bool {
        self.smallest_p() <= (1.0 - self.settings.confidence) / 2.0
    }

    /// The standard error of an effect, if the noise in the pairs is independent.
    pub fn standard_error(&self) -> f64 {
        // The effect's unit is what the controls leave of the noise, which is less for each that is fitted.
        let left = 1.0 - self.controls.parameters() as f64 / self.contrast.len() as f64;
        (self.variances().iter().sum::<f64>() / left).sqrt() / self.information.sum()
    }

    /// The effect that one gap, tested alone, shows with the set power if it is the same on every question and
    /// the noise in the pairs is independent. `None` if no effect can be significant.
    pub fn detectable_effect(&self) -> Option<f64> {
        let variances = self.variances();
        // Unequal questions tell as much of the spread as fewer equal ones would (Satterthwaite).
        let questions = variances.iter().sum::<f64>().powi(2) / variances.iter().map(|v| v * v).sum::<f64>();
        let t = StudentsT::new(0.0, 1.0, (questions - 1.0).max(1.0)).ok()?;
        let multiple = t.inverse_cdf(1.0 - self.settings.alpha) + t.inverse_cdf(self.settings.power);
        (self.smallest_p() <= self.settings.alpha).then(|| multiple * self.standard_error())
    }

    /// The variance of each cluster's score. Pairs of the same two texts have the same noise.
    fn variances(&self) -> Vec<f64> {
        let mut shares = vec![(0, 0.0); self.pairs.len()];
        for (row, &pair) in self.controls.pair.iter().enumerate() {
            let (cluster, share) = &mut shares[self.clusters.texts[pair]];
            *cluster = self.clusters.of_pair[pair];
            *share += self.contrast[row] * self.controls.weight[row];
        }
        let mut by_cluster = BTreeMap::<usize, f64>::new();
        shares.iter().for_each(|&(cluster, share)| *by_cluster.entry(cluster).or_default() += share * share);
        by_cluster.into_values().collect()
    }
}
