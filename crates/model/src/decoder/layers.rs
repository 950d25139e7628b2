//! Linear maps and norms.

use dissensus_tensor::{linear, rms_norm};
use tch::{Kind, Tensor};

use crate::checkpoint::Weights;
use crate::config::{Activation, NormKind};
use crate::{Config, Error, Flow, Pass, Rules, Site};

pub(super) struct Linear {
    /// `[out, in]`, perhaps in less precision than it is multiplied in.
    pub weight: Tensor,
    pub bias: Option<Tensor>,
    pub kind: Kind,
}

impl Linear {
    pub(super) fn load(
        weights: &dyn Weights,
        name: &str,
        shape: [usize; 2],
        bias: bool,
    ) -> Result<Self, Error> {
        let shape = shape.map(|length| length as i64);
        Ok(Self {
            kind: weights.kind(),
            weight: weights.matrix(&format!("{name}.weight"), &shape)?,
            bias: bias.then(|| weights.get(&format!("{name}.bias"), &shape[..1])).transpose()?,
        })
    }

    /// GPT-2 stores `[in, out]`, and the query, key and value maps side by side.
    pub(super) fn load_transposed<const PARTS: usize>(
        weights: &dyn Weights,
        name: &str,
        [outputs, inputs]: [usize; 2],
    ) -> Result<[Self; PARTS], Error> {
        let shape = [inputs as i64, (PARTS * outputs) as i64];
        let matrices = weights
            .matrix(&format!("{name}.weight"), &shape)?
            .f_tr()?
            .f_contiguous()?
            .f_chunk(PARTS as i64, 0)?;
        let biases = weights.get(&format!("{name}.bias"), &shape[1..])?.f_chunk(PARTS as i64, 0)?;
        Ok(std::array::from_fn(|part| Self {
            kind: weights.kind(),
            weight: matrices[part].shallow_clone(),
            bias: Some(biases[part].shallow_clone()),
        }))
    }

    /// The maps whose outputs lie side by side within each of its `heads`.
    pub(super) fn parted<const PARTS: usize>(&self, heads: usize) -> Result<[Self; PARTS], Error> {
        let parts = |x: &Tensor| -> Result<Vec<Tensor>, tch::TchError> {
            x.f_unflatten(0, [heads as i64, PARTS as i64, -1])?
                .f_unbind(1)?
                .iter()
                .map(|part| part.f_flatten(0, 1))
                .collect()
        };
        let (weights, biases) = (parts(&self.weight)?, self.bias.as_ref().map(parts).transpose()?);
        Ok(std::array::from_fn(|part| Self {
            kind: self.kind,
            weight: weights[part].shallow_clone(),
            bias: biases.as_ref().map(|all| all[part].shallow_clone()),
        }))
    }

    /// The result has the map's precision.
    pub(super) fn apply(&self, x: &Tensor) -> Result<Tensor, Error> {
        Ok(linear(&self.narrowed(x)?, &self.weight, self.bias.as_ref())?)
    }

    /// `x` in the map's precision.
    pub(super) fn narrowed(&self, x: &Tensor) -> Result<Tensor, Error> {
        Ok(x.f_to_kind(self.kind)?)
    }

    /// The weights in that precision.
    pub(super) fn matrix(&self) -> Result<Tensor, Error> {
        self.narrowed(&self.weight)
    }
}

/// A norm over the last axis. It computes in f32.
pub(super) struct Norm {
    pub kind: NormKind,
    pub epsilon: f64,
    width: i64,
    pub gain: Option<Tensor>,
    pub bias: Option<Tensor>,
}

impl Norm {
    pub(super) fn load(
        config: &Config,
        weights: &dyn Weights,
        name: &str,
        width: usize,
    ) -> Result<Self, Error> {
        let (kind, width) = (config.norm, width as i64);
        let load = |part: &str| weights.get_wide(&format!("{name}.{part}"), &[width]);
        let weight = load("weight")?;
        Ok(Self {
            kind,
            epsilon: config.norm_epsilon,
            width,
            gain: Some(if kind == NormKind::OffsetRms { weight.f_add_scalar(1.0)? } else { weight }),
            bias: (kind == NormKind::Layer).then(|| load("bias")).transpose()?,
        })
    }

    /// An RMS norm without a gain.
    pub(super) fn bare(config: &Config, width: usize) -> Self {
        Self {
            kind: NormKind::Rms,
            epsilon: config.norm_epsilon,
            width: width as i64,
            gain: None,
            bias: None,
        }
    }

    pub(super) fn with_gain(self, gain: Tensor) -> Self {
        Self { gain: Some(gain), ..self }
    }

    pub(super) fn apply(&self, x: &Tensor, rules: Rules) -> Result<Tensor, Error> {
        self.apply_as(x, rules, Kind::Float)
    }

