//! A model with its tokenizer and its provenance.

use std::any::Any;
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use dissensus_store::{HubOptions, Repository, Size, remembered_sha256, sha256};
use dissensus_tensor::{Placement, prepare_libtorch};
use serde::Serialize;
use tch::{Kind, Tensor};

use crate::checkpoint::{self, Checkpoint, HEAD, Source, Weights};
use crate::decoder::Decoder;
use crate::error::read_json;
use crate::generate::Settings;
use crate::memory::{default_budget, default_spill};
use crate::random::RandomWeights;
use crate::{Config, Error, HookedModel, Shape, Tokenizer};

/// A language model of any architecture, with its tokenizer and its share of the memory. One thread owns it; it may be
/// moved to another.
pub struct Model {
    pub(crate) inner: Box<dyn HookedModel>,
    pub(crate) batch_tokens: usize,
    pub(crate) budget: u64,
    pub(crate) reserved: Arc<AtomicU64>,
    pub(crate) spill: PathBuf,
    pub(crate) settings: Settings,
    tokenizer: Option<Tokenizer>,
    name: String,
    commit: Option<String>,
    fingerprint: OnceCell<String>,
}

/// Which model this is, for provenance and cache keys.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Identity {
    /// The Hub id or folder, as given.
    pub name: String,
    /// The commit, for a model from the Hub.
    pub commit: Option<String>,
    /// A SHA-256 over the contents of the config, the weights, the tokenizer and the chat template.
    pub fingerprint: String,
}

impl Model {
    /// Opens a folder or a Hub id, which may hold a LoRA adapter. Every weight's name and shape is checked now; a block's weights
    /// are read when a pass first reaches it.
    pub fn open(name: &str, hub: &HubOptions, placement: Placement) -> Result<Self, Error> {
        Self::load(&Source::open(name, hub)?, placement, true)
    }

    /// The same for a repository that is open already. The base of an adapter is sought with the default options.
    pub fn open_in(repository: &Repository, placement: Placement) -> Result<Self, Error> {
        Self::load(&Source::of(repository.within(""), &HubOptions::default())?, placement, true)
    }

    /// The same for a model that may lack its final norm and head, and so has no logits.
    pub fn open_blocks(repository: &Repository, placement: Placement) -> Result<Self, Error> {
        Self::load(&Source::of(repository.within(""), &HubOptions::default())?, placement, false)
    }

    fn load(source: &Source, placement: Placement, with_head: bool) -> Result<Self, Error> {
        let config_file = source.base().file("config.json")?;
        let mut config = Config::read(&config_file)?;
        // The small files first, so that a cache with the weights has all that is needed.
        let (tokenizer, settings) = (source.tokenizer(config.family)?, Settings::read(source.base())?);
        let checkpoint = Checkpoint::of(source, config.tied_head, placement)?;
        config.has_head = config.tied_head || checkpoint.has(HEAD) || is_meant_to_predict(&config_file)?;
        checkpoint.rehearse(|weights| Decoder::ask_for_all(&config, weights, with_head))?;
        let files = [config_file].into_iter().chain(checkpoint.paths().map(PathBuf::from)).collect();
        let placement = checkpoint.placement();
        let decoder = Decoder::new(config, Box::new(checkpoint), placement, files);
        let commit = source.own.commit().map(str::to_owned);
        Ok(Self { tokenizer, commit, settings, ..Self::new(source.own.name(), decoder) })
    }

    /// A stand-in for counting and timing, with a model's architecture and tokenizer but random weights, and
    /// the sizes of the files of its real weights, which are not fetched.
    pub fn survey(name: &str, hub: &HubOptions, placement: Placement) -> Result<(Self, Vec<Size>), Error> {
        let source = Source::open(name, hub)?;
        let (config, sizes) =
            (Config::read(&source.base().file("config.json")?)?, checkpoint::sizes(source.base())?);
        let tokenizer = source.tokenizer(config.family)?;
        let is_bf16 = checkpoint::is_stored_in_bf16(source.base(), &sizes)?;
        let placement = placement.for_weights(is_bf16);
        let weights = Box::new(RandomWeights::new(&config, 0, placement).stored_in_bf16(is_bf16));
        Ok((
            Self { tokenizer, ..Self::new(name, Decoder::new(config, weights, placement, Vec::new())) },
            sizes,
        ))
    }

    /// A model with seeded random weights, the same on every device, and no tokenizer. They count as stored in f32.
    pub fn random(config: Config, seed: u64, placement: Placement) -> Self {
        let placement = placement.for_weights(false);
        let weights = RandomWeights::new(&config, seed, placement);
        Self::new(
            &format!("random weights, seed {seed}"),
            Decoder::new(config, Box::new(weights), placement, Vec::new()),
        )
    }

    /// A model with an architecture of your own. `name` is what results call it. It has no tokenizer until it is
    /// [given one](Self::with_tokenizer).
    pub fn new(name: &str, architecture: impl HookedModel) -> Self {
        // A placement can be written out, without `Placement::new`.
        prepare_libtorch();
        let placement = architecture.placement();
        Self {
            inner: Box::new(architecture),
            // On a CPU, activations should stay in its caches; a GPU needs many rows to be busy.
            batch_tokens: if placement.device.is_cuda() { 8_192 } else { 1_024 },
            budget: 0,
            reserved: Arc::default(),
            spill: default_spill(),
            settings: Settings::default(),
            tokenizer: None,
            name: name.to_owned(),
            commit: None,
            fingerprint: OnceCell::new(),
        }
        .with_memory(default_budget(placement))
    }

