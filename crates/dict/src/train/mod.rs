//! Training dictionaries for several layers and seeds from one pass over a text.

mod adam;
mod consensus;
mod fit;
mod gradient;
mod recipe;
mod shards;
mod spares;
mod start;
mod trainer;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use dissensus_model::Model;
use dissensus_store::{Cache, Key, public_name};
use dissensus_tensor::to_vec;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
pub use recipe::{Architecture, Recipe, Target};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tch::Tensor;
pub use trainer::Trainer;

use self::fit::Fit;
use self::shards::{Shard, Shards};
use crate::formats::own::notes_in;
use crate::read::Waiting;
use crate::{Dictionary, Error, Example, Tally};

const MAX_HELD_OUT: usize = 50_000;
/// Raise it when the same settings should give another dictionary.
const METHOD_VERSION: u32 = 1;

/// A training run.
pub struct Training<'a> {
    /// The model whose activations are learned.
    pub model: &'a Model,
    /// The text. A document is held out or trained on as a whole. A position that is listed several
    /// times is trained on that often, and counted once.
    pub documents: &'a [Vec<Example>],
    /// The blocks.
    pub layers: &'a [usize],
    /// Each gives a dictionary for each block, from its own start and order of tokens.
    pub seeds: &'a [u64],
    /// What to train.
    pub recipe: Recipe,
    /// Keeps the activations and the checkpoints.
    pub cache: &'a Cache,
    /// The longest time between checkpoints. It has no effect on the result.
    pub checkpoint_every: Duration,
}

/// How far the training of one dictionary has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TrainingProgress {
    /// Its block.
    pub layer: usize,
    /// Its seed.
    pub seed: u64,
    /// The steps taken.
    pub step: usize,
    /// The steps in all.
    pub steps: usize,
}

/// A finished dictionary, with its figures on the held-out documents.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Trained {
    /// Its block.
    pub layer: usize,
    /// Its seed.
    pub seed: u64,
    /// The distinct tokens that it was trained on.
    pub tokens: usize,
    /// The tokens held out.
    pub held_out_tokens: usize,
    /// Variance explained on those.
    pub explained: f64,
    /// The mean number of active features there.
    pub l0: f64,
    /// The share of features that never fire there.
    pub dead_share: f64,
    /// Where it is saved.
    #[serde(skip)]
    pub folder: PathBuf,
}

/// The text in shards: to train on, and held out.
struct Text {
    train: Vec<Shard>,
    held_out: Vec<Shard>,
    tokens: usize,
}

impl Training<'_> {
    /// Trains and saves each dictionary as `blocks.N` in `folder`; with several seeds, as
    /// `seed-S/blocks.N`. Run again after a kill, it goes on to the very same weights.
    pub fn run(
        &self,
        folder: &Path,
        mut progress: impl FnMut(TrainingProgress),
    ) -> Result<Vec<Trained>, Error> {
        self.recipe.validate()?;
        let (layers, seeds): (BTreeSet<usize>, BTreeSet<u64>) =
            (self.layers.iter().copied().collect(), self.seeds.iter().copied().collect());
        let sites: BTreeSet<_> = layers
            .iter()
            .map(|&layer| self.recipe.target.sites(layer))
            .flat_map(|s| [s.input, s.output])
            .collect();
        sites.iter().try_for_each(|&site| self.model.config().width_at(site).map(drop))?;
        let (text, shards) = (
            self.split()?,
            Shards { model: self.model, cache: self.cache, sites: sites.into_iter().collect() },
        );
        let model = (self.model.identity()?.fingerprint, self.model.placement().to_string());
        let run = Key::new("training", &(METHOD_VERSION, model, self.documents, self.recipe))?;
        let _alone = self.cache.lock(&run);

        let mut jobs = Vec::new();
        for (layer, seed) in layers.iter().flat_map(|&layer| seeds.iter().map(move |&seed| (layer, seed))) {
            let folder =
                if seeds.len() > 1 { folder.join(format!("seed-{seed}")) } else { folder.to_owned() }
                    .join(format!("blocks.{layer}"));
            let key = Key::new("training", &(run.to_string(), layer, seed))?;
            let finished = match notes_in(&folder) {
                Some(notes) if notes["run"] != key.to_string() => return Err(Error::Occupied { folder }),
                notes => notes
                    .and_then(|mut notes| serde_json::from_value::<Trained>(notes["trained"].take()).ok()),
            };
            jobs.push((
                Job { training: self, text: &text, shards: &shards, layer, seed, key },
                folder,
                finished,
            ));
        }
        if jobs.iter().any(|(.., finished)| finished.is_none()) {
            shards.check_space(text.train.iter().chain(&text.held_out))?;
        }
        let finish = |(job, folder, finished): (Job<'_>, PathBuf, Option<Trained>)| {
            let trained = finished.map_or_else(|| job.run(&folder, &mut progress), Ok)?;
            Ok(Trained { folder, ..trained })
        };
        jobs.into_iter().map(finish).collect()
    }

    /// The same for every seed, so that all are judged on the same documents.
    fn split(&self) -> Result<Text, Error> {
        let usable = |document: &Vec<Example>| {
            document.iter().filter(|example| !example.positions.is_empty()).cloned().collect()
        };
        let order = shuffled(self.documents.len(), &mut ChaCha8Rng::seed_from_u64(0));
        let mut train: Vec<Vec<Example>> =
            order.into_iter().map(|index| usable(&self.documents[index])).collect();
        train.retain(|document| !document.is_empty());
        let distinct = |example: &Example| example.positions.iter().copied().collect::<BTreeSet<_>>();
        let tokens_in =
            |document: &Vec<Example>| document.iter().map(|example| distinct(example).len()).sum::<usize>();
        let (all, documents) = (train.iter().map(tokens_in).sum::<usize>(), train.len());

        let (mut held_out, mut tokens) = (Vec::new(), all);
        while all - tokens < ((self.recipe.held_out * all as f64).ceil() as usize).clamp(2, MAX_HELD_OUT) {
            let Some(mut document) = train.pop() else { break };
            tokens -= tokens_in(&document);
            document
                .iter_mut()
                .for_each(|example| example.positions = distinct(example).into_iter().collect());
            held_out.push(document);
        }
        if tokens < self.recipe.batch {
            let needed = (self.recipe.batch as f64 / (1.0 - self.recipe.held_out)).ceil() as usize + 2;
            return Err(Error::TooLittleText { tokens: all, documents, needed });
        }
        Ok(Text { train: Shard::cut(train), held_out: Shard::cut(held_out), tokens })
    }
}

