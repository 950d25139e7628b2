//! A study's text, in the tokens that the model will compute.

use std::ops::Add;

use dissensus_model::{Error, Model};
use dissensus_study::{Input, Reading, StateSource, Study};

use crate::ModelSource;

/// Works are tokenised this many at a time, to bound the memory.
const WORKS_AT_ONCE: usize = 32;

/// What some prompts take.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Count {
    /// The tokens that are computed, with a shared prefix once.
    pub tokens: usize,
    /// The earlier tokens that those attend to, in all.
    pub keys: usize,
    /// The positions whose states are read.
    pub positions: usize,
    /// The positions whose logits are read.
    pub scored: usize,
    pub longest: usize,
}

pub(super) struct Counts {
    pub plain: Count,
    pub chats: Count,
    /// The whole works, if a later stage reads them, and else nothing.
    pub works: Count,
}

impl Counts {
    pub(super) fn of(study: &Study, model: &Model) -> Result<Self, Error> {
        let (source, settings, corpus) = (ModelSource::new(model)?, study.settings(), study.corpus());
        let read = |is_plain: bool| {
            study.reading_steps(source.passages_per_step()).iter().try_fold(Count::default(), |sum, step| {
                let readings =
                    settings.readings.iter().filter(|&&reading| (reading == Reading::Plain) == is_plain);
                let inputs = readings.flat_map(|&reading| {
                    step.iter().map(move |&at| study.prompts().input(reading, &corpus.passages()[at]))
                });
                Ok::<_, Error>(sum + source.count(&inputs.collect::<Vec<_>>())?)
            })
        };
        let reads_works = settings.dictionary.as_ref().is_some_and(|dictionary| dictionary.states.is_none())
            && !settings.passages_alone
            && settings.readings.contains(&Reading::Plain);
        let works = corpus.works().chunks(WORKS_AT_ONCE).filter(|_| reads_works).try_fold(
            Count::default(),
            |sum, works| {
                let inputs: Vec<_> =
                    works.iter().map(|work| Input::Plain { context: "", text: &work.text }).collect();
                Ok::<_, Error>(sum + source.count(&inputs)?)
            },
        )?;
        Ok(Self { plain: read(true)?, chats: read(false)?, works })
    }
}

impl Count {
    /// Short prompts, whose attention costs next to nothing.
    pub(super) fn short(tokens: usize) -> Self {
        Self { tokens, positions: tokens, ..Self::default() }
    }
}

impl Add for Count {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            tokens: self.tokens + other.tokens,
            keys: self.keys + other.keys,
            positions: self.positions + other.positions,
            scored: self.scored + other.scored,
            longest: self.longest.max(other.longest),
        }
    }
}
