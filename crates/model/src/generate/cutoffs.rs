//! The rarer ways of narrowing a draw, which only a model's own settings ask for.

use serde::Deserialize;
use tch::{Kind, Tensor};

use crate::Error;

#[derive(Debug, Clone, Default, Deserialize)]
pub(super) struct Cutoffs {
    typical_p: Option<f64>,
    epsilon_cutoff: Option<f64>,
    eta_cutoff: Option<f64>,
}

impl Cutoffs {
    /// `shares` is `[rows, tokens]`, with zero for those already ruled out. Its rows need not sum to one.
    pub(super) fn apply(&self, mut shares: Tensor) -> Result<Tensor, Error> {
        let is_on = |setting: &f64| *setting > 0.0 && *setting < 1.0;
        let normalized = |shares: &Tensor| shares.f_div(&shares.f_sum_dim_intlist(-1, true, None)?);
        let entropy = |shares: &Tensor| shares.f_xlogy(shares)?.f_sum_dim_intlist(-1, true, None)?.f_neg();
        if let Some(mass) = self.typical_p.filter(is_on) {
            // The tokens whose surprise is nearest the expected, until they hold that mass.
            shares = normalized(&shares)?;
            let oddness = shares.f_log()?.f_add(&entropy(&shares)?)?.f_abs()?;
            let (sorted, order) = oddness.f_sort(-1, false)?;
            let short = shares.f_gather(1, &order, false)?.f_cumsum(-1, None)?.f_lt(mass)?;
            let last = short.f_sum_dim_intlist(-1, true, Kind::Int64)?.f_clamp_max(shares.size2()?.1 - 1)?;
            shares = shares.f_masked_fill(&oddness.f_gt_tensor(&sorted.f_gather(1, &last, false)?)?, 0.0)?;
        }
        if let Some(epsilon) = self.epsilon_cutoff.filter(is_on) {
            shares = normalized(&shares)?;
            shares = without_rare(&shares, &shares.f_amax(-1, true)?.f_clamp_max(epsilon)?)?;
        }
        if let Some(eta) = self.eta_cutoff.filter(is_on) {
            shares = normalized(&shares)?;
            let least = entropy(&shares)?.f_neg()?.f_exp()?.f_mul_scalar(eta.sqrt())?.f_clamp_max(eta)?;
            shares = without_rare(&shares, &least.f_minimum(&shares.f_amax(-1, true)?)?)?;
        }
        Ok(shares)
    }
}

/// `least` has a value for each row.
pub(super) fn without_rare(shares: &Tensor, least: &Tensor) -> Result<Tensor, Error> {
    Ok(shares.f_masked_fill(&shares.f_lt_tensor(least)?, 0.0)?)
}
