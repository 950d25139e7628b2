//! The forward pass, over tokens packed end to end without padding.

mod attention;
mod block;
mod layers;
mod packing;
mod plan;
mod pullback;
mod rotary;

use std::cell::OnceCell;

use dissensus_tensor::{Placement, physical_memory};
pub(crate) use packing::Packing;
pub use packing::common_prefix;
use tch::{Kind, Tensor};

use self::block::{Batch, Block, Queries};
use self::layers::{Linear, Norm, soft_cap};
use crate::checkpoint::Weights;
use crate::config::NormKind;
use crate::{Config, Error, Family, Site};

/// Sees each site in order of depth, and returns what the pass goes on with.
pub(crate) trait Hooks {
    /// `x` is `[rows, width]`, with only the kept rows once the pass has [`Narrowing`] behind it.
    fn at(&mut self, site: Site, x: Tensor) -> Flow<Tensor>;

    /// Given a block's keys and values for this pass's rows, returns those of all rows so far.
    fn with_earlier(&mut self, _block: usize, keys_and_values: [Tensor; 2]) -> Flow<[Tensor; 2]> {
        Ok(keys_and_values)
    }

    /// Whether a block's patterns are wanted, which costs its fused attention.
    fn wants_patterns(&self, _block: usize) -> bool {
        false
    }

    /// Each prompt's pattern, `[heads, query, key]`.
    fn at_patterns(&mut self, _block: usize, patterns: Vec<Tensor>) -> Flow<Vec<Tensor>> {
        Ok(patterns)
    }
}

/// Ends a pass early.
pub(crate) enum Stop {
    /// The deepest site wanted has been seen.
    Done,
    Failed(Error),
}

pub(crate) type Flow<T> = Result<T, Stop>;

impl<E: Into<Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

/// In the last block that runs, only the rows that are read need more than keys and values.
pub(crate) struct Narrowing {
    pub block: usize,
    /// Ascending.
    pub rows: Vec<usize>,
}

/// Each part is loaded when a pass first reaches it, so a shallow pass never holds the deep blocks.
pub(crate) struct Decoder {
    pub config: Config,
    pub placement: Placement,
    weights: Box<dyn Weights + Send>,
    embedding: OnceCell<Embedding>,
    blocks: Vec<OnceCell<Block>>,
    head: OnceCell<Head>,
}

struct Embedding {
    tokens: Tensor,
    positions: Option<Tensor>,
}

struct Head {
    norm: Norm,
    output: Linear,
}

impl Decoder {
    pub(crate) fn new(config: Config, weights: Box<dyn Weights + Send>, placement: Placement) -> Self {
        let blocks = (0..config.blocks()).map(|_| OnceCell::new()).collect();
        Self { config, placement, weights, embedding: OnceCell::new(), blocks, head: OnceCell::new() }
    }

    pub(crate) fn weights(&self) -> &dyn Weights {
        &*self.weights
    }

    pub(crate) fn unload(&mut self) {
        self.blocks.iter_mut().for_each(|block| drop(block.take()));
        (self.embedding, self.head) = Default::default();
    }

    /// Asks for every weight that a pass could need.
    pub(crate) fn ask_for_all(config: &Config, weights: &dyn Weights, with_head: bool) -> Result<(), Error> {
        let embedding = Embedding::load(config, weights)?;
        with_head.then(|| Head::load(config, weights, &embedding)).transpose()?;
        (0..config.blocks()).try_for_each(|index| Block::load(config, weights, index).map(drop))
    }

    /// Out of memory, a GPU gives an error, but on the CPU the system just kills the process.
    pub(crate) fn check_memory(&self, deepest: Site) -> Result<(), Error> {
        Self::check_room(deepest, self.config.weight_bytes(deepest, self.placement), self.placement)
    }

