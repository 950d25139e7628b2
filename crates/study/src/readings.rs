//! The long stage: reading every passage, in cached steps that a killed run picks up again.

use dissensus_store::{Cache, Key};
use ndarray::{Array2, Array3, ArrayView2, Axis};

use crate::{Error, Input, ModelCard, Progress, Reading, Readout, StateSource, Study};

/// A step is the most that a kill can lose. Steps are fixed by the corpus alone, so a resumed run
/// forms the same batches and gives the same bits.
const PASSAGES_PER_STEP: usize = 32;
/// Raise it when the same inputs should give other states, or the entries' layout changes.
const STAGE_VERSION: u32 = 1;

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
        // Passages from one work go together, since each is read after the same beginning.
        let works = self.study.corpus.work_numbers();
        let mut order: Vec<usize> = (0..passages.len()).collect();
        order.sort_by_key(|&passage| works[passage]);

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
        let ModelCard { fingerprint, device, dtype, .. } = self.card;
        let key = Key::new("readings", &(STAGE_VERSION, fingerprint, device, dtype, self.layers, inputs))?;
        if let Some(readouts) = self.cache.get(&key).and_then(|bytes| self.decode(&bytes, inputs)) {
            return Ok((readouts, true));
        }
        let passage_of =
            |input: usize| step.get(input * step.len() / inputs.len()).map(|&at| self.study.name_passage(at));
        let failed = |input: Option<usize>, source| Error::Source {
            what: input.and_then(passage_of).unwrap_or_else(|| "the passages".into()),
            source,
        };
        let readouts =
            self.source.read(inputs, self.layers).map_err(|error| failed(error.input, error.cause))?;
        expect("readouts", readouts.len(), inputs.len())?;
        let mut values = Vec::new();
        for (index, (input, Readout { states, answers })) in inputs.iter().zip(&readouts).enumerate() {
            let (layers, scores) = input.readout_shape(self.layers.len());
            expect("layers", states.nrows(), layers)?;
            expect("values in a state", states.ncols(), self.card.width)?;
            expect("answers", answers.len(), scores)?;
            if !states.iter().chain(answers).all(|value| value.is_finite()) {
                return Err(failed(Some(index), "its states are not finite".into()));
            }
            values.extend(states.iter().chain(answers).copied());
        }
        self.cache.put(&key, bytemuck::cast_slice::<f32, u8>(&values))?;
        Ok((readouts, false))
    }

    fn decode(&self, bytes: &[u8], inputs: &[Input<'_>]) -> Option<Vec<Readout>> {
        let values: Vec<f32> = bytemuck::pod_collect_to_vec(bytes);
        let mut rest = &values[..];
        let next = |input: &Input<'_>| {
            let (layers, answers) = input.readout_shape(self.layers.len());
            let states = ArrayView2::from_shape(
                (layers, self.card.width),
                rest.split_off(..layers * self.card.width)?,
            );
            Some(Readout { states: states.ok()?.to_owned(), answers: rest.split_off(..answers)?.to_vec() })
        };
        inputs.iter().map(next).collect()
    }
}

fn expect(what: &'static str, found: usize, expected: usize) -> Result<(), Error> {
    if found == expected { Ok(()) } else { Err(Error::SourceShape { what, found, expected }) }
}
