//! One dictionary of a run: trained, measured on the held-out text, and saved.

use std::path::{Path, PathBuf};

use dissensus_store::{Key, public_name};
use dissensus_tensor::to_vec;
use serde_json::json;

use super::fit::Fit;
use super::shards::Shards;
use super::text::Text;
use crate::read::Waiting;
use crate::{Dictionary, Error, Tally, Trained, Training, TrainingProgress};

/// One layer and seed.
pub(super) struct Job<'a> {
    pub training: &'a Training<'a>,
    pub text: &'a Text,
    pub shards: &'a Shards<'a>,
    pub layer: usize,
    pub seed: u64,
    pub key: Key,
}

impl Job<'_> {
    pub(super) fn run(
        &self,
        folder: &Path,
        progress: &mut dyn FnMut(TrainingProgress),
    ) -> Result<Trained, Error> {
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
            let mut waiting = Waiting::of_one(shard.rows, to_vec(&x)?, to_vec(&y)?);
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
