//! Whether a feature comes back when its dictionary is trained again from another seed.

use serde::{Deserialize, Serialize};

use super::reader::Reader;
use crate::source::failed;
use crate::{Error, FeatureResults, steps};

/// A dictionary beside those that other seeds give.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SeedConsistency {
    /// Its block.
    pub layer: usize,
    /// The mean matched cosine between two seeds' directions.
    pub pw_mcc: f64,
    /// What random directions would score.
    pub chance: f64,
    /// From this cosine on, two directions count as one feature.
    pub same_feature: f32,
    /// For each other seed, each feature's cosine with its match there.
    #[serde(skip)]
    pub cosines: Vec<Vec<f32>>,
}

/// One feature in the other seeds' dictionaries.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Recurrence {
    /// Its cosine with its match in each.
    pub cosines: Vec<f32>,
    /// Whether every one of them has it.
    pub recurs: bool,
}

impl Reader<'_> {
    /// For the blocks that have frozen features.
    pub(super) fn add_recurrence(&self, results: &mut FeatureResults) -> Result<(), Error> {
        for card in self.dictionaries {
            let mut own =
                results.candidates.iter_mut().filter(|result| result.layer == card.layer).peekable();
            if own.peek().is_none() {
                continue;
            }
            let found = self.source.other_seeds(card.layer, &mut *self.progress.borrow_mut());
            let found = found.map_err(failed("the dictionaries of other seeds"))?;
            let Some(found) = found else { continue };
            found
                .cosines
                .iter()
                .try_for_each(|seed| steps::expect("matched features", seed.len(), card.features))?;
            for result in own {
                let cosines: Vec<f32> = found
                    .cosines
                    .iter()
                    .filter_map(|seed| seed.get(result.candidate.feature as usize).copied())
                    .collect();
                result.recurrence = Some(Recurrence {
                    recurs: cosines.iter().all(|&cosine| cosine >= found.same_feature),
                    cosines,
                });
            }
            results.consistency.push(SeedConsistency { cosines: Vec::new(), ..found });
        }
        Ok(())
    }
}