    pub(crate) fn check_room(deepest: Site, bytes: u64, placement: Placement) -> Result<(), Error> {
        let needed_gb = bytes as f64 / 1e9;
        match physical_memory().filter(|_| !placement.device.is_cuda()).map(|bytes| bytes as f64 / 1e9) {
            Some(memory_gb) if needed_gb > memory_gb => {
                Err(Error::TooLarge { site: deepest, needed_gb, memory_gb })
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn forward(
        &self,
        packing: &Packing,
        narrowing: Option<&Narrowing>,
        hooks: &mut dyn Hooks,
    ) -> Result<(), Error> {
        ended(self.embed(packing, hooks).and_then(|x| self.pass(0, x, packing, narrowing, hooks)))
    }

    /// The same from the input of a later block.
    pub(crate) fn forward_from(
        &self,
        block: usize,
        x: Tensor,
        packing: &Packing,
        hooks: &mut dyn Hooks,
    ) -> Result<(), Error> {
        ended(self.pass(block, x, packing, None, hooks))
    }

    fn embed(&self, packing: &Packing, hooks: &mut dyn Hooks) -> Flow<Tensor> {
        let (config, embedding, device) = (&self.config, self.embedding()?, self.placement.device);
        let mut x = embedding
            .tokens
            .f_index_select(0, &indices(packing.ids.iter().map(|&id| id as usize), device)?)?;
        if config.scales_embedding {
            // The scale is rounded to the weights' precision, as it was in training.
            let scale = Tensor::from((config.width as f32).sqrt()).f_to_kind(x.f_kind()?)?;
            x = x.f_mul_scalar(scale.f_double_value(&[])?)?;
        }
        x = hooks.at(Site::Embed, x)?;
        if let Some(table) = &embedding.positions {
            x = x.f_add(&table.f_index_select(0, &indices(packing.positions.iter().copied(), device)?)?)?;
        }
        Ok(x)
    }

    fn pass(
        &self,
        first: usize,
        mut x: Tensor,
        packing: &Packing,
        narrowing: Option<&Narrowing>,
        hooks: &mut dyn Hooks,
    ) -> Flow<()> {
        let (config, device) = (&self.config, self.placement.device);
        let batch = Batch::new(config, packing, self.placement)?;
        for index in first..config.blocks() {
            x = hooks.at(Site::Block(index, crate::Point::ResidPre), x)?;
            let narrowed = narrowing
                .filter(|narrowing| narrowing.block == index && narrowing.rows.len() < packing.ids.len());
            let queries = narrowed
                .map(|narrowing| Queries::new(config, packing, &narrowing.rows, device))
                .transpose()?;
            x = self.block(index)?.forward(config, x, &batch, queries.as_ref(), hooks)?;
        }

        hooks.at(Site::Logits, self.logits(&x)?).map(drop)
    }

    pub(crate) fn logits(&self, x: &Tensor) -> Result<Tensor, Error> {
        let head = self.head()?;
        soft_cap(head.output.apply(&head.norm.apply(x)?)?, self.config.logit_cap)
    }

    pub(crate) fn logit_directions(&self, words: &[u32]) -> Result<Tensor, Error> {
        let Head { norm, output } = self.head()?;
        let rows = indices(words.iter().map(|&word| word as usize), self.placement.device)?;
        let directions = output.weight.f_index_select(0, &rows)?.f_to_kind(Kind::Float)?.f_mul(&norm.gain)?;
        Ok(match norm.kind {
            NormKind::Layer => directions.f_sub(&directions.f_mean_dim(-1, true, None)?)?,
            _ => directions,
        })
    }

    fn embedding(&self) -> Result<&Embedding, Error> {
        loaded(&self.embedding, || Embedding::load(&self.config, &*self.weights))
    }

    fn block(&self, index: usize) -> Result<&Block, Error> {
        loaded(&self.blocks[index], || Block::load(&self.config, &*self.weights, index))
    }

    fn head(&self) -> Result<&Head, Error> {
        loaded(&self.head, || Head::load(&self.config, &*self.weights, self.embedding()?))
    }
}

impl Embedding {
    fn load(config: &Config, weights: &dyn Weights) -> Result<Self, Error> {
        let table = |name, rows: usize| weights.get(name, &[rows as i64, config.width as i64]);
        Ok(match config.family {
            Family::Gpt2 => Self {
                tokens: table("wte.weight", config.vocabulary)?,
                positions: Some(table("wpe.weight", config.context)?),
            },
            _ => Self { tokens: table("embed_tokens.weight", config.vocabulary)?, positions: None },
        })
    }
}

impl Head {
    fn load(config: &Config, weights: &dyn Weights, embedding: &Embedding) -> Result<Self, Error> {
        let output = if config.tied_head && !weights.has("lm_head.weight") {
            Linear { weight: embedding.tokens.shallow_clone(), bias: None }
        } else {
            Linear::load(weights, "lm_head", [config.vocabulary, config.width], false)?
        };
        let norm = if config.family == Family::Gpt2 { "ln_f" } else { "norm" };
        Ok(Self { norm: Norm::load(config, weights, norm, config.width)?, output })
    }
}

fn ended(pass: Flow<()>) -> Result<(), Error> {
    match pass {
        Ok(()) | Err(Stop::Done) => Ok(()),
        Err(Stop::Failed(error)) => Err(error),
    }
}

fn loaded<T>(cell: &OnceCell<T>, load: impl FnOnce() -> Result<T, Error>) -> Result<&T, Error> {
    match cell.get() {
        Some(part) => Ok(part),
        None => load().map(|part| cell.get_or_init(|| part)),
    }
}

/// An index tensor on a device.
pub(crate) fn indices(values: impl IntoIterator<Item = usize>, device: tch::Device) -> Result<Tensor, Error> {
    let values: Vec<i64> = values.into_iter().map(|value| value as i64).collect();
    Ok(Tensor::f_from_slice(&values)?.f_to_device(device)?)
}
