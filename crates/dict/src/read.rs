//! Dictionaries applied to a model's activations.

use std::collections::{BTreeSet, HashMap};

use dissensus_model::{Captured, Model, Pool, Probe, Site, Tokenizer};
use dissensus_stats::{Fit, SparseRows};
use dissensus_tensor::to_vec;
use ndarray::{Array1, Array2, Axis, s};
use serde::Serialize;
use tch::Tensor;

use crate::{Error, SparseCoder};

/// Rows wait until there are this many for all dictionaries together, since each product streams a whole encoder.
const ROWS_WAITING: usize = 8_192;

/// A prompt, and the positions in it that a dictionary should see.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Example {
    /// The prompt's tokens.
    pub ids: Vec<u32>,
    /// The positions.
    pub positions: Vec<usize>,
}

/// One dictionary on one example.
#[derive(Debug, Clone, PartialEq)]
pub struct Reading {
    /// The example's index.
    pub example: usize,
    /// The dictionary's index.
    pub dictionary: usize,
    /// The active features at each position.
    pub features: SparseRows,
    /// How well those positions were reconstructed, with the mean of their targets.
    pub fit: Fit,
    /// The mean of their reconstructions.
    pub reconstruction: Vec<f32>,
}

/// Readings of one dictionary, added up.
#[derive(Debug, Clone, PartialEq)]
pub struct Tally {
    /// The fit of them all.
    pub fit: Fit,
    /// For each feature, the tokens on which it fired.
    pub firings: Vec<usize>,
}

impl Example {
    /// Each prompt with the positions whose states dictionaries are made for: not the first, no special
    /// token, and none in the chat template's fixed opening.
    pub fn all(prompts: impl IntoIterator<Item = Vec<u32>>, tokenizer: Option<&Tokenizer>) -> Vec<Self> {
        let example = |ids: Vec<u32>| {
            let first = tokenizer.map_or(0, |tokenizer| tokenizer.chat_opening_in(&ids)).max(1);
            let is_ordinary =
                |position: &usize| !tokenizer.is_some_and(|tokenizer| tokenizer.is_special(ids[*position]));
            Self { positions: (first..ids.len()).filter(is_ordinary).collect(), ids }
        };
        prompts.into_iter().map(example).collect()
    }

    /// Asks for its positions at these sites.
    pub fn probe<'a>(&'a self, sites: &'a [Site]) -> Probe<'a> {
        Probe { ids: &self.ids, sites, pool: Pool::Each(self.positions.clone()) }
    }
}

impl Tally {
    /// An empty tally for a dictionary of this many features.
    pub fn new(features: usize) -> Self {
        Self { fit: Fit::default(), firings: vec![0; features] }
    }

    /// Adds a reading.
    pub fn add(&mut self, reading: &Reading) {
        self.fit.merge(&reading.fit);
        reading.features.entries().iter().for_each(|(feature, _)| self.firings[*feature as usize] += 1);
    }

    /// The share of features that never fired.
    pub fn dead_share(&self) -> f64 {
        self.firings.iter().filter(|&&count| count == 0).count() as f64 / self.firings.len() as f64
    }
}

/// Rows of one dictionary that are yet to be encoded.
#[derive(Default)]
pub(crate) struct Waiting {
    /// Inputs whose targets lie deeper in the pass.
    early: HashMap<usize, Vec<f32>>,
    /// Each example with its number of rows.
    examples: Vec<(usize, usize)>,
    inputs: Vec<f32>,
    targets: Vec<f32>,
}

