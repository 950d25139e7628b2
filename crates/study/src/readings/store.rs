//! States from a source, checked, and kept in the cache by input and block. Only what is lacking there is computed.

use std::collections::HashSet;

use dissensus_store::{Activations, Cache, Observer, PromptId, Record, check_space};
use ndarray::{Array2, Array3, aview1, s};

use super::steps::{self, PASSAGES_PER_STEP, expect};
use crate::{Error, Input, ModelCard, Readout, SourceError, StateSource};

const ANSWERS: &str = "answers";

/// One kind of input, read for every passage.
pub(crate) struct States {
    /// `[layers, passages, width]`
    pub values: Array3<f32>,
    /// `[passages, answers]`
    pub answers: Array2<f32>,
}

pub(crate) struct Request<'a> {
    pub source: &'a dyn StateSource,
    pub card: &'a ModelCard,
    pub layers: &'a [usize],
    /// For each passage, one input of each kind.
    pub inputs: Vec<Vec<Input<'a>>>,
    /// The passages in the order in which to read them.
    pub order: Vec<usize>,
    /// Says which passage a number is.
    pub name: Box<dyn Fn(usize) -> String + 'a>,
}

/// An input that is to be computed.
#[derive(Clone)]
pub(super) struct Job<'a> {
    passage: usize,
    input: &'a Input<'a>,
    pub id: PromptId,
}

