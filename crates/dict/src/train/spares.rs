//! A small dictionary starts with spare features, and drops the least useful as it trains.
//!
//! Without them a run often stalls with one feature across two directions, and in a small dictionary
//! that one is a visible loss. A dropped feature keeps its place, with a bias of minus infinity.

use dissensus_tensor::linear;
use tch::Tensor;

use super::gradient::{BIAS, DECODER, DECODER_BIAS, Pass};
use super::{directions, lengths};
use crate::Error;

const SMALL_DICTIONARY: usize = 256;
/// The shares of the steps between which the spares are dropped.
const DROPPING: [f64; 2] = [0.25, 0.6];

/// How many spares a dictionary of this size has left, this far through its training.
pub(super) fn left(features: usize, progress: f64) -> usize {
    let all = if features <= SMALL_DICTIONARY { features / 2 } else { 0 };
    (all as f64 * ((DROPPING[1] - progress) / (DROPPING[1] - DROPPING[0])).clamp(0.0, 1.0)).ceil() as usize
}

/// Drops features until `wanted` are left: each time the one that writes least beyond its nearest neighbour.
pub(super) fn drop_down_to(wanted: usize, weights: &[Tensor], pass: &Pass<'_>) -> Result<(), Error> {
    let (mut bias, decoder) = (weights[BIAS].shallow_clone(), &weights[DECODER]);
    while bias.numel() > wanted && bias.f_isfinite()?.f_sum(None)?.f_int64_value(&[])? as usize > wanted {
        let is_dropped = bias.f_isinf()?;
        let atoms = directions(decoder)?.f_masked_fill(&is_dropped.f_unsqueeze(1)?, 0.0)?;
        let nearest = linear(&atoms, &atoms, None)?.f_fill_diagonal_(0.0, false)?.f_amax(1, false)?;
        let written = pass.entries.columns.f_bincount(Some(&pass.values.f_square()?), bias.size1()?)?;
        let worth = written.f_mul(&lengths(decoder)?.f_view(-1)?.f_square()?)?;
        let worth =
            worth.f_sub(&worth.f_mul(&nearest.f_square()?)?)?.f_masked_fill(&is_dropped, f64::INFINITY)?;
        bias = bias.f_index_fill_(0, &worth.f_argmin(0, true)?, f64::NEG_INFINITY)?;
    }
    Ok(())
}

/// The weights of the first `features` that are not dropped. With no spares, they are not copied.
pub(super) fn without(weights: Vec<Tensor>, features: usize) -> Result<Vec<Tensor>, Error> {
    if weights[BIAS].numel() == features {
        return Ok(weights);
    }
    let kept = weights[BIAS].f_isfinite()?.f_nonzero()?.f_view(-1)?.f_narrow(0, 0, features as i64)?;
    let keep =
        |(at, all): (usize, Tensor)| if at == DECODER_BIAS { Ok(all) } else { all.f_index_select(0, &kept) };
    Ok(weights.into_iter().enumerate().map(keep).collect::<Result<_, _>>()?)
}
