//! Rotary position embedding.

use dissensus_tensor::{indices, rotate, send};
use tch::{Device, Kind, Tensor};

use crate::Error;
use crate::config::Rope;

/// The turn of each row of a batch, `[rows, 1, turned width]`.
pub(super) struct Rotation {
    cos: Tensor,
    /// Negative in its first half, so that swapping a head's halves is all that is left to do.
    sin: Tensor,
}

impl Rotation {
    pub(super) fn new(
        rope: Rope,
        head_width: usize,
        positions: &[usize],
        device: Device,
    ) -> Result<Self, Error> {
        let frequencies = send(&Tensor::f_from_slice(&rope.frequencies(head_width))?, device)?;
        let positions = indices(positions.iter().copied(), device)?.f_to_kind(Kind::Float)?;
        let angles = positions.f_outer(&frequencies)?.f_unsqueeze(1)?;
        let (cos, sin) = (
            angles.f_cos()?.f_mul_scalar(rope.magnitude())?,
            angles.f_sin()?.f_mul_scalar(rope.magnitude())?,
        );
        Ok(Self { cos: Tensor::f_cat(&[&cos, &cos], -1)?, sin: Tensor::f_cat(&[sin.f_neg()?, sin], -1)? })
    }

    pub(super) fn select(&self, rows: &Tensor) -> Result<Self, Error> {
        Ok(Self { cos: self.cos.f_index_select(0, rows)?, sin: self.sin.f_index_select(0, rows)? })
    }

    pub(super) fn transposed(&self) -> Result<Self, Error> {
        Ok(Self { cos: self.cos.shallow_clone(), sin: self.sin.f_neg()? })
    }

    /// `x` is `[…, rows, heads, head width]`.
    pub(super) fn apply(&self, x: &Tensor, kind: Kind) -> Result<Tensor, Error> {
        Ok(rotate(x, [&self.cos, &self.sin], kind)?)
    }
}
