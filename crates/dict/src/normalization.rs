//! What a dictionary does to its input before encoding, and undoes on its output.

use tch::Tensor;

use crate::Error;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Normalization {
    /// Takes each token's mean off, as training on TransformerLens's centred GPT-2 did.
    pub centred: bool,
    pub scaling: Scaling,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) enum Scaling {
    #[default]
    None,
    Fixed(f64),
    /// Each token to the root of its width.
    ConstantNorm,
    LayerNorm,
}

impl Normalization {
    pub(crate) fn apply(self, x: &Tensor) -> Result<Tensor, Error> {
        if self == Self::default() {
            return Ok(x.shallow_clone());
        }
        let (mean, size) = self.measure(x)?;
        let size = if self.scaling == Scaling::LayerNorm { size.f_add_scalar(1e-5)? } else { size };
        Ok(x.f_sub(&mean)?.f_div(&size)?)
    }

    /// Returns an autoencoder's `output` to the units of `x`.
    pub(crate) fn undo(self, output: Tensor, x: &Tensor) -> Result<Tensor, Error> {
        if self == Self::default() {
            return Ok(output);
        }
        let (mean, size) = self.measure(x)?;
        Ok(output.f_mul(&size)?.f_add(&mean)?)
    }

    /// What is taken off each token, and what it is then divided by.
    fn measure(self, x: &Tensor) -> Result<(Tensor, Tensor), Error> {
        let mean = x.f_mean_dim(1, true, None)?;
        let mean =
            if self.centred || self.scaling == Scaling::LayerNorm { mean } else { mean.f_zeros_like()? };
        let size = match self.scaling {
            Scaling::None => mean.f_ones_like()?,
            Scaling::Fixed(factor) => mean.f_full_like(1.0 / factor)?,
            Scaling::LayerNorm => x.f_std_dim(1, true, true)?,
            Scaling::ConstantNorm => {
                let size = x.f_sub(&mean)?.f_square()?.f_mean_dim(1, true, None)?.f_sqrt()?;
                size.f_masked_fill(&size.f_eq(0.0)?, 1.0)?
            }
        };
        Ok((mean, size))
    }
}
