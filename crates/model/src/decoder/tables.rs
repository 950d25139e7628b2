//! The embeddings and the head. Their matrices are the largest, so a streamed pass reads only rows of them.

use dissensus_tensor::{indices, linear};
use tch::{Kind, Tensor};

use super::layers::{Norm, soft_cap};
use super::token_inputs::TokenEmbedding;
use crate::checkpoint::{HEAD, Weights};
use crate::config::NormKind;
use crate::{Config, Error, Family};

/// The most weights of a streamed head that are read at once, on a CPU and on a GPU.
const WEIGHTS_AT_ONCE: [usize; 2] = [1 << 22, 1 << 26];

/// How many of a row's largest logits are computed again in f32.
const PRECISE_LOGITS: i64 = 32;

pub(super) struct Embedding {
    pub tokens: Table,
    pub positions: Option<Table>,
    pub inputs: Option<TokenEmbedding>,
}

pub(super) struct Head {
    pub norm: Norm,
    pub output: Table,
}

/// A matrix with a row for each token or position.
pub(super) struct Table {
    name: &'static str,
    shape: [i64; 2],
    held: Option<Tensor>,
}

impl Table {
    pub(super) fn new(
        weights: &dyn Weights,
        name: &'static str,
        shape: [usize; 2],
        hold: bool,
    ) -> Result<Self, Error> {
        let shape = shape.map(|length| length as i64);
        Ok(Self { name, shape, held: hold.then(|| weights.matrix(name, &shape)).transpose()? })
    }

    pub(super) fn whole(&self, weights: &dyn Weights) -> Result<Tensor, Error> {
        self.held
            .as_ref()
            .map_or_else(|| weights.get(self.name, &self.shape), |held| Ok(held.shallow_clone()))
    }

    pub(super) fn rows(&self, weights: &dyn Weights, rows: &[usize]) -> Result<Tensor, Error> {
        match &self.held {
            Some(table) => Ok(table
                .f_index_select(0, &indices(rows.iter().copied(), table.device())?)?
                .f_to_kind(weights.kind())?),
            None => weights.rows(self.name, self.shape, rows),
        }
    }
}

impl Embedding {
    pub(super) fn load(config: &Config, weights: &dyn Weights, hold: bool) -> Result<Self, Error> {
        let table = |name, rows| Table::new(weights, name, [rows, config.width], hold);
        let tokens = match config.family {
            Family::Gpt2 => "wte.weight",
            Family::GptNeoX => "embed_in.weight",
            _ => "embed_tokens.weight",
        };
        Ok(Self {
            tokens: table(tokens, config.vocabulary)?,
            positions: config.learns_positions.then(|| table("wpe.weight", config.context)).transpose()?,
            inputs: config.token_inputs.map(|own| TokenEmbedding::load(config, own, weights)).transpose()?,
        })
    }
}

impl Head {
    /// It is held if the embedding is.
    pub(super) fn load(config: &Config, weights: &dyn Weights, embedding: &Embedding) -> Result<Self, Error> {
        let tokens = &embedding.tokens;
        let output = if config.tied_head && !weights.has(HEAD) {
            Table { held: tokens.held.as_ref().map(Tensor::shallow_clone), ..*tokens }
        } else {
            Table::new(
                weights,
                HEAD,
                [config.vocabulary, config.width],
                tokens.held.is_some() && config.has_head,
            )?
        };
        let norm = match config.family {
            Family::Gpt2 => "ln_f",
            Family::GptNeoX => "final_layer_norm",
            _ => "norm",
        };
        Ok(Self { norm: Norm::load(config, weights, norm, config.width)?, output })
    }

    /// `x` has been through the norm.
    pub(super) fn logits(&self, config: &Config, weights: &dyn Weights, x: &Tensor) -> Result<Tensor, Error> {
        if let Some(output) = &self.output.held {
            return soft_cap(product(x, output, weights.kind())?, config.logit_cap);
        }
        // No more than a block's matrix, for which the budget has room.
        let neurons =
            config.layers.iter().map(|layer| layer.experts.map_or(layer.neurons, |own| own.neurons)).min();
        let at_once = (WEIGHTS_AT_ONCE[usize::from(x.device().is_cuda())] / config.width)
            .clamp(1, neurons.unwrap_or(1));
        let logits = Tensor::f_empty([x.size2()?.0, config.vocabulary as i64], (x.f_kind()?, x.device()))?;
        for words in (0..config.vocabulary).collect::<Vec<_>>().chunks(at_once) {
            let part =
                soft_cap(product(x, &self.output.rows(weights, words)?, weights.kind())?, config.logit_cap)?;
            logits.f_narrow(1, words[0] as i64, words.len() as i64)?.f_copy_(&part)?;
        }
        Ok(logits)
    }

    pub(super) fn directions(&self, weights: &dyn Weights, words: &[usize]) -> Result<Tensor, Error> {
        let directions = self.norm.times_gain(&self.output.rows(weights, words)?.f_to_kind(Kind::Float)?)?;
        Ok(match self.norm.kind {
            NormKind::Layer => directions.f_sub(&directions.f_mean_dim(-1, true, None)?)?,
            _ => directions,
        })
    }
}

/// The f32 logits of `x`. bf16 would round one near 20 to an eighth, which ties the likeliest words and swamps
/// small shifts between two answers. So the largest are computed again from their own rows.
fn product(x: &Tensor, output: &Tensor, kind: Kind) -> Result<Tensor, Error> {
    if kind == Kind::Float {
        return Ok(linear(x, output, None)?);
    }
    let rough = linear(&x.f_to_kind(kind)?, output, None)?.f_to_kind(Kind::Float)?;
    let (_, largest) = rough.f_detach()?.f_topk(PRECISE_LOGITS.min(output.size2()?.0), -1, true, false)?;
    let rows = Tensor::f_embedding(output, &largest, -1, false, false)?.f_to_kind(Kind::Float)?;
    Ok(rough.f_scatter(1, &largest, &rows.f_bmm(&x.f_unsqueeze(2)?)?.f_squeeze_dim(2)?)?)
}
