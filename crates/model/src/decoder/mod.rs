//! The forward pass, over tokens packed end to end without padding.

mod attention;
mod batch;
mod block;
mod delta;
mod experts;
mod feed;
mod heads;
mod kept;
mod layers;
mod mlp;
mod named;
mod plan;
mod pullback;
mod rotary;
mod slot;
mod spill;
mod stream;
mod tables;
mod token_inputs;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;

use dissensus_store::remembered_sha256;
use dissensus_tensor::Placement;
pub(crate) use kept::{Carried, Earlier};
pub(crate) use mlp::most_mlp_rows;
pub(crate) use spill::Spill;
use tch::{Kind, Tensor};

use self::batch::Batch;
use self::block::Block;
use self::slot::{Part, Slot};
use self::tables::{Embedding, Head};
use crate::checkpoint::Weights;
use crate::{Config, Error, Flow, HookedModel, Pass, Point, Rules, Shape, Site};

/// Each part is loaded when a pass first reaches it, so a shallow pass never holds the deep blocks.
pub(crate) struct Decoder {
    pub config: Config,
    pub shape: Shape,
    pub placement: Placement,
    /// The config and the weights.
    pub files: Vec<PathBuf>,
    weights: Box<dyn Weights + Send>,
    /// How many of the first blocks are kept after use. With none, the tables are not either.
    held: Cell<usize>,
    embedding: Slot<Embedding>,
    blocks: Vec<Slot<Block>>,
    head: Slot<Head>,
}

impl Decoder {
    pub(crate) fn new(
        config: Config,
        weights: Box<dyn Weights + Send>,
        placement: Placement,
        files: Vec<PathBuf>,
    ) -> Self {
        Self {
            shape: config.shape(),
            blocks: (0..config.blocks()).map(|_| Slot::empty()).collect(),
            held: Cell::new(config.blocks()),
            config,
            placement,
            files,
            weights,
            embedding: Slot::empty(),
            head: Slot::empty(),
        }
    }

    pub(crate) fn weights(&self) -> &dyn Weights {
        &*self.weights
    }

    pub(crate) fn unload(&self) {
        self.blocks.iter().for_each(Slot::clear);
        self.embedding.clear();
        self.head.clear();
    }

    /// From now on it keeps only so many of its first blocks, and reads the others again in each pass.
    pub(crate) fn hold(&self, blocks: usize) {
        self.held.set(blocks);
        match blocks {
            0 => self.unload(),
            _ => self.blocks.iter().skip(blocks).for_each(Slot::clear),
        }
    }

    pub(crate) fn holds_all(&self) -> bool {
        self.held.get() >= self.blocks.len()
    }

    /// Asks for every weight that a pass could need.
    pub(crate) fn ask_for_all(config: &Config, weights: &dyn Weights, with_head: bool) -> Result<(), Error> {
        let embedding = Embedding::load(config, weights, true)?;
        embedding.inputs.iter().try_for_each(|own| own.table.whole(weights).map(drop))?;
        with_head.then(|| Head::load(config, weights, &embedding)).transpose()?;
        (0..config.blocks()).try_for_each(|index| Block::load(config, weights, index).map(drop))
    }

    fn embed(&self, pass: &mut Pass<'_>) -> Flow<Tensor> {
        let (config, embedding) = (&self.config, self.embedding()?);
        let mut x = embedding.tokens.rows(self.weights(), &widened(pass.ids()))?.f_to_kind(Kind::Float)?;
        if config.scales_embedding {
            x = x.f_mul_scalar(f64::from((config.width as f32).sqrt()))?;
        }
        x = pass.at(Site::Embed, x)?;
        if let Some(inputs) = &embedding.inputs {
            let inputs = inputs.apply(self.weights(), &widened(pass.ids()), &x)?;
            pass.carried.insert(Carried::TokenInputs, inputs);
        }
        if let Some(table) = &embedding.positions {
            let positions = table.rows(self.weights(), &pass.packing.positions)?.f_to_kind(Kind::Float)?;
            x = x.f_add(&pass.at(Site::PositionEmbed, positions)?)?;
        }
        Ok(x)
    }

