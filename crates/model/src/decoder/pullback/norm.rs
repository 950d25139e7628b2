//! A norm's derivative: a scaling, less a part of rank one, or of rank two where it centres.

use tch::{Kind, Tensor};

use crate::Error;
use crate::config::NormKind;
use crate::decoder::layers::Norm;

/// For inputs `[…, width]`. Where there is no norm, the identity.
pub(super) struct NormDerivative(Option<Parts>);

struct Parts {
    /// `[…, 1, width]`
    scale: Tensor,
    /// `[…, width, rank]`
    probes: Tensor,
    /// `[…, rank, width]`
    removed: Tensor,
}

impl NormDerivative {
    pub(super) fn at(norm: Option<&Norm>, x: &Tensor) -> Result<Self, Error> {
        let Some(norm) = norm else { return Ok(Self(None)) };
        let centres = norm.kind == NormKind::Layer;
        let mut x = x.f_to_kind(Kind::Float)?.f_unsqueeze(-2)?;
        if centres {
            x = x.f_sub(&x.f_mean_dim(-1, true, None)?)?;
        }
        let shrink = x.f_square()?.f_mean_dim(-1, true, None)?.f_add_scalar(norm.epsilon)?.f_rsqrt()?;
        let (scale, mut removed) = (shrink.f_mul(&norm.gain)?, x.f_mul(&shrink)?);
        if centres {
            removed = Tensor::f_cat(&[removed.f_ones_like()?, removed], -2)?;
        }
        let probes = removed.f_mul(&scale)?.f_div_scalar(norm.gain.numel() as f64)?.f_transpose(-1, -2)?;
        Ok(Self(Some(Parts { scale, probes, removed })))
    }

    /// The derivative at one index of the first axis.
    pub(super) fn get(&self, index: i64) -> Result<Self, Error> {
        let Some(Parts { scale, probes, removed }) = &self.0 else { return Ok(Self(None)) };
        let [scale, probes, removed] = [scale, probes, removed].map(|part| part.f_get(index));
        Ok(Self(Some(Parts { scale: scale?, probes: probes?, removed: removed? })))
    }

    /// `cotangents` is `[…, count, width]`, and the result has its precision.
    pub(super) fn pull_back(&self, cotangents: Tensor) -> Result<Tensor, Error> {
        let Some(parts) = &self.0 else { return Ok(cotangents) };
        let widened = cotangents.f_to_kind(Kind::Float)?;
        let pulled = widened.f_zeros_like()?;
        parts.add(&widened, &pulled)?;
        Ok(pulled.f_to_kind(cotangents.f_kind()?)?)
    }

    /// Adds what [`pull_back`](Self::pull_back) gives to `total`, which is f32, in place.
    pub(super) fn add_pulled_back(&self, cotangents: &Tensor, total: &Tensor) -> Result<(), Error> {
        match &self.0 {
            Some(parts) => parts.add(&cotangents.f_to_kind(Kind::Float)?, total),
            None => Ok(total.shallow_clone().f_add_(cotangents).map(drop)?),
        }
    }
}

impl Parts {
    fn add(&self, cotangents: &Tensor, total: &Tensor) -> Result<(), Error> {
        let amounts = cotangents.f_matmul(&self.probes)?.f_neg()?;
        let mut total = total.shallow_clone().f_addcmul_(cotangents, &self.scale)?;
        for (amount, direction) in amounts.f_split(1, -1)?.iter().zip(self.removed.f_split(1, -2)?) {
            total = total.f_addcmul_(amount, &direction)?;
        }
        Ok(())
    }
}
