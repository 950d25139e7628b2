//! The stages after the dense gate: the dictionary check, carry-over, stance features, their trials
//! and their swap.

mod check;
mod contrast;
mod held_out;
mod holds;
mod pages;
mod reader;
mod readout;
mod results;
mod search;
mod seeds;
mod settings;
mod sorting;
mod source;
mod swap;
mod table;
mod training_text;

use std::cell::RefCell;

use dissensus_stats::Verdict;
use dissensus_store::Cache;
pub use pages::{FeaturePage, Highlight};
pub use results::*;
pub use seeds::{Recurrence, SeedConsistency};
pub use settings::{DictionarySettings, Reference, TrainSettings};
pub use sorting::{ReaderAgreement, SortedFeatures};
pub use source::{DictionaryCard, FeatureReadout, FeatureSource, Swap, SwappedAnswers};
pub use swap::{Shifts, SwapResult};

use self::reader::{Place, Reader};
use crate::source::failed;
use crate::{Error, Findings, MADE_DICTIONARIES, Reading, Study};

impl Study {
    /// Takes this study's `findings` from the dense gate on through the dictionaries, with the
    /// `dictionary` settings or their defaults. `progress` is told what is being done, how much of it, and of how much.
    pub fn find_features(
        &self,
        findings: &mut Findings,
        source: &dyn FeatureSource,
        cache: &Cache,
        progress: impl FnMut(&str, usize, usize),
    ) -> Result<(), Error> {
        let settings = self.settings.dictionary.clone().unwrap_or_default();
        let dictionaries = source.dictionaries().map_err(failed("the dictionaries"))?;
        let (model, gate) = (findings.results.provenance.model.clone(), &findings.results.dense.readings);
        // The study's own text is measured even where the plain reading is not asked for.
        let chats = gate.iter().filter(|result| result.peak.is_some() && result.reading != Reading::Plain);
        let readings = [Reading::Plain].into_iter().chain(chats.map(|result| result.reading)).collect();
        let plain = findings.results.dense.reading(Reading::Plain).filter(|plain| plain.peak.is_some());
        let whole_works = !self.settings.passages_alone
            && plain.is_some_and(|plain| plain.verdict == Verdict::Passed || settings.exploratory);
        let reader = Reader {
            study: self,
            source,
            model: &model,
            dictionaries: &dictionaries,
            cache,
            readings,
            whole_works,
            progress: &RefCell::new(progress),
        };

        let yes = self.contrasted_stance().map(String::from);
        let mut results =
            FeatureResults { dictionaries: dictionaries.clone(), yes, ..FeatureResults::default() };
        reader.check(&settings, &mut results)?;
        results.readings =
            gate.iter().map(|result| check::admit(result, &results.check, settings.exploratory)).collect();

        let places: Vec<Place> =
            results.readings.iter().flat_map(|r| r.layers.iter().map(|&layer| (r.reading, layer))).collect();
        findings.features = FeatureFindings::default();
        if !places.is_empty() {
            let tables = reader.tables(&places)?;
            let pairs = self.controlled_pairs(findings);
            results.carry_over = table::carry_over(self, &self.design(&pairs)?, &tables)?;
            findings.features = self.search(&reader, &pairs, &tables, &settings, &mut results)?;
            reader.add_recurrence(&mut results)?;
            let (judge, followed) = (&self.halves(&pairs)?[1], results.followed().collect::<Vec<_>>());
            results.swaps = reader.swaps(judge, &followed, settings.swapped_pairs)?;
            // Results equal what is read back from their file, which has no peers.
            results.candidates.iter_mut().for_each(|result| result.candidate.peers.clear());
        }
        results.sorting = sorting::apply(&self.sorting, &mut results);
        findings.results.provenance.settings.dictionary.get_or_insert(settings);
        findings.results.features = Some(results);
        findings.keep(MADE_DICTIONARIES, source.made());
        findings.results.history = self.history(findings);
        Ok(())
    }
}
