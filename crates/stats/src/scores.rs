//! Reduces the pairs' gaps to one score for each question.

use ndarray::{Array1, Array2, ArrayView2, Axis, s};
use rayon::prelude::*;

use crate::{Design, Error};

/// Columns are independent, so threads take this many each and the result does not depend on them.
const COLUMNS_PER_TASK: usize = 32;
/// A gap is constant, or all wording, when the controls leave less than this share of its size.
const NOTHING_LEFT: f64 = 1e-9;

pub(crate) struct Scores {
    /// `[questions, columns]`: weight × contrast × adjusted gap, summed within the question or its cluster,
    /// less its part of the allowance.
    pub by_question: Array2<f64>,
    /// For each column, one over the deviation that the controls leave; zero if they leave none.
    pub scales: Array1<f64>,
    /// For each column, the effect that it is tested against.
    pub allowances: Array1<f64>,
}

impl Design {
    /// The scores of several arrays of gaps, their columns side by side.
    pub(crate) fn scores(&self, gaps: &[ArrayView2<'_, f64>]) -> Result<Scores, Error> {
        gaps.iter().try_for_each(|gaps| self.check_gaps(*gaps))?;
        let gaps: Vec<_> = gaps.iter().map(|gaps| gaps.as_standard_layout()).collect();
        let tasks: Vec<_> =
            gaps.iter().flat_map(|gaps| gaps.axis_chunks_iter(Axis(1), COLUMNS_PER_TASK)).collect();
        let parts: Vec<Scores> = tasks.into_par_iter().map(|columns| self.score_columns(columns)).collect();

        let scales: Array1<f64> = parts.iter().flat_map(|part| &part.scales).copied().collect();
        let mut by_question = Array2::zeros((self.information.len(), scales.len()));
        let mut start = 0;
        for part in &parts {
            by_question.slice_mut(s![.., start..start + part.scales.len()]).assign(&part.by_question);
            start += part.scales.len();
        }
        let allowances = parts.iter().flat_map(|part| &part.allowances).copied().collect();
        Ok(Scores { by_question, scales, allowances })
    }

    fn score_columns(&self, gaps: ArrayView2<'_, f64>) -> Scores {
        let mut sums = Array2::<f64>::zeros((self.information.len(), gaps.ncols()));
        let (mut squares, mut sizes) = (vec![0.0; gaps.ncols()], vec![0.0; gaps.ncols()]);
        self.controls.for_each_residual(gaps, |question, row, left| {
            let (weight, contrast) = (self.controls.weight[row], self.contrast[row]);
            let raw = gaps.row(self.controls.pair[row]).to_slice().unwrap_or_default();
            let sums = sums.row_mut(question).into_slice().unwrap_or_default();
            sums.iter_mut().zip(left).for_each(|(sum, left)| *sum += weight * contrast * left);
            squares.iter_mut().zip(left).for_each(|(sum, left)| *sum += weight * left * left);
            sizes.iter_mut().zip(raw).for_each(|(sum, raw)| *sum += weight * raw * raw);
        });
        let total: f64 = self.controls.weight.iter().sum();
        let scale = |(&left, &size): (&f64, &f64)| {
            if left > NOTHING_LEFT.powi(2) * size { (total / left).sqrt() } else { 0.0 }
        };
        let scales: Array1<f64> = squares.iter().zip(&sizes).map(scale).collect();
        let allowances = self.spread_allowance(gaps) * &scales;
        let allowed = &self.information.view().insert_axis(Axis(1)) * &allowances;
        Scores { by_question: sums * &scales - allowed, scales, allowances }
    }
}