/// Runs the model once over the examples, applies each dictionary at its own sites, and hands each
/// reading to `sink`, in no set order. A dictionary made for another model is refused.
pub fn read<E: From<Error> + From<dissensus_model::Error>>(
    model: &Model,
    dictionaries: &[&dyn SparseCoder],
    examples: &[Example],
    mut sink: impl FnMut(Reading) -> Result<(), E>,
) -> Result<(), E> {
    let sites: Vec<_> =
        dictionaries.iter().map(|dictionary| dictionary.card().sites_in(model)).collect::<Result<_, _>>()?;
    let all: Vec<Site> = sites
        .iter()
        .flat_map(|sites| [sites.input, sites.output])
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect();
    let probes: Vec<Probe<'_>> = examples.iter().map(|example| example.probe(&all)).collect();
    let mut waiting: Vec<Waiting> = dictionaries.iter().map(|_| Waiting::default()).collect();
    let mut flush = |index: usize, waiting: &mut Waiting| {
        waiting.encode(index, dictionaries[index])?.into_iter().try_for_each(&mut sink)
    };

    model.capture(&probes, |Captured { probe, site, values }| {
        for (index, (sites, waiting)) in sites.iter().zip(&mut waiting).enumerate() {
            if site == sites.input {
                waiting.early.insert(probe, values.to_vec());
            }
            if site == sites.output {
                waiting.inputs.extend(waiting.early.remove(&probe).unwrap_or_default());
                waiting.targets.extend(values);
                waiting.examples.push((probe, examples[probe].positions.len()));
                if waiting.targets.len() * dictionaries.len().max(4)
                    >= ROWS_WAITING * dictionaries[index].card().widths[1]
                {
                    flush(index, waiting)?;
                }
            }
        }
        Ok::<_, E>(())
    })?;
    waiting.iter_mut().enumerate().try_for_each(|(index, waiting)| flush(index, waiting))
}

impl Waiting {
    /// Rows that count as one example.
    pub(crate) fn of_one(rows: usize, inputs: Vec<f32>, targets: Vec<f32>) -> Self {
        Self { early: HashMap::new(), examples: vec![(0, rows)], inputs, targets }
    }

    pub(crate) fn encode(
        &mut self,
        index: usize,
        dictionary: &dyn SparseCoder,
    ) -> Result<Vec<Reading>, Error> {
        let (rows, [inputs, outputs]) =
            (self.examples.iter().map(|(_, rows)| rows).sum(), dictionary.card().widths);
        if rows == 0 {
            return Ok(Vec::new());
        }
        let table = |values: Vec<f32>| -> Result<Array2<f32>, Error> {
            let misfit =
                Error::InputShape { found: vec![rows as i64, (values.len() / rows) as i64], width: outputs };
            Array1::from(values).into_shape_with_order((rows, outputs)).map_err(|_| misfit)
        };
        let x = Tensor::f_from_slice(&std::mem::take(&mut self.inputs))?.f_view([-1, inputs as i64])?;
        let features = dictionary.encode(&x)?;
        let (targets, outputs) =
            (table(std::mem::take(&mut self.targets))?, table(to_vec(&dictionary.decode(&features, &x)?)?)?);
        let skips = dictionary.skip(&x)?.map(|skip| table(to_vec(&skip)?)).transpose()?;

        let (all, mut start, count) = (features.to_rows()?, 0, dictionary.card().features);
        if all.rows() != rows || all.entries().iter().any(|&(feature, _)| feature as usize >= count) {
            return Err(Error::StrayFeatures { rows, features: count });
        }
        let reading = |(example, count)| {
            let (rows, part) = (start..start + count, s![start..start + count, ..]);
            start += count;
            let features: SparseRows = rows.map(|row| all.row(row).iter().copied()).collect();
            let (target, output) = (targets.slice(part), outputs.slice(part));
            let skip = skips.as_ref().map(|skips| {
                Box::new(Fit::of(
                    (&target - &skips.slice(part)).view(),
                    (&output - &skips.slice(part)).view(),
                    0,
                ))
            });
            let fit = Fit { skip, ..Fit::of(target, output, features.entries().len()) };
            Reading {
                example,
                dictionary: index,
                features,
                fit,
                reconstruction: output.mean_axis(Axis(0)).unwrap_or_default().to_vec(),
            }
        };
        Ok(self.examples.drain(..).map(reading).collect())
    }
}
