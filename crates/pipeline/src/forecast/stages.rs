//! What each stage of a study computes and stores. Where that turns on results, a usual outcome is assumed.

use dissensus_corpus::Passage;
use dissensus_dict::{Recipe, Training};
use dissensus_model::Model;
use dissensus_study::{DictionarySettings, LensSettings, Reading, Reference, StateSettings, Study};
use serde::Serialize;

use super::count::{Count, Counts};
use crate::Error;
use crate::dictionaries::{SAMPLED_AT_ONCE, layers_to_check, of_states, recipe};
use crate::lenses::fitting::{fit_for, pieces};
use crate::lenses::partial::{PROMPTS_FOR_EACH_OF_DIRECTIONS, fit_of};

/// Two blocks are usually searched, and so trained again from other seeds.
const BLOCKS_SEARCHED: usize = 2;
/// About the features of states that survive where any do.
const USUAL_SURVIVORS: usize = 10;
/// About the active features of a published dictionary.
const USUAL_L0: usize = 60;
/// What the cache takes for a token's place, and for each of its active features.
const BYTES_PER_ENTRY: usize = 7;
/// About where the default stopping rule ends a fit.
const PROMPTS_TO_SMOOTH: usize = 100;
/// A pair's controls, matching and row of the report take as long as this many bytes do.
const TRAFFIC_PER_PAIR: f64 = 12_000.0;

/// Fitting the axis takes as long as this many passes over the states do.
const AXIS_PASSES: f64 = 8.0;

/// One stage's share of the work.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Stage {
    /// What it does.
    pub name: &'static str,
    /// The tokens that go through the model.
    pub tokens: usize,
    /// Floating-point operations in matrix products.
    pub operations: f64,
    /// The bytes that it leaves in the cache.
    pub disk: u64,
    /// The bytes of what it trains or fits, which the report keeps a copy of.
    pub made: u64,
    /// The bytes that it reads or works through one value at a time: files hashed, weights streamed, states compared.
    #[serde(skip)]
    pub(super) traffic: f64,
}

pub(super) struct Planner<'a> {
    pub study: &'a Study,
    pub model: &'a Model,
    pub counts: &'a Counts,
    /// The bytes of the model's files.
    pub weights: u64,
    pub pairs: usize,
    pub streams: bool,
}

