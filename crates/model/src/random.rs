//! Weights made from a seed, for tests and for timing a published shape.

use dissensus_store::sha256;
use dissensus_tensor::{Placement, indices};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tch::{Kind, Tensor};

use crate::checkpoint::{Weights, holds_bf16};
use crate::config::NormKind;
use crate::{Config, Error, Family};

/// Random weights repeat after this many values. It is prime, so that rows do not repeat with them.
const RANDOM_PERIOD: i64 = 65_537;

/// Weights that depend only on the seed and their name, and so are the same on every device.
pub(crate) struct RandomWeights {
    seed: u64,
    /// The stored value of a norm weight that changes nothing.
    neutral_gain: f32,
    /// A family that does not scale its attention scores leaves that to the gains of its keys.
    key_gain: Option<f32>,
    /// Whether they stand for weights that are stored in bf16.
    is_bf16: bool,
    placement: Placement,
}

impl RandomWeights {
    pub(crate) fn new(config: &Config, seed: u64, placement: Placement) -> Self {
        let key_gain = (config.family == Family::Gemma4).then_some(0.25);
        Self {
            seed,
            neutral_gain: if config.norm == NormKind::OffsetRms { 0.0 } else { 1.0 },
            key_gain,
            is_bf16: placement.kind() == Kind::BFloat16,
            placement,
        }
    }

    pub(crate) fn stored_in_bf16(self, is_bf16: bool) -> Self {
        Self { is_bf16, ..self }
    }

    /// At least the first `count` values of a tensor.
    fn values(&self, name: &str, shape: &[i64], count: i64) -> Result<Tensor, Error> {
        let mut random = ChaCha8Rng::seed_from_u64(self.seed);
        random.set_stream(u64::from_str_radix(&sha256(name.as_bytes())[..16], 16).unwrap_or_default());
        // Matrices keep the size of what they multiply, gains lie near 1, and biases near 0.
        let (centre, spread) = match shape {
            _ if let Some(gain) = self.key_gain.filter(|_| name.ends_with("k_norm.weight")) => {
                (gain, 0.3 * gain)
            }
            [_, .., inputs] => (0.0, (3.0 / *inputs as f32).sqrt()),
            _ if ["scale", "scalar", "linear_attn.norm.weight"]
                .iter()
                .any(|ending| name.ends_with(ending)) =>
            {
                (1.0, 0.3)
            }
            _ => (if name.ends_with("weight") { self.neutral_gain } else { 0.0 }, 0.3),
        };
        let period: Vec<f32> =
            (0..count.min(RANDOM_PERIOD)).map(|_| centre + random.random_range(-spread..spread)).collect();
        let period = Tensor::f_from_slice(&period)?
            .f_to_device(self.placement.device)?
            .f_to_kind(self.placement.kind())?;
        Ok(period.f_repeat([(count - 1) / RANDOM_PERIOD + 1])?)
    }
}

impl Weights for RandomWeights {
    fn get(&self, name: &str, shape: &[i64]) -> Result<Tensor, Error> {
        let count = shape.iter().product();
        Ok(self.values(name, shape, count)?.f_narrow(0, 0, count)?.f_view(shape)?)
    }

    fn kind(&self) -> Kind {
        self.placement.kind()
    }

    fn stays_in_bf16(&self) -> bool {
        self.is_bf16 && holds_bf16(self.placement)
    }

    fn stored(&self, name: &str, shape: &[i64]) -> Result<Option<Tensor>, Error> {
        self.stays_in_bf16().then(|| Ok(self.get(name, shape)?.f_to_kind(Kind::BFloat16)?)).transpose()
    }

    fn rows(&self, name: &str, shape @ [_, width]: [i64; 2], rows: &[usize]) -> Result<Tensor, Error> {
        let starts = rows.iter().map(|row| row * width as usize % RANDOM_PERIOD as usize);
        let windows = self.values(name, &shape, RANDOM_PERIOD + width)?.f_unfold(0, width, 1)?;
        Ok(windows.f_index_select(0, &indices(starts, self.placement.device)?)?)
    }

    fn seed(&self) -> Option<u64> {
        Some(self.seed)
    }

    fn has(&self, _name: &str) -> bool {
        false
    }
}
