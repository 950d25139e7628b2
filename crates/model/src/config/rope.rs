//! Rotary position settings.

use super::fields::Fields;
use crate::Error;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Rope {
    base: f64,
    scaling: Scaling,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Scaling {
    None,
    Linear { factor: f64 },
    Llama3 { factor: f64, low: f64, high: f64, original_context: f64 },
}

impl Rope {
    /// `parameters` is a `rope_scaling` or `rope_parameters` object; `base` serves where it has none.
    pub(super) fn parse(parameters: Option<Fields<'_>>, base: f64) -> Result<Self, Error> {
        let Some(fields) = parameters else { return Ok(Self { base, scaling: Scaling::None }) };
        refuse_partial(fields)?;
        let key = if fields.get("rope_type").is_some() { "rope_type" } else { "type" };
        let scaling = match fields.text(key, "default")? {
            "default" => Scaling::None,
            "linear" => Scaling::Linear { factor: fields.number("factor", None)? },
            "llama3" => Scaling::Llama3 {
                factor: fields.number("factor", None)?,
                low: fields.number("low_freq_factor", None)?,
                high: fields.number("high_freq_factor", None)?,
                original_context: fields.number("original_max_position_embeddings", None)?,
            },
            _ => {
                return Err(
                    fields.refuse(key, "default, linear or llama3: no other rotary scaling is implemented")
                );
            }
        };
        Ok(Self { base: fields.number("rope_theta", base)?, scaling })
    }

    /// The angle that each of a head's pairs turns by for each position.
    pub(crate) fn frequencies(self, head_width: usize) -> Vec<f32> {
        let frequency = |pair: usize| {
            // In f32 as in the reference, whose rounding shows thousands of positions later.
            let plain = f64::from((self.base as f32).powf((2 * pair) as f32 / head_width as f32).recip());
            match self.scaling {
                Scaling::None => plain,
                Scaling::Linear { factor } => plain / factor,
                Scaling::Llama3 { factor, low, high, original_context } => {
                    let turns = original_context * plain / std::f64::consts::TAU;
                    let kept = ((turns - low) / (high - low)).clamp(0.0, 1.0);
                    kept * plain + (1.0 - kept) * plain / factor
                }
            }
        };
        (0..head_width / 2).map(|pair| frequency(pair) as f32).collect()
    }
}

/// A rotation of only part of each head is not implemented.
pub(super) fn refuse_partial(fields: Fields<'_>) -> Result<(), Error> {
    if fields.number("partial_rotary_factor", 1.0)? != 1.0 {
        return Err(fields.refuse("partial_rotary_factor", "1"));
    }
    Ok(())
}