    fn apply_as(&self, x: &Tensor, rules: Rules, kind: Kind) -> Result<Tensor, Error> {
        match &self.gain {
            Some(gain) if self.kind != NormKind::Layer && rules.is_gradient() => {
                Ok(rms_norm(x, gain, self.epsilon, kind)?)
            }
            _ => Ok(self.apply_gain(&self.normalize(x, rules)?)?.f_to_kind(kind)?),
        }
    }

    /// `x` in f32 and centred if this norm centres, and what each row of that is divided by.
    pub(super) fn measure(&self, x: &Tensor) -> Result<(Tensor, Tensor), Error> {
        let x = x.f_to_kind(Kind::Float)?;
        let x = if self.kind == NormKind::Layer { x.f_sub(&x.f_mean_dim(-1, true, None)?)? } else { x };
        // The length takes one pass over x, where squaring and averaging take two and a copy.
        let mean_square =
            x.f_norm_scalaropt_dim(2.0, [-1], true)?.f_square()?.f_div_scalar(self.width as f64)?;
        Ok((x, mean_square.f_add_scalar(self.epsilon)?.f_sqrt()?))
    }

    /// Like [`apply`](Self::apply), showing what each token is divided by and the result before the gain. The result is
    /// for a product in the precision `kind`, and may have that already.
    pub(super) fn show(
        &self,
        x: &Tensor,
        [scale, normalized]: [Site; 2],
        kind: Kind,
        pass: &mut Pass<'_>,
    ) -> Flow<Tensor> {
        if !pass.wants(scale) && !pass.wants(normalized) {
            return Ok(self.apply_as(x, pass.rules, kind)?);
        }
        let x = if pass.wants(scale) {
            let (x, size) = self.measure(x)?;
            x.f_div(&pass.at(scale, size)?)?
        } else {
            self.normalize(x, pass.rules)?
        };
        Ok(self.apply_gain(&pass.at(normalized, x)?)?)
    }

    fn normalize(&self, x: &Tensor, rules: Rules) -> Result<Tensor, Error> {
        if self.kind == NormKind::Layer && rules.is_gradient() {
            return Ok(x.f_to_kind(Kind::Float)?.f_layer_norm::<Tensor>(
                [self.width],
                None,
                None,
                self.epsilon,
                false,
            )?);
        }
        let (x, size) = self.measure(x)?;
        Ok(x.f_mul(&if rules.is_gradient() { size } else { size.f_detach()? }.f_reciprocal()?)?)
    }

    pub(super) fn times_gain(&self, x: &Tensor) -> Result<Tensor, Error> {
        Ok(self.gain.as_ref().map_or(Ok(x.shallow_clone()), |gain| x.f_mul(gain))?)
    }

    fn apply_gain(&self, normalized: &Tensor) -> Result<Tensor, Error> {
        match (&self.bias, &self.gain) {
            (Some(bias), Some(gain)) => Ok(bias.f_addcmul(normalized, gain)?),
            _ => self.times_gain(normalized),
        }
    }
}

pub(super) fn optional_norm(norm: &Option<Norm>, x: Tensor, rules: Rules) -> Result<Tensor, Error> {
    match norm {
        Some(norm) => norm.apply(&x, rules),
        None => Ok(x),
    }
}

/// It may work in place.
pub(super) fn activate(activation: Activation, mut x: Tensor, rules: Rules) -> Result<Tensor, Error> {
    Ok(match activation {
        _ if !rules.is_gradient() => x.f_mul(&gate_of(activation, &x.f_detach()?)?)?,
        Activation::Silu => x.f_silu_()?,
        Activation::Gelu => x.f_gelu_("none")?,
        Activation::GeluTanh => x.f_gelu_("tanh")?,
    })
}

/// Each activation is its input times this.
pub(super) fn gate_of(activation: Activation, x: &Tensor) -> Result<Tensor, Error> {
    Ok(match activation {
        Activation::Silu => x.f_sigmoid()?,
        Activation::Gelu => x.f_to_kind(Kind::Float)?.f_special_ndtr()?.f_to_kind(x.f_kind()?)?,
        Activation::GeluTanh => {
            let cubic = x.f_add(&x.f_pow_tensor_scalar(3)?.f_mul_scalar(0.044_715)?)?;
            cubic.f_mul_scalar((8.0 / std::f64::consts::PI).sqrt())?.f_sigmoid()?
        }
    })
}

pub(super) fn soft_cap(x: Tensor, cap: Option<f64>) -> Result<Tensor, Error> {
    match cap {
        Some(cap) => Ok(x.f_div_scalar(cap)?.f_tanh()?.f_mul_scalar(cap)?),
        None => Ok(x),
    }
}
