//! From states to words.

use std::cell::RefCell;
use std::collections::BTreeMap;

use dissensus_model::{Model, Reservation, Run, Site, Trace};
use dissensus_store::{Observer, Progress};
use dissensus_tensor::{count_above, linear};
use ndarray::{Array3, ArrayViewMut2, Axis, s};
use tch::{Device, Kind, Tensor};

use crate::lens::is_finite;
use crate::{Error, Intervention, Transport};

/// The most logits held at once, on a CPU and on a GPU.
const LOGITS_AT_ONCE: [usize; 2] = [1 << 24, 1 << 28];
/// The fewest rows that go through the head at once, when it is held and when it must be read again each time.
const FEWEST_ROWS: [usize; 2] = [64, 192];

/// A model read through a lens.
pub struct Reader<'a> {
    pub(crate) model: &'a Model,
    pub(crate) lens: &'a dyn Transport,
    pub(crate) layers: Vec<usize>,
    /// Those that the lens can read, of which `layers` are chosen.
    readable: Vec<usize>,
    /// The matrices that have been used, as far as the model's memory has room for them.
    held: RefCell<BTreeMap<usize, (Tensor, Reservation)>>,
}

/// The words of one prompt. Each array is `[position, layer, …]`.
#[derive(Debug, Clone, PartialEq)]
pub struct Readout {
    /// The likeliest tokens, in order.
    pub top: Array3<u32>,
    /// Their probabilities.
    pub top_probabilities: Array3<f32>,
    /// For each chosen word, how many tokens are likelier, so 0 for the top one.
    pub ranks: Array3<u32>,
    /// Each chosen word's log-probability.
    pub log_probabilities: Array3<f32>,
}

impl<'a> Reader<'a> {
    /// Reads at every block that the lens can. A lens that does not fit the model is refused.
    pub fn new(model: &'a Model, lens: &'a dyn Transport) -> Result<Self, Error> {
        let layers = lens.layers_in(model)?;
        Ok(Self { model, lens, readable: layers.clone(), layers, held: RefCell::default() })
    }

    /// Reads at these blocks alone.
    pub fn at_layers(self, layers: &[usize]) -> Result<Self, Error> {
        self.check_layers(layers)?;
        Ok(Self {
            layers: self.readable.iter().copied().filter(|layer| layers.contains(layer)).collect(),
            ..self
        })
    }

    /// The blocks that are read, ascending.
    pub fn layers(&self) -> &[usize] {
        &self.layers
    }

    /// The `top` likeliest tokens and the ranks of `words`, at every position and layer of one prompt.
    /// Logits are reduced as they are made, so memory does not grow with the vocabulary.
    pub fn read(
        &self,
        ids: &[u32],
        top: usize,
        words: &[u32],
        intervention: Option<&Intervention>,
    ) -> Result<Readout, Error> {
        self.read_states(&self.states(ids, intervention)?, top, words)
    }

    /// The same at the last position alone, of each of many prompts. These take the place of the readout's positions.
    pub fn read_last(
        &self,
        prompts: &[Vec<u32>],
        top: usize,
        words: &[u32],
        intervention: Option<&Intervention>,
    ) -> Result<Readout, Error> {
        let trace = self.run(prompts, intervention)?.at([-1]).forward()?;
        self.read_observed(&trace, top, words, |_: &Progress<'_>| {})
    }

    /// One pass over a prompt, with the output of each block that is read. Any reader of those blocks can
    /// [read](Self::read_states) it.
    pub fn states(&self, ids: &[u32], intervention: Option<&Intervention>) -> Result<Trace, Error> {
        Ok(self.run(&[ids.to_vec()], intervention)?.forward()?)
    }

    fn run(&self, prompts: &[Vec<u32>], intervention: Option<&Intervention>) -> Result<Run<'_>, Error> {
        let mut run = self.model.run(prompts).read(self.layers.iter().map(|&layer| Site::output_of(layer)));
        for (prompt, ids) in prompts.iter().enumerate() {
            let edits = intervention.map(|change| self.edits(ids, change)).transpose()?.unwrap_or_default();
            run = edits.into_iter().fold(run, |run, (site, edit)| run.edit(site, edit.in_prompt(prompt)));
        }
        Ok(run)
    }