/// One layer and seed.
struct Job<'a> {
    training: &'a Training<'a>,
    text: &'a Text,
    shards: &'a Shards<'a>,
    layer: usize,
    seed: u64,
    key: Key,
}

impl Job<'_> {
    fn run(&self, folder: &Path, progress: &mut dyn FnMut(TrainingProgress)) -> Result<Trained, Error> {
        let Training { model, recipe, cache, checkpoint_every, .. } = *self.training;
        let (layer, seed, sites) = (self.layer, self.seed, recipe.target.sites(self.layer));
        let fit = Fit {
            recipe,
            shards: self.text.train.iter().map(|shard| shard.rows).collect(),
            load: &|shard| self.shards.load(&self.text.train[shard], sites),
            checkpoints: Some((cache, &self.key, checkpoint_every)),
        };
        let trainer =
            fit.run(seed, &mut |step, steps| progress(TrainingProgress { layer, seed, step, steps }))?;
        let (dictionary, mut tally) = (Dictionary::new(trainer.parameters()?)?, Tally::new(recipe.features));
        for shard in &self.text.held_out {
            let [x, y] = self.shards.load(shard, sites)?;
            let mut waiting = Waiting::default();
            (waiting.examples, waiting.inputs, waiting.targets) =
                (vec![(0, shard.rows)], to_vec(&x)?, to_vec(&y)?);
            waiting.encode(0, &dictionary)?.iter().for_each(|reading| tally.add(reading));
        }
        let trained = Trained {
            layer,
            seed,
            tokens: self.text.tokens,
            held_out_tokens: tally.fit.tokens,
            explained: tally.fit.explained().unwrap_or(0.0),
            l0: tally.fit.l0(),
            dead_share: tally.dead_share(),
            folder: PathBuf::new(),
        };
        let identity = model.identity()?;
        let notes = json!({
            "software": dissensus_store::SOFTWARE,
            "run": self.key.to_string(),
            "model_commit": identity.commit,
            "model_fingerprint": identity.fingerprint,
            "recipe": recipe,
            "trained": trained,
        });
        trainer.parameters()?.save(folder, sites, &public_name(model.name()), notes)?;
        fit.forget()?;
        Ok(trained)
    }
}

/// Each row's length, `[rows, 1]`, and never zero.
fn lengths(x: &Tensor) -> Result<Tensor, Error> {
    Ok(x.f_norm_scalaropt_dim(2.0, [1], true)?.f_clamp_min(1e-12)?)
}

fn directions(x: &Tensor) -> Result<Tensor, Error> {
    Ok(x.f_div(&lengths(x)?)?)
}

/// The numbers below `count` in a random order, by an algorithm that no release of `rand` can change.
fn shuffled(count: usize, random: &mut ChaCha8Rng) -> Vec<usize> {
    let mut order: Vec<usize> = (0..count).collect();
    order.sort_by_cached_key(|_| random.next_u64());
    order
}
