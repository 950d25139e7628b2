//! Rotary position embedding.

use tch::{Device, Kind, Tensor};

use super::indices;
use crate::Error;
use crate::config::Rope;

/// The turn of each row of a batch, `[rows, 1, head width]`.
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
        let frequencies = Tensor::f_from_slice(&rope.frequencies(head_width))?.f_to_device(device)?;
        let positions = indices(positions.iter().copied(), device)?.f_to_kind(Kind::Float)?;
        let angles = positions.f_outer(&frequencies)?.f_unsqueeze(1)?;
        let (cos, sin) = (angles.f_cos()?, angles.f_sin()?);
        Ok(Self { cos: Tensor::f_cat(&[&cos, &cos], -1)?, sin: Tensor::f_cat(&[sin.f_neg()?, sin], -1)? })
    }

    pub(super) fn select(&self, rows: &Tensor) -> Result<Self, Error> {
        Ok(Self { cos: self.cos.f_index_select(0, rows)?, sin: self.sin.f_index_select(0, rows)? })
    }

    /// The turn back, which is also the transpose.
    pub(super) fn inverse(&self) -> Result<Self, Error> {
        Ok(Self { cos: self.cos.shallow_clone(), sin: self.sin.f_neg()? })
    }

    /// `x` is `[…, rows, heads, head width]`. The result is f32.
    pub(super) fn apply(&self, x: &Tensor) -> Result<Tensor, Error> {
        let x = x.f_to_kind(Kind::Float)?;
        let swapped = x.f_roll([self.cos.size3()?.2 / 2], [-1])?;
        Ok(x.f_mul(&self.cos)?.f_addcmul_(&swapped, &self.sin)?)
    }
}
