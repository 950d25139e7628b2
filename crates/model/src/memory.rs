//! What a pass needs of memory, and so whether the weights are held or streamed.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use dissensus_store::Cache;
use dissensus_tensor::{Dtype, Placement, available_memory};
use serde::Serialize;

use crate::decoder::{Decoder, most_mlp_rows};
use crate::shape::Sizes;
use crate::{Error, Model, Point, Shape, Site};

/// The default budget's share of what is available. A GPU's runtime and its allocator's waste take more.
const SHARE: [f64; 2] = [0.9, 0.8];

/// The memory that some work takes, in bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct MemoryNeeds {
    /// With every weight held.
    pub resident: u64,
    /// With one block held at a time.
    pub streamed: u64,
    /// With one block held, and one prompt computed at a time.
    pub least: u64,
}

impl MemoryNeeds {
    /// What it takes to do both pieces of work, one after the other.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self {
            resident: self.resident.max(other.resident),
            streamed: self.streamed.max(other.streamed),
            least: self.least.max(other.least),
        }
    }
}

/// A part of a model's memory that something else uses. It is given back when this is dropped.
#[derive(Debug)]
pub struct Reservation {
    bytes: u64,
    reserved: Arc<AtomicU64>,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.reserved.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

impl Decoder {
    /// The memory that so many weights take. Those of the first block are never rounded.
    fn bytes_of(&self, weights: usize, is_first: bool) -> u64 {
        let dtype = match self.placement.dtype {
            _ if self.weights().stays_in_bf16() => Dtype::Bf16,
            _ if is_first => Dtype::F32,
            own => own,
        };
        Placement { dtype, ..self.placement }.bytes(weights)
    }

    fn block_bytes(&self) -> impl Iterator<Item = u64> {
        self.config.block_weights().enumerate().map(|(index, weights)| self.bytes_of(weights, index == 0))
    }

    /// The memory that all the weights take.
    pub(crate) fn weight_bytes(&self, with_head: bool) -> u64 {
        let config = &self.config;
        let tables = (1 + usize::from(with_head && config.has_head && !config.tied_head))
            * config.vocabulary
            * config.width;
        self.block_bytes().fold(self.bytes_of(tables, false), u64::saturating_add)
    }

    /// What a graph keeps of each block beside its states: the copies of weights that were widened for their products.
    pub(crate) fn widened_bytes(&self) -> u64 {
        let is_widened = self.weights().stays_in_bf16() && self.placement.dtype == Dtype::F32;
        if is_widened { self.placement.bytes(self.largest_block()) } else { 0 }
    }

    /// How many of the first blocks can stay if `bytes` must be freed, and room kept for one that passes through.
    fn blocks_left_without(&self, bytes: u64) -> usize {
        let all: u64 = self.block_bytes().sum();
        let mut room = all.saturating_sub(bytes).saturating_sub(self.block_bytes().max().unwrap_or(0));
        self.block_bytes().take_while(|&own| room.checked_sub(own).map(|left| room = left).is_some()).count()
    }

    /// The weights of the block that has most.
    pub(crate) fn largest_block(&self) -> usize {
        self.config.block_weights().max().unwrap_or(0)
    }
}

impl Shape {
    /// What some rows of a prompt of so many tokens take at a site.
    pub(crate) fn site_bytes(&self, site: Site, rows: usize, tokens: usize) -> u64 {
        (rows * self.width_at(site).unwrap_or(self.heads_at(site).unwrap_or(0) * tokens) * size_of::<f32>())
            as u64
    }
}

pub(crate) fn default_budget(placement: Placement) -> u64 {
    let share = SHARE[usize::from(placement.device.is_cuda())];
    available_memory(placement.device).map_or(u64::MAX, |bytes| (bytes as f64 * share) as u64)
}

pub(crate) fn default_spill() -> PathBuf {
    Cache::standard().map_or_else(|_| std::env::temp_dir(), |cache| cache.folder().to_owned())
}

impl Model {
    /// Sets the bytes that weights and states may take on the device; by default, most of what is available.
    /// Weights that do not fit are streamed: read again in each pass, one block at a time.
    ///
    /// ```
    /// use dissensus_model::{Config, Family, Model, Placement, Site};
    ///
    /// let whole = Model::random(Config::tiny(Family::Gemma3), 0, Placement::CPU);
    /// let least = whole.memory_needs(0).streamed;
    /// let small = Model::random(Config::tiny(Family::Gemma3), 0, Placement::CPU).with_memory(least);
    /// assert!(small.streams() && !whole.streams());
    /// let [held, streamed] = [whole, small].map(|model| model.run(&[[5, 8]]).read([Site::Logits]).forward());
    /// assert!(held?.get(Site::Logits, 0)?.allclose(streamed?.get(Site::Logits, 0)?, 1e-5, 1e-5, false));
    /// # Ok::<(), dissensus_model::Error>(())
    /// ```
    #[must_use]
    #[doc(alias = "offload")]
    pub fn with_memory(mut self, bytes: u64) -> Self {
        self.budget = bytes;
        self.decoder()
            .into_iter()
            .for_each(|decoder| decoder.hold(if self.streams() { 0 } else { usize::MAX }));
        self
    }

