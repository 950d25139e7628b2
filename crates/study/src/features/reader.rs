//! Reads features in cached steps. The cache holds each token's, sparsely.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use dissensus_corpus::Passage;
use dissensus_stats::{SparseColumns, SparseRows};
use dissensus_store::{Cache, Observer};

use crate::readings::Place;
use crate::readings::steps::{self, PASSAGES_PER_STEP, expect};
use crate::{
    DictionaryCard, Error, FeatureReadout, FeatureSource, Input, ModelCard, Reading, SourceError, Study,
};

pub(super) struct Reader<'a> {
    pub study: &'a Study,
    pub source: &'a dyn FeatureSource,
    pub model: &'a ModelCard,
    pub dictionaries: &'a [DictionaryCard],
    pub cache: &'a Cache,
    /// Those in which each passage is read.
    pub readings: Vec<Reading>,
    /// Whether the plain reading goes on to every line of the works.
    pub whole_works: bool,
    pub progress: &'a RefCell<dyn Observer + 'a>,
}

/// An index into the corpus's passages or works.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Document {
    Passage(usize),
    Work(usize),
}

impl Document {
    pub(super) fn passage(self) -> Option<usize> {
        if let Self::Passage(at) = self { Some(at) } else { None }
    }
}

impl Reader<'_> {
    pub(super) fn card(&self, layer: usize) -> Option<&DictionaryCard> {
        self.dictionaries.iter().find(|card| card.layer == layer)
    }

    fn passages_per_step(&self) -> usize {
        self.source.states().map_or(PASSAGES_PER_STEP, |states| states.passages_per_step().max(1))
    }

    /// For each of `layers`, a readout for each input. `passage_of` names the passage behind an input.
    pub(super) fn step(
        &self,
        inputs: &[Input<'_>],
        layers: &[usize],
        every_token: bool,
        passage_of: impl Fn(usize) -> Option<usize>,
    ) -> Result<Vec<Vec<FeatureReadout>>, Error> {
        let key = |layer: &usize| {
            let card = self.card(*layer);
            steps::key("features", self.model, &(card.map(|card| &card.fingerprint), every_token, inputs))
        };
        let keys: Vec<_> = layers.iter().map(key).collect::<Result<_, _>>()?;
        if let Some(known) = keys.iter().map(|key| self.cache.recall(key)).collect() {
            return Ok(known);
        }
        // All the layers again, so that a step cut short between two of them ends in the same bits.
        let blame = |error| self.study.blame(error, &passage_of);
        let by_layer = self.source.read(inputs, layers, every_token).map_err(blame)?;
        expect("layers of features", by_layer.len(), layers.len())?;
        for (key, readouts) in keys.iter().zip(&by_layer) {
            expect("readouts", readouts.len(), inputs.len())?;
            for (input, readout) in readouts.iter().enumerate() {
                expect("rows of features", readout.features.rows(), readout.spans.len())?;
                expect("values in a reconstruction", readout.reconstruction.len(), readout.fit.mean.len())?;
                if !readout.is_finite() {
                    let cause = "its features or their reconstruction are not finite".into();
                    return Err(blame(SourceError { input: Some(input), cause }));
                }
            }
            self.cache.keep(key, readouts)?;
        }
        Ok(by_layer)
    }

    /// What the model is given for one reading of a document.
    pub(super) fn input(&self, reading: Reading, document: Document) -> Input<'_> {
        match document {
            Document::Passage(at) => self.study.prompts.input(reading, &self.study.corpus.passages()[at]),
            Document::Work(at) => Input::Plain { context: "", text: &self.study.corpus.works()[at].text },
        }
    }

    /// Visits each reading of each passage at `layers`, and the works that they cite if those are read.
    /// With `uncited`, the other works too.
    pub(super) fn each_document(
        &self,
        layers: &[usize],
        uncited: bool,
        mut visit: impl FnMut(Place, Document, FeatureReadout),
    ) -> Result<(), Error> {
        let (passages, works) = (self.study.corpus.passages(), self.study.corpus.works());
        let mut unread: BTreeMap<&String, usize> =
            works.iter().enumerate().filter(|_| self.whole_works).map(|(at, work)| (&work.id, at)).collect();
        let mut steps: Vec<Vec<(Reading, Document)>> = Vec::new();
        for step in self.study.reading_steps(self.passages_per_step()) {
            let own = step
                .iter()
                .flat_map(|&at| self.readings.iter().map(move |&reading| (reading, Document::Passage(at))));
            // A work goes with its passages, which it begins like, so that it is computed once.
            let cited = step.iter().filter_map(|&at| unread.remove(passages[at].work.as_ref()?));
            steps.push(own.chain(cited.map(|at| (Reading::Plain, Document::Work(at)))).collect());
        }
        let others: Vec<_> =
            unread.into_values().filter(|_| uncited).map(|at| (Reading::Plain, Document::Work(at))).collect();
        steps.extend(others.chunks(self.passages_per_step()).map(<[_]>::to_vec));

        for (done, step) in steps.iter().enumerate().filter(|_| !layers.is_empty()) {
            self.progress.borrow_mut().report("Reading features", done, steps.len())?;
            let inputs: Vec<Input<'_>> =
                step.iter().map(|&(reading, document)| self.input(reading, document)).collect();
            let by_layer = self.step(&inputs, layers, false, |input| step.get(input)?.1.passage())?;
            for (&layer, readouts) in layers.iter().zip(by_layer) {
                step.iter()
                    .zip(readouts)
                    .for_each(|(&(reading, document), readout)| visit((reading, layer), document, readout));
            }
        }
        Ok(())
    }

    /// For each place, the mean features of `passages`, which stand with their rows in the corpus. The other rows are empty.
    pub(super) fn pooled(
        &self,
        passages: &[(usize, Passage)],
        places: &[Place],
    ) -> Result<Vec<SparseColumns>, Error> {
        let mut rows = vec![vec![Vec::new(); self.study.corpus.passages().len()]; places.len()];
        let (readings, layers) = spread(places);
        for (done, step) in passages.chunks(self.passages_per_step()).enumerate() {
            self.progress.borrow_mut().report(
                "Reading the rewordings",
                done * self.passages_per_step(),
                passages.len(),
            )?;
            let cases: Vec<_> = step
                .iter()
                .flat_map(|passage| readings.iter().map(move |&reading| (reading, passage)))
                .collect();
            let inputs: Vec<_> = cases
                .iter()
                .map(|(reading, (_, passage))| self.study.prompts.input(*reading, passage))
                .collect();
            let by_layer = self.step(&inputs, &layers, false, |input| Some(cases.get(input)?.1.0))?;
            for (&layer, readouts) in layers.iter().zip(by_layer) {
                for (&(reading, &(row, _)), readout) in cases.iter().zip(readouts) {
                    if let Some(at) = places.iter().position(|&wanted| wanted == (reading, layer)) {
                        rows[at][row] = readout.features.mean(0..readout.features.rows());
                    }
                }
            }
        }
        Ok(rows.into_iter().map(|rows| rows.into_iter().collect::<SparseRows>().to_columns()).collect())
    }
}

/// The readings and the layers that occur among some places.
pub(super) fn spread(places: &[Place]) -> (Vec<Reading>, Vec<usize>) {
    let (readings, layers): (BTreeSet<_>, BTreeSet<_>) = places.iter().copied().unzip();
    (readings.into_iter().collect(), layers.into_iter().collect())
}
