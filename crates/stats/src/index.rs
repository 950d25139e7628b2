//! The stance index of every feature: the effect on its gap, at a cost that follows its non-zeros.

use ndarray::Array2;
use rayon::prelude::*;

use crate::error::{check_length, check_members};
use crate::{Design, Error, SparseColumns};

/// Sums of squares cancel, so less than this share of one is rounding error.
const NOTHING_LEFT: f64 = 1e-10;

impl Design {
    /// For each column of `values`, `[passages, features]`, the effect on the absolute difference
    /// between a pair's two values. `members` gives each pair's passages.
    pub fn stance_index(&self, values: &SparseColumns, members: &[[usize; 2]]) -> Result<Vec<f64>, Error> {
        self.check_table(values, members)?;
        // For each passage, the kept pairs that it is in, each with its other passage.
        let mut links = vec![Vec::new(); values.rows()];
        for (row, &pair) in self.controls.pair.iter().enumerate() {
            let [a, b] = members[pair];
            links[a].push((row, b));
            links[b].push((row, a));
        }
        let scale = self.controls.weight.iter().sum::<f64>().sqrt() / self.information.sum();

        let index = |(dense, gaps): &mut (Vec<f32>, Vec<(usize, f64)>), feature: u32| {
            let active = values.column(feature);
            active.iter().for_each(|&(passage, value)| dense[passage as usize] = value);
            gaps.clear();
            for (passage, value) in
                active.iter().map(|&(passage, value)| (passage as usize, f64::from(value)))
            {
                let once =
                    links[passage].iter().filter(|&&(_, other)| dense[other] == 0.0 || passage < other);
                gaps.extend(once.map(|&(row, other)| (row, (value - f64::from(dense[other])).abs())));
            }
            active.iter().for_each(|&(passage, _)| dense[passage as usize] = 0.0);
            if gaps.is_empty() {
                return 0.0;
            }
            gaps.sort_unstable_by_key(|(row, _)| *row);
            let sum = |term: &dyn Fn(usize, f64) -> f64| {
                gaps.iter().map(|&(row, gap)| self.controls.weight[row] * term(row, gap)).sum::<f64>()
            };
            let left = self.controls.left_of_sparse(gaps);
            if left > NOTHING_LEFT * sum(&|_, gap| gap * gap) {
                scale * sum(&|row, gap| self.contrast[row] * gap) / left.sqrt()
            } else {
                0.0
            }
        };
        Ok((0..values.width() as u32)
            .into_par_iter()
            .map_init(|| (vec![0.0; values.rows()], Vec::new()), index)
            .collect())
    }

    fn check_table(&self, values: &SparseColumns, members: &[[usize; 2]]) -> Result<(), Error> {
        check_length("the list of members", members.len(), self.pairs.len())?;
        check_members(members, values.rows())?;
        let mut entries = (0..values.width() as u32).flat_map(|feature| values.column(feature));
        entries
            .find(|(_, value)| !value.is_finite())
            .map_or(Ok(()), |&(row, _)| Err(Error::BadRow { row: row as usize, problem: "is not finite" }))
    }
}

impl SparseColumns {
    /// Some features' gaps, `[pairs, features]`.
    ///
    /// # Panics
    /// If a member is not one of the rows.
    pub fn gaps(&self, features: &[u32], members: &[[usize; 2]]) -> Array2<f64> {
        let dense = self.dense(features);
        Array2::from_shape_fn((members.len(), features.len()), |(pair, at)| {
            (dense[[members[pair][0], at]] - dense[[members[pair][1], at]]).abs()
        })
    }
}
