//! The delayed relations that stand clear of their errors.

use dissensus_stats::discovery_threshold;
use dissensus_tensor::to_vec;
use tch::{Kind, Tensor};

use super::regression::Regression;
use super::{FALSE_DISCOVERY_RATE, at_each_lag};
use crate::Error;

/// `[lags, effect, cause]`. `noise` and `latents` take whitened rows to those, and `variances` are the
/// coefficients' as measured on the windows.
pub(super) fn select(
    regression: &Regression,
    [noise, latents]: [&Tensor; 2],
    variances: &Tensor,
    is_learned: bool,
) -> Result<Tensor, Error> {
    let all = at_each_lag(&noise.f_matmul(&regression.coefficients)?, &latents.f_inverse()?)?;
    let variances = if is_learned {
        variances.f_add(&unmixing_variances(&all, regression.windows)?)?
    } else {
        variances.shallow_clone()
    };
    let statistics = all.f_div(&variances.f_sqrt()?)?.f_to_kind(Kind::Float)?;
    let threshold = discovery_threshold(&to_vec(&statistics)?, FALSE_DISCOVERY_RATE);
    let turned = latents.f_tr()?;
    let covariance = at_each_lag(&at_each_lag(&regression.past[0], &turned)?.f_tr()?, &turned)?;
    let kept =
        refit(&covariance, &all.f_matmul(&covariance)?, &statistics.f_abs()?.f_ge(f64::from(threshold))?)?;
    let count = kept.size2()?.0;
    Ok(kept.f_view([count, -1, count])?.f_transpose(0, 1)?.f_contiguous()?)
}

/// What the unmixing's own error adds to the variance of each coefficient, `[latents, lags × latents]`. Two
/// latents are confused by about the inverse root of the windows, and each then borrows the other's relations.
pub(super) fn unmixing_variances(coefficients: &Tensor, windows: usize) -> Result<Tensor, Error> {
    let count = coefficients.size2()?.0;
    let by_lag = coefficients.f_reshape([count, -1, count])?.f_transpose(0, 1)?;
    let own = by_lag.f_diagonal(0, 1, 2)?;
    let others = by_lag.f_sub(&own.f_diag_embed(0, 1, 2)?)?.f_square()?;
    let borrowed =
        others.f_sum_dim_intlist(1, true, None)?.f_add(&others.f_sum_dim_intlist(2, true, None)?)?;
    let unlike = own.f_unsqueeze(1)?.f_sub(&own.f_unsqueeze(2)?)?.f_square()?;
    Ok(borrowed.f_add(&unlike)?.f_div_scalar(windows as f64)?.f_transpose(0, 1)?.f_reshape([count, -1])?)
}

/// Each row's least-squares coefficients on its `kept` regressors alone, from the regressors'
/// `covariance` and their covariance `with_targets`.
pub(super) fn refit(covariance: &Tensor, with_targets: &Tensor, kept: &Tensor) -> Result<Tensor, Error> {
    let coefficients = with_targets.f_zeros_like()?;
    for row in 0..kept.size2()?.0 {
        let these = kept.f_select(0, row)?.f_nonzero()?.f_view(-1)?;
        let factor = covariance
            .f_index(&[Some(these.f_unsqueeze(1)?), Some(these.shallow_clone())])?
            .f_linalg_cholesky(false)?;
        let solved = with_targets
            .f_select(0, row)?
            .f_index_select(0, &these)?
            .f_unsqueeze(1)?
            .f_cholesky_solve(&factor, false)?;
        coefficients.f_select(0, row)?.f_index_copy_(0, &these, &solved.f_view(-1)?).map(drop)?;
    }
    Ok(coefficients)
}
