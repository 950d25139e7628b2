//! Mean word distributions over chosen positions of many prompts.

use dissensus_model::{Captured, Pool, Probe, Site};
use dissensus_tensor::to_vec;
use ndarray::{Array3, aview1, s};
use tch::{Kind, Tensor};

use crate::read::{indices, output_of};
use crate::{Error, Reader};

/// States wait until there are this many at a layer, so that the head is applied to many at once.
const STATES_AT_ONCE: usize = 256;

/// Some positions of a prompt, and the mean that they enter.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Selection<'a> {
    /// The prompt's tokens.
    pub ids: &'a [u32],
    /// The positions to read.
    pub positions: &'a [usize],
    /// Selections with the same group, such as the windows of a long text, are averaged together.
    pub group: usize,
}

#[derive(Default)]
struct Waiting {
    states: Vec<f32>,
    groups: Vec<u32>,
}

impl Reader<'_> {
    /// Each group's mean over its positions of the lens's word probabilities: `[groups, layers, vocabulary]`.
    pub fn mean_distributions(&self, selections: &[Selection<'_>]) -> Result<Array3<f32>, Error> {
        let sites: Vec<Site> = self.layers.iter().map(|&layer| output_of(layer)).collect();
        let probes: Vec<Probe<'_>> = (selections.iter())
            .map(|chosen| Probe {
                ids: chosen.ids,
                sites: &sites,
                pool: Pool::Each(chosen.positions.to_vec()),
            })
            .collect();
        let mut counts = vec![0; selections.iter().map(|chosen| chosen.group + 1).max().unwrap_or(0)];
        selections.iter().for_each(|chosen| counts[chosen.group] += chosen.positions.len());

        let mut sums = Array3::zeros((counts.len(), sites.len(), self.model.config().vocabulary()));
        let mut waiting: Vec<Waiting> = sites.iter().map(|_| Waiting::default()).collect();
        self.model.capture(&probes, |Captured { probe, site, values }| {
            let (index, chosen) = (sites.partition_point(|&shallower| shallower < site), &selections[probe]);
            waiting[index].states.extend(values);
            waiting[index].groups.extend(chosen.positions.iter().map(|_| chosen.group as u32));
            match waiting[index].groups.len() {
                STATES_AT_ONCE.. => self.add_up(index, std::mem::take(&mut waiting[index]), &mut sums),
                _ => Ok(()),
            }
        })?;
        for (index, rest) in waiting.into_iter().enumerate().filter(|(_, rest)| !rest.groups.is_empty()) {
            self.add_up(index, rest, &mut sums)?;
        }
        for (mut sum, count) in sums.outer_iter_mut().zip(counts) {
            sum /= count.max(1) as f32;
        }
        Ok(sums)
    }

    fn add_up(&self, index: usize, waiting: Waiting, sums: &mut Array3<f32>) -> Result<(), Error> {
        let states = Tensor::f_from_slice(&waiting.states)?.f_view([waiting.groups.len() as i64, -1])?;
        self.logits(self.layers[index], &states, |first, logits| {
            let (rows, vocabulary) = logits.size2()?;
            let groups = &waiting.groups[first..first + rows as usize];
            let runs: Vec<&[u32]> = groups.chunk_by(|a, b| a == b).collect();
            let run_of_row: Vec<u32> =
                (0..).zip(&runs).flat_map(|(run, rows)| rows.iter().map(move |_| run)).collect();
            let totals = Tensor::f_zeros([runs.len() as i64, vocabulary], (Kind::Float, logits.device()))?
                .f_index_add_(0, &indices(&run_of_row, logits.device())?, &logits.f_softmax(-1, None)?)?;
            for (run, total) in runs.iter().zip(to_vec(&totals)?.chunks(vocabulary as usize)) {
                sums.slice_mut(s![run[0] as usize, index, ..]).scaled_add(1.0, &aview1(total));
            }
            Ok(())
        })
    }
}
