//! Dictionaries applied to a model's activations.

use std::collections::HashMap;

use dissensus_model::{Example, Model, Rows};
use dissensus_stats::{Reconstruction, SparseRows};
use dissensus_tensor::to_vec;
use tch::{Kind, Tensor};

use crate::parts::Parts;
use crate::{Error, SparseCoder};

/// Rows wait until there are this many for all dictionaries together, on a CPU and on a GPU, since each product streams a
/// whole encoder.
const ROWS_WAITING: [usize; 2] = [8_192, 32_768];

/// One dictionary on one example.
#[derive(Debug, Clone, PartialEq)]
pub struct Encoded {
    /// The example's index.
    pub example: usize,
    /// The dictionary's index.
    pub dictionary: usize,
    /// The active features at each position.
    pub features: SparseRows,
    /// How well those positions were reconstructed, with the mean of their targets.
    pub fit: Reconstruction,
    /// The mean of their reconstructions.
    pub reconstruction: Vec<f32>,
}

/// What one dictionary made of many examples, added up.
#[derive(Debug, Clone, PartialEq)]
pub struct Tally {
    /// The fit of them all.
    pub fit: Reconstruction,
    /// For each feature, the tokens on which it fired.
    pub firings: Vec<usize>,
}

impl Tally {
    /// An empty tally for a dictionary of this many features.
    pub fn new(features: usize) -> Self {
        Self { fit: Reconstruction::default(), firings: vec![0; features] }
    }

    /// Adds an example.
    pub fn add(&mut self, reading: &Encoded) {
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
struct Waiting {
    /// By each batch's first example, the inputs whose targets lie deeper in the pass.
    early: HashMap<usize, Tensor>,
    /// Each example with its number of rows.
    examples: Vec<(usize, usize)>,
    inputs: Vec<Tensor>,
    targets: Vec<Tensor>,
}

/// Runs the model once over the examples, applies each dictionary at its own sites, and hands each
/// result to `sink`, in no set order. A dictionary made for another model is refused.
pub fn read<E: From<Error> + From<dissensus_model::Error>>(
    model: &Model,
    dictionaries: &[&dyn SparseCoder],
    examples: &[Example],
    mut sink: impl FnMut(Encoded) -> Result<(), E>,
) -> Result<(), E> {
    let sites: Vec<_> =
        dictionaries.iter().map(|dictionary| dictionary.card().sites_in(model)).collect::<Result<_, _>>()?;
    dictionaries.iter().try_for_each(|dictionary| dictionary.hold(model))?;
    let mut waiting: Vec<Waiting> = dictionaries.iter().map(|_| Waiting::default()).collect();
    let mut flush = |index: usize, waiting: &mut Waiting| {
        waiting.encode(index, dictionaries[index])?.into_iter().try_for_each(&mut sink)
    };
    let run =
        model.capture(examples.to_vec()).read(sites.iter().flat_map(|sites| [sites.input, sites.output]));
    run.for_each_site(|rows: Rows| {
        let batch = rows.prompts().next().map_or(0, |(first, _)| first);
        for (index, (sites, waiting)) in sites.iter().zip(&mut waiting).enumerate() {
            if rows.site == sites.input {
                waiting.early.insert(batch, rows.values.shallow_clone());
            }
            if rows.site == sites.output {
                waiting.inputs.extend(waiting.early.remove(&batch));
                waiting.targets.push(rows.values.shallow_clone());
                waiting.examples.extend(rows.prompts());
                let count: usize = waiting.examples.iter().map(|(_, rows)| rows).sum();
                if count * dictionaries.len().max(4)
                    >= ROWS_WAITING[usize::from(rows.values.device().is_cuda())]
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
    fn encode(&mut self, index: usize, dictionary: &dyn SparseCoder) -> Result<Vec<Encoded>, Error> {
        if self.examples.is_empty() {
            return Ok(Vec::new());
        }
        let [x, y] =
            [&mut self.inputs, &mut self.targets].map(|parts| Tensor::f_cat(&std::mem::take(parts), 0));
        encode(index, dictionary, &std::mem::take(&mut self.examples), [&x?, &y?])
    }
}

/// `examples` has each one's index, and its number of rows in the inputs and the targets.
pub(crate) fn encode(
    index: usize,
    dictionary: &dyn SparseCoder,
    examples: &[(usize, usize)],
    [x, y]: [&Tensor; 2],
) -> Result<Vec<Encoded>, Error> {
    let (rows, width) = (x.size2()?.0 as usize, dictionary.card().widths[1]);
    let checked = |values: Tensor| match values.size() {
        found if found == [rows as i64, width as i64] => {
            Ok(values.f_to_device(y.device())?.f_to_kind(Kind::Float)?)
        }
        found => Err(Error::InputShape { found, width }),
    };
    let (features, parts) =
        (dictionary.encode(x)?, Parts::new(examples.iter().map(|&(_, rows)| rows), y.device())?);
    let (targets, outputs) = (checked(y.shallow_clone())?, checked(dictionary.decode(&features, x)?)?);
    let errors = parts.squares(&targets.f_sub(&outputs)?)?;
    let without_skip = dictionary.skip(x)?.map(|skip| parts.fits(&targets.f_sub(&checked(skip)?)?, &errors));
    let (mut without_skip, means) =
        (without_skip.transpose()?.map(Vec::into_iter), to_vec(&parts.means(&outputs)?)?);

    let (all, mut start, count) = (features.to_rows()?, 0, dictionary.card().features);
    if all.rows() != rows || all.entries().iter().any(|&(feature, _)| feature as usize >= count) {
        return Err(Error::StrayFeatures { rows, features: count });
    }
    let encoded = |((&(example, count), fit), mean): ((&(usize, usize), Reconstruction), &[f32])| {
        let features: SparseRows = (start..start + count).map(|row| all.row(row).iter().copied()).collect();
        start += count;
        let skip = without_skip.as_mut().and_then(Iterator::next).map(Box::new);
        let fit = Reconstruction { skip, active: features.entries().len(), ..fit };
        Encoded { example, dictionary: index, features, fit, reconstruction: mean.to_vec() }
    };
    Ok(examples.iter().zip(parts.fits(&targets, &errors)?).zip(means.chunks(width)).map(encoded).collect())
}
