//! Causal orders, and the same-token relations among latents that are given.

use dissensus_stats::{Assignment, discovery_threshold};
use dissensus_tensor::to_vec;
use tch::{Kind, Tensor};

use super::basis::Basis;
use super::regression::Regression;
use super::{FALSE_DISCOVERY_RATE, delayed, identity, precision};
use crate::Error;

/// Causes first. Where `weights`, `[effect, cause]`, has cycles, the next is always the one with the least
/// weight on those that are left.
pub(super) fn causal_order(weights: &Tensor) -> Result<Vec<i64>, Error> {
    let (count, squares) = (weights.size2()?.0 as usize, to_vec(&weights.f_square()?)?);
    let (mut left, mut order): (Vec<usize>, _) = ((0..count).collect(), Vec::new());
    let waiting = |effect: usize, cause: usize| {
        if effect == cause { 0.0 } else { f64::from(squares[effect * count + cause]) }
    };
    let mut loads: Vec<f64> =
        (0..count).map(|effect| (0..count).map(|cause| waiting(effect, cause)).sum()).collect();
    while let Some(at) = (0..left.len()).min_by(|&a, &b| loads[left[a]].total_cmp(&loads[left[b]])) {
        let cause = left.remove(at);
        left.iter().for_each(|&effect| loads[effect] -= waiting(effect, cause));
        order.push(cause as i64);
    }
    Ok(order)
}

/// `unmixing` takes the series' rows to their noises, in any order and scale. Only one order of its rows
/// leaves no zero on the diagonal, and then the rest are the relations, as in LiNGAM. They fix a causal
/// order, and each latent is regressed on those before it.
pub(super) fn instant(unmixing: &Tensor, basis: &Basis, regression: &Regression) -> Result<Tensor, Error> {
    let covariance = basis.colouring.f_matmul(&regression.residual[0])?.f_matmul(&basis.colouring.f_tr()?)?;
    let (scales, device) = (covariance.f_diagonal(0, 0, 1)?.f_sqrt()?, covariance.device());
    let (unmixing, count) = (unmixing.f_mul(&scales)?, scales.size1()? as usize);
    let sizes = to_vec(&unmixing.f_abs()?.f_clamp_min(1e-12)?.f_log()?.f_tr()?)?;
    let matching = Assignment::of_matrix([count; 2], &sizes);
    let noises: Vec<i64> = matching.pairs.iter().map(|pair| pair.1 as i64).collect();
    let own = unmixing.f_index_select(0, &Tensor::f_from_slice(&noises)?.f_to_device(device)?)?;
    let order = causal_order(&own.f_div(&own.f_diagonal(0, 0, 1)?.f_unsqueeze(1)?)?)?;

    let order = Tensor::f_from_slice(&order)?.f_to_device(device)?;
    let reorder = |matrix: &Tensor, order: &Tensor| matrix.f_index_select(0, order)?.f_index_select(1, order);
    let covariance = reorder(&covariance, &order)?;
    // Row i of the Cholesky factor's inverse holds the regression of i on all before it, at unit noise.
    let factor = covariance.f_linalg_cholesky(false).map_err(|_| Error::NoNoise)?;
    let inverse = factor.f_tr()?.f_matmul(&precision(&covariance)?)?.f_tril(0)?;
    let variances = inverse
        .f_square()?
        .f_cumsum(0, None)?
        .f_sub(&inverse.f_square()?)?
        .f_div_scalar(regression.windows as f64)?;
    let is_earlier = identity(&inverse)?.f_ones_like()?.f_tril(-1)?.f_to_kind(Kind::Bool)?;
    let statistics = inverse.f_div(&variances.f_sqrt()?)?.f_masked_fill(&is_earlier.f_logical_not()?, 0.0)?;
    let threshold =
        discovery_threshold(&to_vec(&statistics.f_masked_select(&is_earlier)?)?, FALSE_DISCOVERY_RATE);
    let kept = statistics.f_to_kind(Kind::Float)?.f_abs()?.f_ge(f64::from(threshold))?;
    Ok(reorder(&delayed::refit(&covariance, &covariance, &kept)?, &order.f_argsort(0, false)?)?)
}
