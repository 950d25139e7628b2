//! From logits to the next token.

use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use serde::Serialize;
use tch::{Kind, Tensor};

use crate::{Error, Site};

/// How to choose the next tokens. The temperature comes first, then `top_k`, then `top_p`, as in Transformers.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Sampling {
    /// The most tokens to add to a prompt. The model's context ends it sooner.
    pub max_tokens: usize,
    /// Zero always takes the likeliest token.
    pub temperature: f64,
    /// Draw among only this many of the likeliest tokens; 0 for all.
    pub top_k: usize,
    /// And among the fewest of those that hold this share of the probability; 1 for all.
    pub top_p: f64,
    /// With a prompt's index, it fixes that prompt's draws, whatever else is in the batch.
    pub seed: u64,
    /// Is added to each prompt's index, so that a long list gives the same draws in batches of any size.
    #[serde(skip)]
    pub first_stream: u64,
}

impl Sampling {
    /// Always the likeliest token.
    pub const fn greedy(max_tokens: usize) -> Self {
        Self { temperature: 0.0, ..Self::drawn(max_tokens, 0) }
    }

    /// From the model's own distribution.
    pub const fn drawn(max_tokens: usize, seed: u64) -> Self {
        Self { max_tokens, temperature: 1.0, top_k: 0, top_p: 1.0, seed, first_stream: 0 }
    }

    /// Checks that each setting is in its range.
    pub fn validate(&self) -> Result<(), Error> {
        match *self {
            Self { temperature, .. } if !(0.0..f64::INFINITY).contains(&temperature) => {
                Err(Error::Temperature { temperature })
            }
            Self { top_p, .. } if !(top_p > 0.0 && top_p <= 1.0) => Err(Error::TopP { top_p }),
            _ => Ok(()),
        }
    }

    /// A token for each row, which has its prompt's index and generator.
    pub(super) fn choose(
        &self,
        logits: &Tensor,
        rows: &mut [(usize, &mut ChaCha8Rng)],
    ) -> Result<Vec<u32>, Error> {
        let logits = logits.f_to_kind(Kind::Float)?;
        // An edit may rule a token out with minus infinity.
        let (largest, likeliest) = logits.f_max_dim(-1, true)?;
        if let Some(row) = dissensus_tensor::to_vec(&largest)?.iter().position(|largest| !largest.is_finite())
        {
            return Err(Error::NotFinite { site: Site::Logits, prompt: rows[row].0 });
        }
        let chosen = if self.temperature < f64::from(f32::MIN_POSITIVE) {
            likeliest
        } else {
            self.draw(&logits.f_sub(&largest)?, rows)?
        };
        Ok(Vec::<i64>::try_from(chosen.f_view(-1)?)?.into_iter().map(|token| token as u32).collect())
    }

    fn draw(&self, logits: &Tensor, rows: &mut [(usize, &mut ChaCha8Rng)]) -> Result<Tensor, Error> {
        let all = logits.size2()?.1;
        let kept = if self.top_k == 0 { all } else { (self.top_k.min(all as usize)) as i64 };
        let (logits, tokens) = match kept < all || self.top_p < 1.0 {
            true => logits.f_topk(kept, -1, true, true).map(|(logits, tokens)| (logits, Some(tokens)))?,
            false => (logits.shallow_clone(), None),
        };
        let mut shares = logits.f_div_scalar(self.temperature)?.f_softmax(-1, None)?;
        if self.top_p < 1.0 {
            shares =
                shares.f_masked_fill(&shares.f_cumsum(-1, None)?.f_sub(&shares)?.f_ge(self.top_p)?, 0.0)?;
        }
        let cumulative = shares.f_cumsum(-1, None)?;
        let draws: Vec<f32> = rows.iter_mut().map(|(_, random)| random.random()).collect();
        let draws = Tensor::f_from_slice(&draws)?
            .f_to_device(logits.device())?
            .f_unsqueeze(1)?
            .f_mul(&cumulative.f_narrow(1, -1, 1)?)?;
        let chosen =
            draws.f_searchsorted::<Tensor>(&cumulative, false, true, "right", None)?.f_clamp_max(kept - 1)?;
        Ok(match tokens {
            Some(tokens) => tokens.f_gather(1, &chosen, false)?,
            None => chosen,
        })
    }
}