    /// Gives it a tokenizer, in place of any that it came with.
    #[must_use]
    pub fn with_tokenizer(self, tokenizer: Tokenizer) -> Self {
        Self { tokenizer: Some(tokenizer), fingerprint: OnceCell::new(), ..self }
    }

    /// Drops all of it but its tokenizer.
    pub fn into_tokenizer(self) -> Option<Tokenizer> {
        self.tokenizer
    }

    /// Our own decoder, if that is what it is. It alone packs prompts together, keeps keys and values, and streams.
    pub(crate) fn decoder(&self) -> Option<&Decoder> {
        (&*self.inner as &dyn Any).downcast_ref()
    }

    /// Frees the weights that were read from files. They are read again when a pass needs them.
    pub fn unload(&mut self) {
        self.decoder().into_iter().for_each(Decoder::unload);
    }

    /// Sets how many tokens a [`run`](Self::run) computes at once. A longer prompt goes alone.
    #[must_use]
    pub fn with_batch_tokens(self, batch_tokens: usize) -> Self {
        Self { batch_tokens, ..self }
    }

    /// How many tokens a [`run`](Self::run) computes at once.
    pub fn batch_tokens(&self) -> usize {
        self.batch_tokens
    }

    /// The Hub id or folder, as given.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The commit, for a model from the Hub.
    pub fn commit(&self) -> Option<&str> {
        self.commit.as_deref()
    }

    /// Its sizes and its sites.
    pub fn config(&self) -> &Shape {
        self.inner.shape()
    }

    /// The device, and the precision, which is never `Auto`.
    pub fn placement(&self) -> Placement {
        self.inner.placement()
    }

    /// The tokenizer, if the model came with one.
    pub fn tokenizer(&self) -> Result<&Tokenizer, Error> {
        self.tokenizer.as_ref().ok_or_else(|| Error::NoTokenizer { model: self.name.clone() })
    }

    /// A token as [`Tokenizer::label`] shows it, or its id if there is no tokenizer.
    pub fn label(&self, unfinished: &[u32], id: u32) -> Result<String, Error> {
        self.tokenizer.as_ref().map_or(Ok(id.to_string()), |tokenizer| tokenizer.label(unfinished, id))
    }

    /// The f32 logits that the model would give if `states`, `[rows, width]`, were its last block's output. They go
    /// through the final norm and the unembedding.
    #[doc(alias = "W_U", alias = "lm_head")]
    pub fn unembed(&self, states: &Tensor) -> Result<Tensor, Error> {
        self.inner.unembed(&states.f_to_device(self.placement().device)?)
    }

    /// For each token, the direction in the last block's output that raises its logit: its row of the
    /// unembedding times the final norm's gain, centred if that norm centres. `[tokens, width]`, in f32.
    #[doc(alias = "tokens_to_residual_directions")]
    pub fn logit_directions(&self, tokens: &[u32]) -> Result<Tensor, Error> {
        self.config().check_tokens(tokens)?;
        self.inner.logit_directions(tokens)
    }

    /// The names of the weights, each with its shape. None of them is read for this.
    pub fn weight_shapes(&self) -> Result<BTreeMap<String, Vec<i64>>, Error> {
        self.inner.weight_shapes()
    }

    /// An f32 copy of a weight, by a name such as `blocks.3.attn.W_Q`, in the shape that TransformerLens gives it.
    pub fn weight(&self, name: &str) -> Result<Tensor, Error> {
        let weight = self.inner.weight(name)?.ok_or_else(|| Error::NoSuchWeight { name: name.to_owned() })?;
        let mut copy = Tensor::f_empty(weight.size(), (Kind::Float, weight.device()))?;
        copy.f_copy_(&weight.f_detach()?)?;
        Ok(copy)
    }

    /// The files that the model and its tokenizer are read from.
    pub fn files(&self) -> Vec<PathBuf> {
        let own = self.decoder().into_iter().flat_map(|decoder| &decoder.files);
        own.chain(self.tokenizer.iter().flat_map(|tokenizer| &tokenizer.files)).cloned().collect()
    }

    /// Says which model this is. A large file is hashed when it is first seen and when it changes, which takes about a
    /// second for each gigabyte.
    pub fn identity(&self) -> Result<Identity, Error> {
        let fingerprint = match self.fingerprint.get() {
            Some(known) => known.clone(),
            None => {
                let files = self.tokenizer.iter().flat_map(|tokenizer| &tokenizer.files);
                let of_text: String = files.map(|file| remembered_sha256(file)).collect::<Result<_, _>>()?;
                sha256((self.inner.fingerprint()? + &of_text).as_bytes())
            }
        };
        let fingerprint = self.fingerprint.get_or_init(|| fingerprint).clone();
        Ok(Identity { name: self.name.clone(), commit: self.commit.clone(), fingerprint })
    }
}

/// A reward model or a bare decoder has no head, where any other checkpoint without one is incomplete.
fn is_meant_to_predict(config: &std::path::Path) -> Result<bool, Error> {
    let json: serde_json::Value = read_json(config)?;
    let predicts = |class: &str| {
        ["CausalLM", "LMHeadModel", "ConditionalGeneration"].iter().any(|own| class.ends_with(own))
    };
    Ok(json["architectures"][0].as_str().is_none_or(predicts))
}