impl Planner<'_> {
    /// The values that the gate keeps for each passage or pair.
    pub(super) fn columns(&self) -> Result<usize, Error> {
        Ok(1 + self.study.settings().readings.len()
            * self.study.settings().layers_of(self.model.config().blocks())?.len())
    }

    fn steps(&self) -> usize {
        self.study.corpus().passages().len().div_ceil(crate::source::passages_per_step(self.model))
    }

    pub(super) fn gate(&self) -> Result<Stage, Error> {
        let (config, Counts { plain, chats, .. }) = (self.model.config(), self.counts);
        let deepest = self.study.settings().layers_of(config.blocks())?.last().map_or(0, |last| last + 1);
        let (mut stage, steps) = (Stage { name: "the dense gate", ..Stage::default() }, self.steps());
        self.pass(
            &mut stage,
            *plain + *chats,
            if chats.scored > 0 { config.blocks() } else { deepest },
            steps,
        );
        stage.operations += self.head(chats.scored);
        stage.disk =
            (self.study.corpus().passages().len() * self.columns()? * config.width() * size_of::<f32>())
                as u64;
        // A pair's states are mostly in the processor's caches.
        stage.traffic += (2 * self.weights + stage.disk) as f64
            + (self.pairs * self.columns()? * config.width()) as f64 / 2.0;
        stage.traffic += AXIS_PASSES * stage.disk as f64;
        stage.traffic += self.pairs as f64 * (TRAFFIC_PER_PAIR + 500.0 * self.columns()? as f64);
        Ok(stage)
    }

    /// The trials, the patching and the grid, which follow the gate.
    pub(super) fn axis(&self) -> Result<Stage, Error> {
        let (settings, config) = (self.study.settings(), self.model.config());
        let mut stage = Stage { name: "the axis's trials, patching and grid", ..Stage::default() };
        for passages in
            [|own: &Passage| own.restyled.is_some(), |own: &Passage| own.reversed_question.is_some()]
        {
            let count = self
                .study
                .corpus()
                .passages()
                .iter()
                .filter(|own| settings.axis.trials && passages(own))
                .count();
            if count > 0 {
                self.pass(&mut stage, Count::short(count * self.prompt()), config.blocks(), self.steps());
                stage.disk +=
                    (count * settings.layers_of(config.blocks())?.len() * config.width() * size_of::<f32>())
                        as u64;
            }
        }
        self.patch(&mut stage, settings.axis.patched_pairs, 2)?;
        if let (None, prompts @ 1..) = (&settings.lens, settings.axis.lens_prompts) {
            // Forward, again for the derivatives, and back for each spelling.
            let passes = 2 + self.study.prompts().yes.len() + self.study.prompts().no.len();
            let tokens = prompts * fit_of(self.model, prompts).max_tokens * passes;
            self.pass(&mut stage, Count::short(tokens + 2 * self.prompt()), config.blocks(), 2 * prompts + 2);
        }
        Ok(stage)
    }

    /// Small dictionaries of the readings' own states.
    pub(super) fn features_of_states(
        &self,
        settings: &DictionarySettings,
        sizes: &StateSettings,
    ) -> Result<Stage, Error> {
        let (config, study) = (self.model.config(), self.study.settings());
        let (mut stage, passages) =
            (Stage { name: "features", ..Stage::default() }, self.study.corpus().passages().len());
        let (features, dictionaries) =
            (sizes.for_passages(passages).0, study.readings.len() * (1 + sizes.other_seeds));
        let values = dictionaries * of_states::STEPS * passages.min(of_states::BATCH) * config.width();
        (stage.operations, stage.traffic) =
            ((4 * values * features) as f64, (2 * values * size_of::<f32>()) as f64);
        stage.made = (dictionaries * features * 2 * config.width() * size_of::<f32>()) as u64;
        stage.disk = stage.made;
        self.patch(&mut stage, settings.swapped_pairs, study.readings.len())?;
        let prompts = study.axis.lens_prompts.div_ceil(PROMPTS_FOR_EACH_OF_DIRECTIONS) * USUAL_SURVIVORS;
        self.pass(
            &mut stage,
            Count::short(prompts * fit_of(self.model, prompts).max_tokens),
            config.blocks(),
            prompts,
        );
        Ok(stage)
    }

    /// Each side of a pair is read once, and its last token once more from the block of each change.
    fn patch(&self, stage: &mut Stage, pairs: usize, sets: usize) -> Result<(), Error> {
        let (settings, blocks) = (self.study.settings(), self.model.config().blocks());
        if self.counts.chats.scored > 0 && pairs > 0 {
            let held_out = (1.0 - settings.split.share) * self.study.corpus().questions().len() as f64;
            let sides = 2 * (held_out as usize * pairs).min(self.pairs);
            let changes = 1 + settings.layers_of(blocks)?.len() * (1 + 2 * sets);
            self.pass(stage, Count::short(sides * (self.prompt() + changes / 2)), blocks, sides);
            stage.operations += self.head(sides * changes);
        }
        Ok(())
    }

    /// About the tokens of one chat prompt.
    fn prompt(&self) -> usize {
        let (Counts { plain, chats, .. }, passages) = (self.counts, self.study.corpus().passages().len());
        (chats.tokens / chats.positions.max(1) + plain.positions / passages)
            .min(chats.longest.max(plain.longest))
    }

    /// `published` has the bytes of each dictionary that is not trained.
    pub(super) fn features(
        &self,
        settings: &DictionarySettings,
        published: &[u64],
    ) -> Result<Vec<Stage>, Error> {
        let (config, corpus, Counts { plain, chats, works }) =
            (self.model.config(), &self.study.settings().corpus, self.counts);
        let (layers, width, passages) =
            (layers_to_check(config, settings), config.width(), self.study.corpus().passages().len());
        let depth = layers.last().map_or(0, |last| last + 1);
        let training =
            settings.source.is_none().then(|| self.training(settings, layers.len(), depth)).transpose()?;
        let (weights, active) = match training.as_ref().map(|_| recipe(&settings.train)).transpose()? {
            Some(recipe) => (layers.len() * recipe.features * width, recipe.k),
            None => (published.iter().sum::<u64>() as usize / (2 * size_of::<f32>()), USUAL_L0),
        };

        let mut stage =
            Stage { name: "features", traffic: published.iter().sum::<u64>() as f64, ..Stage::default() };
        let reference = plain.positions.max(passages).min(settings.reference_tokens.unwrap_or(usize::MAX));
        let references = settings.references.len().max(1);
        let files = settings.references.iter().filter(|own| matches!(own, Reference::File(_))).count();
        self.sample(&mut stage, (references - files) * reference);
        // A rewording is read on the held-out half.
        let halves = 2 + usize::from(corpus.restyled.is_some()) + usize::from(corpus.reversed.is_some());
        let read = Count::short((plain.tokens + chats.tokens) * (halves - 2) / 2 + references * reference)
            + *chats
            + if works.tokens > plain.tokens { *works } else { *plain };
        let documents = passages * self.study.settings().readings.len() + self.study.corpus().works().len();
        self.pass(&mut stage, read, depth, self.steps() * documents / passages);
        let rows = plain.positions * halves / 2 + chats.positions + works.positions + references * reference;
        stage.operations += 2.0 * rows as f64 * weights as f64;
        stage.disk = (layers.len()
            * (rows * (1 + active) * BYTES_PER_ENTRY
                + (documents + references * reference / 40) * width * 12)) as u64;

        self.patch(&mut stage, settings.swapped_pairs, BLOCKS_SEARCHED)?;
        Ok(training.into_iter().chain([stage]).collect())
    }

    fn training(&self, settings: &DictionarySettings, layers: usize, depth: usize) -> Result<Stage, Error> {
        let (recipe, train, width) = (recipe(&settings.train)?, &settings.train, self.model.config().width());
        let mut stage = Stage { name: "training dictionaries", ..Stage::default() };
        if train.text.is_empty() && !train.unsampled {
            self.sample(&mut stage, (train.tokens as f64 * (1.0 - train.chat_share)) as usize);
        }
        self.pass(&mut stage, Count::short(train.tokens), depth, train.tokens / Training::ROWS_PER_SHARD);
        let dictionaries = layers + train.other_seeds * layers.min(BLOCKS_SEARCHED);
        let visits = train.tokens
            * recipe.epochs.unwrap_or(Recipe::USUAL_EPOCHS)
            * dictionaries
            * recipe.consensus.unwrap_or(1);
        // The encoder's product is half of a step.
        stage.operations += 4.0 * visits as f64 * (recipe.features * width) as f64;
        stage.traffic += (visits * 2 * width * size_of::<f32>()) as f64;
        stage.disk =
            ((layers * train.tokens + (dictionaries + 3) * recipe.features) * 2 * width * size_of::<f32>())
                as u64;
        stage.made = (dictionaries * recipe.features * 2 * width * size_of::<f32>()) as u64;
        Ok(stage)
    }

    /// With the memory that a fit needs, if the lens is fitted.
    pub(super) fn lens(&self, settings: &LensSettings) -> Result<(Stage, Option<[usize; 3]>), Error> {
        let (config, Counts { plain, chats, .. }) = (self.model.config(), self.counts);
        let (mut stage, square) =
            (Stage { name: "the lens", ..Stage::default() }, config.width() * config.width());
        let (mut layers, mut jacobian) =
            (config.blocks().saturating_sub(settings.from_layer.unwrap_or(0)).max(1), None);
        if settings.source.is_none() {
            let fit = fit_for(self.model, settings)?;
            let ((fitted, target), positions) = (fit.blocks_in(self.model)?, fit.max_tokens - fit.skip - 1);
            let most =
                if fit.tolerance > 0.0 { fit.max_prompts.min(PROMPTS_TO_SMOOTH) } else { fit.max_prompts };
            let prompts = pieces(self.model, &self.study.lens_texts(), &fit)?.len().min(most);
            self.pass(&mut stage, Count::short(prompts * fit.max_tokens), target + 1, prompts);
            // As many cotangents as the model is wide, each at about half a token's cost.
            stage.operations += (prompts * positions * (target - fitted[0])) as f64
                * (config.width() * config.weights_per_block()) as f64;
            stage.disk = (2 * fitted.len() * square * size_of::<f32>()) as u64;
            stage.made = (fitted.len() * square * size_of::<f32>()) as u64;
            (layers, jacobian) = (fitted.len() + 1, Some([fit.max_tokens, positions, target - fitted[0]]));
        }
        let readings = settings.readings.as_ref().unwrap_or(&self.study.settings().readings);
        let mut rows = chats.positions;
        if readings.contains(&Reading::Plain) {
            let together = LensSettings::passages_per_step(Reading::Plain, layers * config.vocabulary());
            let steps = self
                .study
                .corpus()
                .passages()
                .len()
                .div_ceil(together)
                .min(self.study.corpus().questions().len());
            self.pass(&mut stage, *plain, config.blocks(), steps);
            rows += plain.positions;
        }
        stage.operations += self.head(rows * layers) + 2.0 * (rows * layers) as f64 * square as f64;
        stage.traffic +=
            (rows + 4 * self.pairs * readings.len()) as f64 * (layers * config.vocabulary()) as f64;
        Ok((stage, jacobian))
    }

    /// `calls` is how often the model is started, which is how often streamed weights are read.
    fn pass(&self, stage: &mut Stage, count: Count, blocks: usize, calls: usize) {
        let config = self.model.config();
        let each = 2.0 * count.tokens as f64 * config.weights_per_block() as f64
            + 4.0 * count.keys as f64 * config.width() as f64;
        stage.tokens += count.tokens;
        stage.operations += each * blocks as f64;
        if self.streams {
            let all = config.blocks() * config.weights_per_block() + config.vocabulary() * config.width();
            let of_block = self.weights as f64 * config.weights_per_block() as f64 / all as f64;
            stage.traffic += of_block * (calls.max(1) * blocks) as f64;
        }
    }

    /// A batch of texts advances by a token in each call, and so few rows run at about half the usual rate.
    fn sample(&self, stage: &mut Stage, tokens: usize) {
        let before = stage.operations;
        self.pass(stage, Count::short(tokens), self.model.config().blocks(), tokens / SAMPLED_AT_ONCE);
        stage.operations += stage.operations - before + 2.0 * self.head(tokens);
    }

    fn head(&self, rows: usize) -> f64 {
        2.0 * rows as f64 * (self.model.config().vocabulary() * self.model.config().width()) as f64
    }
}