    /// Sets where a streamed pass keeps the states that its memory cannot; by default, the user's cache.
    #[must_use]
    pub fn with_spill_folder(mut self, folder: PathBuf) -> Self {
        self.spill = folder;
        self
    }

    /// The bytes that weights and states may take.
    pub fn memory(&self) -> u64 {
        self.budget.saturating_sub(self.reserved.load(Ordering::Relaxed))
    }

    /// What batches take whose longest prompt has `tokens`.
    pub fn memory_needs(&self, tokens: usize) -> MemoryNeeds {
        let of_rows = |rows| self.needs(self.working_bytes(rows, []));
        MemoryNeeds { least: of_rows(tokens).streamed, ..of_rows(tokens.max(self.batch_tokens)) }
    }

    /// Whether the weights are too large to be held.
    pub fn streams(&self) -> bool {
        self.decoder().is_some() && self.memory_needs(0).resident > self.memory()
    }

    /// Takes `bytes` out of the budget for something else on the device, unless the model would run worse for it.
    pub fn reserve(&self, bytes: u64) -> Option<Reservation> {
        (bytes <= self.room_beside(self.memory_needs(0))).then(|| {
            self.reserved.fetch_add(bytes, Ordering::Relaxed);
            Reservation { bytes, reserved: Arc::clone(&self.reserved) }
        })
    }

    /// The most that one block's intermediates take on this many tokens, if these sites are read or edited.
    pub(crate) fn working_bytes(&self, rows: usize, touched: impl IntoIterator<Item = Site>) -> u64 {
        let (width, Sizes { heads, kv_heads, head_width, neurons, .. }) =
            (self.config().width, self.config().largest());
        let extra = touched.into_iter().map(|site| match site {
            Site::Block(_, Point::NeuronsPre | Point::NeuronsLinear | Point::NeuronsPost) => 3 * neurons,
            Site::Block(_, Point::HeadResult) => 2 * heads * width,
            _ => 0,
        });
        let mixer = 3 * (heads + kv_heads) * head_width
            + self.decoder().map_or(0, |decoder| decoder.config.carried_width());
        let mlp = 2 * neurons * rows.min(most_mlp_rows(self.placement().device));
        // In the first block all are f32, whatever the precision.
        ((rows * (6 * width + mixer + extra.max().unwrap_or(0)) + mlp) * size_of::<f32>()) as u64
    }

    /// What `bytes` of states take together with the weights. A model from another crate holds its weights already.
    pub(crate) fn needs(&self, bytes: u64) -> MemoryNeeds {
        let Some(decoder) = self.decoder() else {
            return MemoryNeeds { resident: bytes, streamed: bytes, least: bytes };
        };
        // A matrix is there twice over while it is read, or repacked for a product.
        let bytes = bytes.saturating_add(
            decoder.placement.bytes(2 * decoder.shape.width * decoder.shape.largest().neurons),
        );
        let streamed = Placement::CPU.bytes(decoder.largest_block()).saturating_add(bytes);
        MemoryNeeds { resident: decoder.weight_bytes(true).saturating_add(bytes), streamed, least: streamed }
    }

    /// What the budget has left, with the weights held or streamed as they usually are.
    pub(crate) fn room_beside(&self, needs: MemoryNeeds) -> u64 {
        self.memory().saturating_sub(if self.streams() { needs.streamed } else { needs.resident })
    }

    /// Makes room for `work` that takes `bytes` of states, or refuses it. A model that is held lets go of no more blocks than
    /// it must. Out of memory, a GPU gives an error, but on the CPU the system just kills the process.
    pub(crate) fn admit(&self, work: impl FnOnce() -> String, bytes: u64) -> Result<(), Error> {
        let (MemoryNeeds { resident, streamed, .. }, budget) = (self.needs(bytes), self.memory());
        if streamed > budget {
            return Err(Error::TooLarge { work: work(), needed: streamed, budget });
        }
        if let Some(decoder) = self.decoder() {
            decoder.hold(match resident.saturating_sub(budget) {
                _ if self.streams() => 0,
                0 => usize::MAX,
                lacking => decoder.blocks_left_without(lacking),
            });
        }
        Ok(())
    }
}