    /// One batch through one block. The weights are left in `block` for the next batch, and the batch in `batch` for
    /// the next block.
    fn step<'a>(
        &'a self,
        index: usize,
        block: &mut Option<Part<'a, Block>>,
        x: Tensor,
        batch: &mut Option<Batch>,
        pass: &mut Pass<'_>,
    ) -> Flow<Tensor> {
        let x = pass.at(Site::Block(index, Point::ResidPre), x)?;
        let unchanged = batch.take().filter(|batch| Rc::ptr_eq(&batch.packing, &pass.packing));
        let batch = batch
            .insert(unchanged.unwrap_or_else(|| Batch::new(Rc::clone(&pass.packing), self.placement.device)));
        let loaded = block.take().map_or_else(|| self.block(index), Ok)?;
        block.insert(loaded).forward(&self.config, x, batch, pass)
    }

    /// From the last block's output to the logits.
    fn finish(&self, x: &Tensor, pass: &mut Pass<'_>) -> Flow<()> {
        let head = self.head()?;
        let x = head.norm.show(x, [Site::FinalScale, Site::FinalNormalized], Kind::Float, pass)?;
        pass.at(Site::Logits, head.logits(&self.config, self.weights(), &x)?).map(drop)
    }

    /// As [`HookedModel::pull_back`], for the blocks whose derivative is written out.
    pub(crate) fn pull_back_under(
        &self,
        rules: Rules,
        block: usize,
        ids: &[u32],
        input: &Tensor,
        positions: &Range<usize>,
        cotangents: &Tensor,
    ) -> Result<bool, Error> {
        self.block(block)?.pull_back(&self.config, rules, ids, input, positions, cotangents)
    }

    fn embedding(&self) -> Result<Part<'_, Embedding>, Error> {
        let keep = self.held.get() > 0;
        self.embedding.get(keep, || Embedding::load(&self.config, self.weights(), keep))
    }

    fn block(&self, index: usize) -> Result<Part<'_, Block>, Error> {
        self.blocks[index].get(index < self.held.get(), || Block::load(&self.config, self.weights(), index))
    }

    fn head(&self) -> Result<Part<'_, Head>, Error> {
        self.head.get(self.held.get() > 0, || Head::load(&self.config, self.weights(), &*self.embedding()?))
    }
}

impl HookedModel for Decoder {
    fn shape(&self) -> &Shape {
        &self.shape
    }

    fn placement(&self) -> Placement {
        self.placement
    }

    fn fingerprint(&self) -> Result<String, Error> {
        match self.weights.seed() {
            Some(seed) => Ok(format!("{seed} {:?}", self.config)),
            None => Ok(self.files.iter().map(|file| remembered_sha256(file)).collect::<Result<_, _>>()?),
        }
    }

    fn forward(&self, pass: &mut Pass<'_>) -> Flow<()> {
        let (mut x, mut batch) = (self.embed(pass)?, None);
        for index in 0..self.config.blocks() {
            x = self.step(index, &mut None, x, &mut batch, pass)?;
        }
        self.finish(&x, pass)
    }

    fn unembed(&self, states: &Tensor) -> Result<Tensor, Error> {
        self.shape.check_site(Site::Logits)?;
        let head = self.head()?;
        head.logits(&self.config, self.weights(), &head.norm.apply(states, Rules::Gradient)?)
    }

    fn logit_directions(&self, tokens: &[u32]) -> Result<Tensor, Error> {
        self.shape.check_site(Site::Logits)?;
        self.head()?.directions(self.weights(), &widened(tokens))
    }

    fn weight_shapes(&self) -> Result<BTreeMap<String, Vec<i64>>, Error> {
        self.named_shapes()
    }

    fn weight(&self, name: &str) -> Result<Option<Tensor>, Error> {
        self.named(name)
    }
}

fn widened(ids: &[u32]) -> Vec<usize> {
    ids.iter().map(|&id| id as usize).collect()
}