impl Request<'_> {
    /// The states of each kind of input, and the number of passages that needed no computing.
    pub(crate) fn read(
        &self,
        cache: &Cache,
        what: &str,
        progress: &mut dyn Observer,
    ) -> Result<(Vec<States>, usize), Error> {
        let (mut store, ids, mut computed) = (self.open(cache)?, self.ids()?, 0);
        // Damage shows only on reading, and what it spoiled is then computed in a second round.
        for _ in 0..2 {
            let steps = self.steps(&ids, |job| !self.lacking(&store, job).is_empty());
            computed += steps.iter().flatten().map(|job| job.passage).collect::<HashSet<_>>().len();
            self.compute(&mut store, &steps, what, progress)?;
            if let Some(states) = self.load(&mut store, &ids) {
                return Ok((states, self.inputs.len().saturating_sub(computed)));
            }
        }
        Err(Error::CacheUnreliable { folder: store.folder().to_owned() })
    }

    pub(super) fn open(&self, cache: &Cache) -> Result<Activations, Error> {
        Ok(cache.activations(&steps::scope(self.card))?)
    }

    pub(super) fn ids(&self) -> Result<Vec<Vec<PromptId>>, Error> {
        Ok(self.inputs.iter().map(|own| own.iter().map(PromptId::of).collect()).collect::<Result<_, _>>()?)
    }

    /// The wanted inputs, each once, in steps of whole passages. A run that was killed after some steps finds the rest
    /// of the very same steps, and so gives the same bits.
    pub(super) fn steps(
        &self,
        ids: &[Vec<PromptId>],
        is_wanted: impl Fn(&Job<'_>) -> bool,
    ) -> Vec<Vec<Job<'_>>> {
        let (mut seen, mut steps, mut passages) = (HashSet::new(), Vec::<Vec<Job<'_>>>::new(), 0_usize);
        for &passage in &self.order {
            let jobs =
                self.inputs[passage].iter().zip(&ids[passage]).map(|(input, &id)| Job { passage, input, id });
            let jobs: Vec<Job<'_>> = jobs.filter(|job| seen.insert(job.id) && is_wanted(job)).collect();
            passages += usize::from(!jobs.is_empty());
            steps.resize_with(passages.div_ceil(PASSAGES_PER_STEP), Vec::new);
            steps.last_mut().into_iter().zip([jobs]).for_each(|(step, jobs)| step.extend(jobs));
        }
        steps
    }

    /// The names under which an input's values are kept: one for each row of its states, and then that of any answers.
    fn sites(input: &Input<'_>, layers: &[usize]) -> Vec<String> {
        let rows = match input {
            Input::Embedding { .. } => vec!["embedding".into()],
            _ => layers.iter().map(|layer| format!("block {layer}")).collect(),
        };
        rows.into_iter().chain((input.readout_shape(0).1 > 0).then(|| ANSWERS.into())).collect()
    }

    pub(super) fn lacking(&self, store: &Activations, job: &Job<'_>) -> Vec<String> {
        Self::sites(job.input, self.layers).into_iter().filter(|site| !store.has(job.id, site)).collect()
    }

    pub(super) fn compute(
        &self,
        store: &mut Activations,
        steps: &[Vec<Job<'_>>],
        what: &str,
        progress: &mut dyn Observer,
    ) -> Result<(), Error> {
        let rows: usize = steps.iter().flatten().map(|job| self.lacking(store, job).len()).sum();
        check_space(
            "reading the passages",
            &[(store.folder(), (rows * self.card.width * size_of::<f32>()) as u64)],
        )?;
        let passages = |step: &Vec<Job<'_>>| step.chunk_by(|a, b| a.passage == b.passage).count();
        let (mut done, all) = (0, steps.iter().map(passages).sum());
        progress.report(what, done, all)?;
        // Joined only here, so that shards deal the same steps whatever their machines' memory.
        for joined in steps.chunks(self.source.passages_per_step().div_ceil(PASSAGES_PER_STEP).max(1)) {
            let records = self.compute_step(store, &joined.concat())?;
            store.write(records)?;
            done += joined.iter().map(passages).sum::<usize>();
            progress.report(what, done, all)?;
        }
        Ok(())
    }

    fn compute_step(&self, store: &Activations, step: &[Job<'_>]) -> Result<Vec<Record>, Error> {
        let blame = |error: SourceError| {
            let passage = error.input.and_then(|input| Some(step.get(input)?.passage));
            Error::Source {
                what: passage.map_or_else(|| "the passages".into(), &self.name),
                source: error.cause,
            }
        };
        let is_lacking = |&layer: &usize| {
            step.iter()
                .any(|job| Self::sites(job.input, &[layer]).iter().any(|site| !store.has(job.id, site)))
        };
        let layers: Vec<usize> = self.layers.iter().copied().filter(is_lacking).collect();
        let inputs: Vec<Input<'_>> = step.iter().map(|job| job.input.clone()).collect();
        let readouts = self.source.read(&inputs, &layers).map_err(blame)?;
        expect("readouts", readouts.len(), inputs.len())?;
        let mut records = Vec::new();
        for (index, (job, Readout { states, answers })) in step.iter().zip(readouts).enumerate() {
            let (rows, scores) = job.input.readout_shape(layers.len());
            expect("layers", states.nrows(), rows)?;
            expect("values in a state", states.ncols(), self.card.width)?;
            expect("answers", answers.len(), scores)?;
            if !states.iter().chain(&answers).all(|value| value.is_finite()) {
                return Err(blame(SourceError {
                    input: Some(index),
                    cause: "its states are not finite".into(),
                }));
            }
            let values = states.rows().into_iter().map(|row| row.to_vec()).chain([answers]);
            let new = Self::sites(job.input, &layers)
                .into_iter()
                .zip(values)
                .filter(|(site, _)| !store.has(job.id, site));
            records.extend(new.map(|(site, values)| Record { prompt: job.id, site, values }));
        }
        Ok(records)
    }

    /// `None` if anything is lacking or damaged.
    fn load(&self, store: &mut Activations, ids: &[Vec<PromptId>]) -> Option<Vec<States>> {
        let kinds = self.inputs.first().map_or(&[][..], Vec::as_slice);
        let empty = |input: &Input<'_>| {
            let (layers, answers) = input.readout_shape(self.layers.len());
            States {
                values: Array3::zeros((layers, ids.len(), self.card.width)),
                answers: Array2::zeros((ids.len(), answers)),
            }
        };
        let mut all: Vec<States> = kinds.iter().map(empty).collect();
        let sites: Vec<Vec<String>> = kinds.iter().map(|input| Self::sites(input, self.layers)).collect();
        let mut is_whole = true;
        // A pack holds every kind, so each of its sites is read once for all of them.
        for site in sites.iter().flatten().collect::<std::collections::BTreeSet<_>>() {
            let row_in =
                |(kind, own): (usize, &Vec<String>)| Some((kind, own.iter().position(|name| name == site)?));
            let rows: Vec<(usize, usize)> = sites.iter().enumerate().filter_map(row_in).collect();
            let wanted: Vec<PromptId> =
                ids.iter().flat_map(|own| rows.iter().map(|&(kind, _)| own[kind])).collect();
            let lacking = store.read(&wanted, site, &mut |index, values| {
                let (passage, (kind, row)) = (index / rows.len(), rows[index % rows.len()]);
                match site == ANSWERS {
                    true => all[kind].answers.row_mut(passage).assign(&aview1(values)),
                    false => all[kind].values.slice_mut(s![row, passage, ..]).assign(&aview1(values)),
                }
            });
            is_whole &= lacking.is_empty();
        }
        is_whole.then_some(all)
    }
}
