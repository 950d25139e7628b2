//! Reads features in cached steps. The cache holds each token's, sparsely.

use dissensus_corpus::Passage;
use dissensus_stats::{SparseColumns, SparseRows};
use dissensus_store::Cache;

use crate::steps::{self, PASSAGES_PER_STEP, expect};
use crate::{DictionaryCard, Error, FeatureReadout, FeatureSource, Input, ModelCard, Reading, Study};

pub(super) struct Reader<'a> {
    pub study: &'a Study,
    pub source: &'a dyn FeatureSource,
    pub model: &'a ModelCard,
    pub dictionaries: &'a [DictionaryCard],
    pub cache: &'a Cache,
}

/// A reading and a block.
pub(super) type Place = (Reading, usize);

impl Reader<'_> {
    /// For each of `layers`, a readout for each input. `passage_of` names the passage behind an input.
    pub(super) fn step(
        &self,
        inputs: &[Input<'_>],
        layers: &[usize],
        every_token: bool,
        passage_of: impl Fn(usize) -> Option<usize>,
    ) -> Result<Vec<Vec<FeatureReadout>>, Error> {
        let key = |layer: &usize| {
            let card = self.dictionaries.iter().find(|card| card.layer == *layer);
            steps::key("features", self.model, &(card.map(|card| &card.fingerprint), every_token, inputs))
        };
        let keys: Vec<_> = layers.iter().map(key).collect::<Result<_, _>>()?;
        if let Some(known) = keys.iter().map(|key| steps::recall(self.cache, key)).collect() {
            return Ok(known);
        }
        // All the layers again, so that a step cut short between two of them ends in the same bits.
        let by_layer = self
            .source
            .read(inputs, layers, every_token)
            .map_err(|error| self.study.blame(error, passage_of))?;
        expect("layers of features", by_layer.len(), layers.len())?;
        for (key, readouts) in keys.iter().zip(&by_layer) {
            expect("readouts", readouts.len(), inputs.len())?;
            for readout in readouts {
                expect("rows of features", readout.features.rows(), readout.spans.len())?;
                expect("values in a reconstruction", readout.reconstruction.len(), readout.fit.mean.len())?;
            }
            steps::keep(self.cache, key, readouts)?;
        }
        Ok(by_layer)
    }

    /// Visits each reading and layer of each of `passages`, which stand with their indices in the corpus.
    pub(super) fn each(
        &self,
        passages: &[(usize, Passage)],
        readings: &[Reading],
        layers: &[usize],
        mut visit: impl FnMut(Place, usize, FeatureReadout),
    ) -> Result<(), Error> {
        for step in passages.chunks(PASSAGES_PER_STEP) {
            let cases: Vec<_> = step
                .iter()
                .flat_map(|(index, passage)| readings.iter().map(move |&reading| (*index, passage, reading)))
                .collect();
            let inputs: Vec<Input<'_>> = cases
                .iter()
                .map(|&(_, passage, reading)| self.study.prompts.input(reading, passage))
                .collect();
            let by_layer = self.step(&inputs, layers, false, |input| cases.get(input).map(|case| case.0))?;
            for (&layer, readouts) in layers.iter().zip(by_layer) {
                cases
                    .iter()
                    .zip(readouts)
                    .for_each(|(&(passage, _, reading), readout)| visit((reading, layer), passage, readout));
            }
        }
        Ok(())
    }

    /// For each place, the mean features of `passages`, in their rows of the corpus. The other rows are empty.
    pub(super) fn pooled(
        &self,
        passages: &[(usize, Passage)],
        places: &[Place],
    ) -> Result<Vec<SparseColumns>, Error> {
        let mut rows = vec![vec![Vec::new(); self.study.corpus.passages().len()]; places.len()];
        let (readings, layers) = spread(places);
        self.each(passages, &readings, &layers, |place, passage, readout| {
            if let Some(at) = places.iter().position(|&wanted| wanted == place) {
                rows[at][passage] = readout.features.mean(0..readout.features.rows());
            }
        })?;
        Ok(rows.into_iter().map(|rows| rows.into_iter().collect::<SparseRows>().to_columns()).collect())
    }
}

/// The readings and the layers that occur among some places.
pub(super) fn spread(places: &[Place]) -> (Vec<Reading>, Vec<usize>) {
    let (readings, layers): (std::collections::BTreeSet<_>, std::collections::BTreeSet<_>) =
        places.iter().copied().unzip();
    (readings.into_iter().collect(), layers.into_iter().collect())
}
