//! What unequal spread still adds to cosine distances once the sides count alike.
//!
//! Noise shrinks a cosine by a factor for each passage. So with no stance at all, the cosine across two sides is
//! the geometric mean of those within them, and falls short of the plain mean that the regression expects.

use std::collections::HashSet;

use ndarray::{Array1, ArrayView2};

use crate::error::check_length;
use crate::{Covariate, Design, Error};

/// The agreeing pairs of two sides, each with its share of its side's weight.
#[derive(Clone)]
pub(crate) struct TwoSides([Vec<(usize, f64)>; 2]);

impl Design {
    /// For gaps that are cosine distances: an effect is tested against what unequal spread could give, and not
    /// against zero. Each of `sides` is least for the pairs within one side and greatest for those within the other.
    pub fn allowing_for_spread(mut self, sides: &[&Covariate]) -> Result<Self, Error> {
        let is_tested = |at: &usize| {
            let pair = &self.pairs[*at];
            !pair.different
                && self.weights()[*at] > 0.0
                && self.informative_questions().binary_search(&pair.question).is_ok()
        };
        let agreeing: Vec<usize> = (0..self.pairs.len()).filter(is_tested).collect();
        let mut all = Vec::new();
        for Covariate { name, values, .. } in sides {
            check_length(name, values.len(), self.pairs.len())?;
            let ends = [f64::min, f64::max].map(|pick| agreeing.iter().map(|&at| values[at]).reduce(pick));
            let at_end =
                |end: Option<f64>| agreeing.iter().copied().filter(move |&at| Some(values[at]) == end);
            // Only on the same questions do the two differ by nothing but their spread.
            let questions =
                ends.map(|end| at_end(end).map(|at| self.pairs[at].question).collect::<HashSet<_>>());
            let side = |end| {
                let own = at_end(end)
                    .filter(|&at| questions.iter().all(|own| own.contains(&self.pairs[at].question)));
                let own: Vec<(usize, f64)> = own.map(|at| (at, self.weights()[at])).collect();
                let total: f64 = own.iter().map(|(_, weight)| weight).sum();
                own.into_iter().map(|(at, weight)| (at, weight / total)).collect()
            };
            all.push(TwoSides(ends.map(side)));
        }
        self.sides = all;
        Ok(self)
    }

    /// For each column, the most that the sides' spreads add to the gap of a pair that disagrees.
    pub(crate) fn spread_allowance(&self, gaps: ArrayView2<'_, f64>) -> Array1<f64> {
        let mut allowance = Array1::zeros(gaps.ncols());
        for TwoSides(sides) in &self.sides {
            let [first, second] = sides.each_ref().map(|side| {
                let mut cosines = Array1::ones(gaps.ncols());
                side.iter().for_each(|&(at, share)| cosines.scaled_add(-share, &gaps.row(at)));
                cosines.mapv(|cosine: f64| cosine.max(0.0).sqrt())
            });
            allowance.zip_mut_with(&(first - second), |most: &mut f64, apart| {
                *most = most.max(apart * apart / 2.0)
            });
        }
        allowance
    }
}
