//! All that sets one family's decoder apart from another's, as data.

mod families;
mod fields;
mod rope;
mod shapes;

use std::path::Path;

pub(crate) use rope::Rope;
use serde::Serialize;

use crate::error::read_json;
use crate::{Error, Placement, Point, Site};

/// A family of checkpoints that share one architecture.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Family {
    /// Gemma-3, text-only or multimodal; the vision tower is left unread.
    Gemma3,
    /// Gemma-2.
    Gemma2,
    /// Qwen3, without experts.
    Qwen3,
    /// Qwen2 and Qwen2.5.
    Qwen2,
    /// Llama and its kin, such as SmolLM2.
    Llama,
    /// GPT-2.
    Gpt2,
    /// SmolLM3, in which some blocks have no positions.
    SmolLm3,
}

impl Family {
    /// Every family.
    pub const ALL: [Self; 7] =
        [Self::Gemma3, Self::Gemma2, Self::Qwen3, Self::Qwen2, Self::Llama, Self::Gpt2, Self::SmolLm3];
}

/// A model's architecture, checked and with every default filled in.
#[derive(Debug, Clone, PartialEq)]
pub struct Config {
    pub(crate) family: Family,
    pub(crate) width: usize,
    pub(crate) mlp_width: usize,
    pub(crate) heads: usize,
    pub(crate) kv_heads: usize,
    pub(crate) head_width: usize,
    pub(crate) vocabulary: usize,
    pub(crate) context: usize,
    pub(crate) norm: NormKind,
    pub(crate) norm_epsilon: f64,
    /// Whether attention's and the MLP's outputs are normalised too.
    pub(crate) output_norms: bool,
    pub(crate) query_key_norms: bool,
    pub(crate) activation: Activation,
    pub(crate) qkv_bias: bool,
    pub(crate) out_bias: bool,
    pub(crate) mlp_bias: bool,
    pub(crate) scales_embedding: bool,
    pub(crate) tied_head: bool,
    pub(crate) attention_scale: f64,
    pub(crate) attention_cap: Option<f64>,
    pub(crate) logit_cap: Option<f64>,
    /// Each block's sliding window, if it has one.
    pub(crate) windows: Vec<Option<usize>>,
    /// For blocks without a window, and with one. GPT-2 has learned positions instead.
    pub(crate) ropes: Option<[Rope; 2]>,
    /// The blocks whose queries and keys are not turned.
    pub(crate) without_rope: Vec<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum NormKind {
    Rms,
    /// Gemma's: the gain is `1 + w`.
    OffsetRms,
    Layer,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Activation {
    Silu,
    Gelu,
    GeluTanh,
}

impl Config {
    /// Reads a `config.json` as Transformers 4 or 5 writes it. A setting that would change the
    /// result and is not implemented is refused by name.
    pub fn read(file: &Path) -> Result<Self, Error> {
        families::parse(fields::Fields::new(file, &read_json(file)?))
    }

    /// The model's family.
    pub fn family(&self) -> Family {
        self.family
    }

    /// The number of blocks.
    pub fn blocks(&self) -> usize {
        self.windows.len()
    }

    /// The same with no more than its first `blocks` blocks, and at least one.
    #[must_use]
    pub fn first_blocks(mut self, blocks: usize) -> Self {
        self.windows.truncate(blocks.max(1));
        self
    }

    /// The width of the residual stream.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The rows of the embedding, which may outnumber the tokenizer's tokens.
    pub fn vocabulary(&self) -> usize {
        self.vocabulary
    }

    /// The most tokens in one prompt.
    pub fn context(&self) -> usize {
        self.context
    }

    /// The length of a token's row at a site.
    pub fn width_at(&self, site: Site) -> Result<usize, Error> {
        self.check_site(site)?;
        match site {
            Site::Block(_, Point::Pattern) => Err(Error::NotCapturable { site }),
            Site::Block(_, Point::Z) => Ok(self.heads * self.head_width),
            Site::Logits => Ok(self.vocabulary),
            _ => Ok(self.width),
        }
    }

    /// The weights in one block's matrices. A token costs twice as many operations in its products.
    pub fn weights_per_block(&self) -> usize {
        let mlp_matrices = if self.family == Family::Gpt2 { 2 } else { 3 };
        self.width * (2 * (self.heads + self.kv_heads) * self.head_width + mlp_matrices * self.mlp_width)
    }

    /// The memory that the weights up to a site take.
    pub(crate) fn weight_bytes(&self, deepest: Site, placement: Placement) -> u64 {
        let (blocks, tables) = match deepest {
            Site::Embed => (0, 1),
            Site::Block(block, _) => (block + 1, 1),
            Site::Logits => (self.blocks(), 2 - usize::from(self.tied_head)),
        };
        let in_blocks = blocks.saturating_mul(self.weights_per_block());
        let all = placement.bytes(in_blocks.saturating_add(tables * self.vocabulary * self.width));
        all.saturating_add(if blocks > 0 {
            self.first_block_bytes() - placement.bytes(self.weights_per_block())
        } else {
            0
        })
    }

    /// It is the largest, being in f32 whatever the precision.
    pub(crate) fn first_block_bytes(&self) -> u64 {
        Placement::CPU.bytes(self.weights_per_block())
    }

    pub(crate) fn check_site(&self, site: Site) -> Result<(), Error> {
        match site {
            Site::Block(block, _) if block >= self.blocks() => {
                Err(Error::NoSuchBlock { site, blocks: self.blocks() })
            }
            _ => Ok(()),
        }
    }

    /// Refuses a prompt that is empty, too long, or holds an unknown token. `prompt` is its index, for the message.
    pub fn check_prompt(&self, prompt: usize, ids: &[u32]) -> Result<(), Error> {
        if ids.is_empty() || ids.len() > self.context {
            return Err(Error::PromptLength { prompt, tokens: ids.len(), context: self.context });
        }
        let unknown = |id| Error::UnknownToken { prompt, id, vocabulary: self.vocabulary };
        self.first_unknown(ids).map(unknown).map_or(Ok(()), Err)
    }

    /// [`check_prompt`](Self::check_prompt) for each.
    pub fn check_prompts(&self, prompts: &[impl AsRef<[u32]>]) -> Result<(), Error> {
        prompts.iter().enumerate().try_for_each(|(prompt, ids)| self.check_prompt(prompt, ids.as_ref()))
    }

    /// Refuses a token that the model lacks, among some that form no prompt.
    pub fn check_tokens(&self, ids: &[u32]) -> Result<(), Error> {
        let unknown = |id| Error::NoSuchToken { id, vocabulary: self.vocabulary };
        self.first_unknown(ids).map(unknown).map_or(Ok(()), Err)
    }

    fn first_unknown(&self, ids: &[u32]) -> Option<u32> {
        ids.iter().copied().find(|&id| id as usize >= self.vocabulary)
    }
}
