//! The long stage: reading every passage, in cached steps that a killed run picks up again.

use dissensus_store::Cache;
use ndarray::{Array2, Array3, Axis};

use crate::steps::{self, PASSAGES_PER_STEP, expect};
use crate::{Error, Input, ModelCard, Progress, Reading, Readout, SourceError, StateSource, Study};

/// One kind of input, read for every passage.
pub(crate) struct States {
    /// `[layers, passages, width]`
    pub values: Array3<f32>,
    /// `[passages, answers]`
    pub answers: Array2<f32>,
}

pub(crate) struct Reader<'a> {
    pub study: &'a Study,
    pub source: &'a dyn StateSource,
    pub card: &'a ModelCard,
    pub layers: &'a [usize],
    pub cache: &'a Cache,
}

impl Reader<'_> {
    /// The mean embeddings, and then the states of each reading.
    pub(crate) fn read(
        &self,
        readings: &[Reading],
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Vec<States>, Error> {
        let passages = self.study.corpus.passages();
        let order = self.study.reading_order();

        let inputs_of = |passage: usize| {
            let read =
                readings.iter().map(move |&reading| self.study.prompts.input(reading, &passages[passage]));
            [Input::Embedding { text: &passages[passage].text }].into_iter().chain(read)
        };
        let empty = |input: Input<'_>| {
            let (layers, answers) = input.readout_shape(self.layers.len());
            let values = Array3::zeros((layers, passages.len(), self.card.width));
            States { values, answers: Array2::zeros((passages.len(), answers)) }
        };
        let mut kinds: Vec<States> =
            order.first().into_iter().flat_map(|&first| inputs_of(first)).map(empty).collect();

        let mut done = Progress { passages: passages.len(), read: 0, from_cache: 0 };
        progress(done);
        for step in order.chunks(PASSAGES_PER_STEP) {
            let inputs: Vec<Input<'_>> = step.iter().flat_map(|&passage| inputs_of(passage)).collect();
            let (readouts, cached) = self.read_step(step, &inputs)?;
            for (&passage, readouts) in step.iter().zip(readouts.chunks(kinds.len())) {
                for (kind, readout) in kinds.iter_mut().zip(readouts) {
                    kind.values.index_axis_mut(Axis(1), passage).assign(&readout.states);
                    kind.answers.row_mut(passage).assign(&ndarray::aview1(&readout.answers));
                }
            }
            done.read += step.len();
            done.from_cache += if cached { step.len() } else { 0 };
            progress(done);
        }
        Ok(kinds)
    }

    fn read_step(&self, step: &[usize], inputs: &[Input<'_>]) -> Result<(Vec<Readout>, bool), Error> {
        let key = steps::key("readings", self.card, &(self.layers, inputs))?;
        if let Some(readouts) =
            steps::recall::<Vec<Stored>>(self.cache, &key).and_then(|stored| self.revive(stored))
        {
            return Ok((readouts, true));
        }
        let failed =
            |error| self.study.blame(error, |input| step.get(input * step.len() / inputs.len()).copied());
        let readouts = self.source.read(inputs, self.layers).map_err(failed)?;
        expect("readouts", readouts.len(), inputs.len())?;
        let mut stored: Vec<Stored> = Vec::new();
        for (index, (input, Readout { states, answers })) in inputs.iter().zip(&readouts).enumerate() {
            let (layers, scores) = input.readout_shape(self.layers.len());
            expect("layers", states.nrows(), layers)?;
            expect("values in a state", states.ncols(), self.card.width)?;
            expect("answers", answers.len(), scores)?;
            if !states.iter().chain(answers).all(|value| value.is_finite()) {
                return Err(failed(SourceError {
                    input: Some(index),
                    cause: "its states are not finite".into(),
                }));
            }
            stored.push((states.iter().copied().collect(), answers.clone()));
        }
        steps::keep(self.cache, &key, &stored)?;
        Ok((readouts, false))
    }

    fn revive(&self, stored: Vec<Stored>) -> Option<Vec<Readout>> {
        let readout = |(states, answers): Stored| {
            let shape = (states.len().checked_div(self.card.width)?, self.card.width);
            Some(Readout { states: Array2::from_shape_vec(shape, states).ok()?, answers })
        };
        stored.into_iter().map(readout).collect()
    }
}

/// A readout's states and answers.
type Stored = (Vec<f32>, Vec<f32>);