    /// Like [`read`](Self::read), on the positions of a pass that has been made, its prompts end to end.
    pub fn read_states(&self, trace: &Trace, top: usize, words: &[u32]) -> Result<Readout, Error> {
        self.read_observed(trace, top, words, |_: &Progress<'_>| {})
    }

    /// The same, and `progress` is told of each block, and may cancel.
    pub fn read_observed(
        &self,
        trace: &Trace,
        top: usize,
        words: &[u32],
        mut progress: impl Observer,
    ) -> Result<Readout, Error> {
        let (config, device) = (self.model.config(), self.model.placement().device);
        config.check_tokens(words)?;
        let first = self.layers.first().ok_or(dissensus_model::Error::NothingToRun)?;
        let (tokens, top) =
            (trace.joined(Site::output_of(*first))?.size2()?.0 as usize, top.min(config.vocabulary()));

        let shape = |last| (tokens, self.layers.len(), last);
        let mut readout = Readout {
            top: Array3::zeros(shape(top)),
            top_probabilities: Array3::zeros(shape(top)),
            ranks: Array3::zeros(shape(words.len())),
            log_probabilities: Array3::zeros(shape(words.len())),
        };
        let words = indices(words, device)?;
        for (index, &layer) in self.layers.iter().enumerate() {
            self.logits(layer, &trace.joined(Site::output_of(layer))?, |first, logits| {
                let logs = logits.f_log_softmax(-1, None)?;
                let place = s![first..first + logs.size2()?.0 as usize, index, ..];
                let ((likeliest, ids), chosen) =
                    (logs.f_topk(top as i64, -1, true, true)?, logs.f_index_select(1, &words)?);
                fill(readout.top.slice_mut(place), &ids, |id| id as u32)?;
                fill(readout.top_probabilities.slice_mut(place), &likeliest, |log| log.exp() as f32)?;
                fill(readout.ranks.slice_mut(place), &count_above(&logs, &chosen)?, |rank| rank as u32)?;
                fill(readout.log_probabilities.slice_mut(place), &chosen, |log| log as f32)
            })?;
            progress.report("Reading blocks", index + 1, self.layers.len())?;
        }
        Ok(readout)
    }

    /// Hands `sink` the logits of `states`, `[rows, width]` from a block's output, a bounded number of
    /// rows at a time, with the index of the first.
    pub fn logits(
        &self,
        layer: usize,
        states: &Tensor,
        mut sink: impl FnMut(usize, Tensor) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (states, _no_gradients) = (self.transported(layer, states)?, tch::no_grad_guard());
        let device = states.device();
        let most = (LOGITS_AT_ONCE[usize::from(device.is_cuda())] / self.model.config().vocabulary())
            .max(FEWEST_ROWS[usize::from(self.model.streams())]);
        let count = states.size2()?.0 as usize;
        // Even shares, since a few rows left over would cost a whole pass over the head.
        let rows = count.div_ceil(count.div_ceil(most).max(1)).max(1);
        for (index, share) in states.f_split(rows as i64, 0)?.iter().enumerate().filter(|_| count > 0) {
            let logits = self.model.unembed(share)?;
            if !is_finite(&logits)? {
                return Err(Error::BadLogits { layer });
            }
            sink(index * rows, logits)?;
        }
        Ok(())
    }

    /// `states` from a block's output, carried to the last block's, where [`Model::unembed`] reads them.
    pub fn transported(&self, layer: usize, states: &Tensor) -> Result<Tensor, Error> {
        self.check_layers(&[layer])?;
        let (device, _no_gradients) = (self.model.placement().device, tch::no_grad_guard());
        let mut states = states.f_to_device(device)?.f_to_kind(Kind::Float)?;
        if let Some(matrix) = self.transport(layer)? {
            states = linear(&states, &matrix, None)?;
        }
        Ok(self.lens.offset(layer, device)?.iter().try_fold(states, |states, offset| states.f_add(offset))?)
    }

    fn transport(&self, layer: usize) -> Result<Option<Tensor>, Error> {
        if let Some((known, _)) = self.held.borrow().get(&layer) {
            return Ok(Some(known.shallow_clone()));
        }
        let Some(matrix) = self.lens.transport(layer, self.model.placement().device)? else {
            return Ok(None);
        };
        let room = self.model.reserve((matrix.numel() * size_of::<f32>()) as u64);
        self.held.borrow_mut().extend(room.map(|room| (layer, (matrix.shallow_clone(), room))));
        Ok(Some(matrix))
    }

    pub(crate) fn check_layers(&self, layers: &[usize]) -> Result<(), Error> {
        match layers.iter().find(|layer| !self.readable.contains(layer)) {
            Some(&layer) => Err(Error::NoSuchLayer { lens: "the lens".into(), layer }),
            None => Ok(()),
        }
    }
}

pub(crate) fn indices(values: &[u32], device: Device) -> Result<Tensor, Error> {
    Ok(dissensus_tensor::indices(values.iter().map(|&value| value as usize), device)?)
}

fn fill<T>(mut place: ArrayViewMut2<'_, T>, values: &Tensor, convert: fn(f64) -> T) -> Result<(), Error> {
    if place.len_of(Axis(1)) > 0 {
        let values =
            Vec::<f64>::try_from(values.f_to_device(Device::Cpu)?.f_to_kind(Kind::Double)?.f_reshape([-1])?)?;
        place.iter_mut().zip(values).for_each(|(slot, value)| *slot = convert(value));
    }
    Ok(())
}
