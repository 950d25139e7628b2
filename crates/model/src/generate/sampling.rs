//! From logits to the next token.

use rand::RngExt;
use serde::Serialize;
use tch::Tensor;

use super::cutoffs::without_rare;
use super::pass::Sequence;
use super::rules::Rules;
use crate::{Error, Site};

/// How to choose the next tokens. Its settings apply in the order given here, as in Transformers.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Sampling {
    /// The most tokens to add to a prompt. The model's context ends it sooner.
    pub max_tokens: usize,
    /// Above 1, it makes each token of the prompt and of the reply so far less likely.
    pub repetition_penalty: f64,
    /// Whether the further rules of the model's `generation_config.json` apply, such as tokens to suppress.
    pub model_rules: bool,
    /// Zero always takes the likeliest token.
    pub temperature: f64,
    /// Draw among only this many of the likeliest tokens; 0 for all.
    pub top_k: usize,
    /// And among the fewest of those that hold this share of the probability; 1 for all.
    pub top_p: f64,
    /// And among those that are at least this share as likely as the likeliest; 0 for all.
    pub min_p: f64,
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
        Self {
            max_tokens,
            repetition_penalty: 1.0,
            model_rules: false,
            temperature: 1.0,
            top_k: 0,
            top_p: 1.0,
            min_p: 0.0,
            seed,
            first_stream: 0,
        }
    }

    /// Checks that each setting is in its range.
    pub fn validate(&self) -> Result<(), Error> {
        let Self { repetition_penalty, temperature, top_p, min_p, .. } = *self;
        let ranges = [
            ("the temperature", temperature, temperature >= 0.0, "zero or more"),
            ("top_p", top_p, top_p > 0.0 && top_p <= 1.0, "above 0 and at most 1"),
            ("min_p", min_p, (0.0..=1.0).contains(&min_p), "from 0 to 1"),
            ("the repetition penalty", repetition_penalty, repetition_penalty > 0.0, "above 0"),
        ];
        match ranges.into_iter().find(|&(_, found, is_within, _)| !is_within || !found.is_finite()) {
            Some((name, found, _, expected)) => Err(Error::Sampling { name, found, expected }),
            None => Ok(()),
        }
    }

    /// A token for each sequence, from its row of `logits`.
    pub(super) fn choose(
        &self,
        rules: &Rules,
        logits: &Tensor,
        sequences: &mut [Sequence],
    ) -> Result<Vec<u32>, Error> {
        let logits = rules.apply(logits, self.repetition_penalty, sequences)?;
        // An edit may rule a token out with minus infinity.
        let (largest, likeliest) = logits.f_max_dim(-1, true)?;
        if let Some(row) = dissensus_tensor::to_vec(&largest)?.iter().position(|largest| !largest.is_finite())
        {
            return Err(Error::NotFinite { site: Site::Logits, prompt: sequences[row].prompt });
        }
        let chosen = if self.temperature < f64::from(f32::MIN_POSITIVE) {
            likeliest
        } else {
            let draws: Vec<f32> = sequences.iter_mut().map(|sequence| sequence.random.random()).collect();
            self.draw(rules, &logits.f_sub(&largest)?, &draws)?
        };
        Ok(Vec::<i64>::try_from(chosen.f_view(-1)?)?.into_iter().map(|token| token as u32).collect())
    }

    /// `draws` are uniform, from 0 to 1.
    fn draw(&self, rules: &Rules, logits: &Tensor, draws: &[f32]) -> Result<Tensor, Error> {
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
        if self.min_p > 0.0 {
            shares = without_rare(&shares, &shares.f_amax(-1, true)?.f_mul_scalar(self.min_p)?)?;
        }
        let cumulative = rules.cutoffs.apply(shares)?.f_cumsum(-1, None)?;
        let draws = Tensor::f_from_slice(draws)?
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
