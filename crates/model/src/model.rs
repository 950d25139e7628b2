//! A model with its tokenizer and its provenance.

use std::cell::{Cell, OnceCell};
use std::path::PathBuf;

use dissensus_store::{HubOptions, Repository, Size, sha256, sha256_of_file};
use dissensus_tensor::Placement;
use serde::Serialize;

use crate::checkpoint::Checkpoint;
use crate::decoder::Decoder;
use crate::generate::Settings;
use crate::memory::{default_budget, default_spill};
use crate::random::RandomWeights;
use crate::{Config, Error, Tokenizer};

/// A language model. One thread owns it; it may be moved to another.
pub struct Model {
    pub(crate) decoder: Decoder,
    pub(crate) batch_tokens: usize,
    pub(crate) budget: Cell<u64>,
    pub(crate) spill: PathBuf,
    pub(crate) settings: Settings,
    tokenizer: Option<Tokenizer>,
    name: String,
    commit: Option<String>,
    files: Vec<PathBuf>,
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
    /// Opens a folder or a Hub id. Every weight's name and shape is checked now; a block's weights
    /// are read when a pass first reaches it.
    pub fn open(name: &str, hub: &HubOptions, placement: Placement) -> Result<Self, Error> {
        Self::open_in(&Repository::open(name, Some("config.json"), hub)?, placement)
    }

    /// The same for a repository that is open already.
    pub fn open_in(repository: &Repository, placement: Placement) -> Result<Self, Error> {
        Self::load(repository, placement, true)
    }

    /// The same for a model that may lack its final norm and head, and so has no logits.
    pub fn open_blocks(repository: &Repository, placement: Placement) -> Result<Self, Error> {
        Self::load(repository, placement, false)
    }

    fn load(repository: &Repository, placement: Placement, with_head: bool) -> Result<Self, Error> {
        let mut files = vec![repository.file("config.json")?];
        let (config, mut text_files) = (Config::read(&files[0])?, Vec::new());
        // The small files first, so that a cache with the weights has all that is needed.
        let (tokenizer, settings) =
            (Tokenizer::open(repository, config.family(), &mut text_files)?, Settings::read(repository)?);
        let checkpoint = Checkpoint::open(repository, placement)?;
        checkpoint.rehearse(|weights| Decoder::ask_for_all(&config, weights, with_head))?;
        files.extend(checkpoint.paths().map(PathBuf::from).chain(text_files));
        let (commit, placement) = (repository.commit().map(str::to_owned), checkpoint.placement());
        Ok(Self {
            tokenizer,
            commit,
            files,
            settings,
            ..Self::new(repository.name().to_owned(), Decoder::new(config, Box::new(checkpoint), placement))
        })
    }

    /// A stand-in for counting and timing, with a model's architecture and tokenizer but random weights, and
    /// the sizes of the files of its real weights, which are not fetched.
    pub fn survey(name: &str, hub: &HubOptions, placement: Placement) -> Result<(Self, Vec<Size>), Error> {
        let repository = Repository::open(name, Some("config.json"), hub)?;
        let (config, sizes) =
            (Config::read(&repository.file("config.json")?)?, Checkpoint::sizes(&repository)?);
        let tokenizer = Tokenizer::open(&repository, config.family(), &mut Vec::new())?;
        let placement = placement.for_weights(Checkpoint::is_stored_in_bf16(&repository, &sizes)?);
        Ok((Self { tokenizer, name: name.to_owned(), ..Self::random(config, 0, placement) }, sizes))
    }

    /// A model with seeded random weights, the same on every device, and no tokenizer. They count as stored in f32.
    pub fn random(config: Config, seed: u64, placement: Placement) -> Self {
        let placement = placement.for_weights(false);
        let weights = RandomWeights::new(&config, seed, placement);
        let decoder = Decoder::new(config, Box::new(weights), placement);
        Self::new(format!("random weights, seed {seed}"), decoder)
    }

    fn new(name: String, decoder: Decoder) -> Self {
        // On a CPU, activations should stay in its caches; a GPU needs many rows to be busy.
        let batch_tokens = if decoder.placement.device.is_cuda() { 8_192 } else { 1_024 };
        let budget = default_budget(decoder.placement);
        Self {
            decoder,
            batch_tokens,
            budget: Cell::default(),
            spill: default_spill(),
            settings: Settings::default(),
            tokenizer: None,
            name,
            commit: None,
            files: Vec::new(),
            fingerprint: OnceCell::new(),
        }
        .with_memory(budget)
    }

    /// Frees the weights. They are read again when a pass needs them.
    pub fn unload(&mut self) {
        self.decoder.unload();
    }

    /// Sets how many tokens [`capture`](Self::capture) computes at once. A longer prompt goes alone.
    #[must_use]
    pub fn with_batch_tokens(self, batch_tokens: usize) -> Self {
        Self { batch_tokens, ..self }
    }

    /// How many tokens [`capture`](Self::capture) computes at once.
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

    /// The architecture.
    pub fn config(&self) -> &Config {
        &self.decoder.config
    }

    /// The device, and the precision, which is never `Auto`.
    pub fn placement(&self) -> Placement {
        self.decoder.placement
    }

    /// The tokenizer, if the model came with one.
    pub fn tokenizer(&self) -> Result<&Tokenizer, Error> {
        self.tokenizer.as_ref().ok_or_else(|| Error::NoTokenizer { model: self.name.clone() })
    }

    /// A token as [`Tokenizer::label`] shows it, or its id if there is no tokenizer.
    pub fn label(&self, unfinished: &[u32], id: u32) -> Result<String, Error> {
        self.tokenizer.as_ref().map_or(Ok(id.to_string()), |tokenizer| tokenizer.label(unfinished, id))
    }

    /// The files that the model is read from.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// The first call hashes the model's files, which takes about a second for each gigabyte.
    pub fn identity(&self) -> Result<Identity, Error> {
        let fingerprint = match (self.fingerprint.get(), &self.files[..]) {
            (Some(known), _) => known.clone(),
            (None, []) => sha256(format!("{} {:?}", self.name, self.config()).as_bytes()),
            (None, files) => sha256(
                files.iter().map(|file| sha256_of_file(file)).collect::<Result<String, _>>()?.as_bytes(),
            ),
        };
        let fingerprint = self.fingerprint.get_or_init(|| fingerprint).clone();
        Ok(Identity { name: self.name.clone(), commit: self.commit.clone(), fingerprint })
    }
}
