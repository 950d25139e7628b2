//! One step's forward pass, over the tokens that each prompt has yet to consume.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use rand_chacha::ChaCha8Rng;
use tch::Tensor;

use super::Generation;
use crate::packing::Packing;
use crate::pass::{Member, Read};
use crate::{Error, Pass, Rows, Rules, Site};

pub(super) struct Sequence {
    pub prompt: usize,
    pub prompt_length: usize,
    /// The length at which it ends.
    pub limit: usize,
    /// The prompt, and the tokens added so far.
    pub ids: Vec<u32>,
    /// The rows of the tokens whose keys and values are kept.
    pub path: Vec<usize>,
    /// The positions of this step.
    pub consumed: Range<usize>,
    pub random: ChaCha8Rng,
}

/// What was read of each prompt.
pub(super) type States = BTreeMap<usize, BTreeMap<Site, Tensor>>;

impl Generation<'_> {
    /// Consumes the pending tokens. Returns each active prompt's last logits, and its states.
    pub(super) fn consume(&mut self) -> Result<(Tensor, States), Error> {
        let last_block = Site::output_of(self.model.config().blocks() - 1);
        // The head is the largest product, so it sees the last row alone unless a site in it is touched.
        let touches_head = self.reads.iter().chain(self.edits.keys()).any(|&site| site > last_block);
        let end = if touches_head { Site::Logits } else { last_block };
        self.active.iter_mut().for_each(|own| own.consumed = own.consumed.end..own.ids.len());

        let mut states = States::new();
        match self.model.decoder() {
            Some(_) => self.pass(0..self.active.len(), end, &mut states)?,
            None => (0..self.active.len()).try_for_each(|at| self.pass(at..at + 1, end, &mut states))?,
        }
        let mut last = Vec::new();
        for own in states.values_mut() {
            last.push(own[&end].f_get(-1)?);
            own.retain(|site, _| self.reads.contains(site));
        }
        let last = Tensor::f_stack(&last, 0)?;
        Ok((if touches_head { last } else { self.model.unembed(&last)? }, states))
    }

    /// Our decoder keeps its keys and values. Any other model computes its whole prompt again.
    fn pass(&mut self, active: Range<usize>, end: Site, states: &mut States) -> Result<(), Error> {
        let (sequences, is_cached) = (&mut self.active[active], self.model.decoder().is_some());
        let mut packing = Packing { first_row: self.earlier.filled, ..Packing::default() };
        sequences.iter().for_each(|own| packing.push(&own.ids, own.path.clone()));
        let consumed: Vec<Vec<usize>> = sequences.iter().map(|own| own.consumed.clone().collect()).collect();
        let reads_at = |site| {
            let first =
                |positions: &[usize]| if self.reads.contains(&site) { 0 } else { positions.len() - 1 };
            let reads = consumed
                .iter()
                .enumerate()
                .map(|(member, all)| Read { member, positions: &all[first(all)..] });
            (site, reads.collect())
        };
        let states = RefCell::new(states);
        let keep = |rows: Rows| {
            // The logits are checked when a token is chosen, and each check waits for the device.
            let rows = if self.reads.contains(&rows.site) { rows.checked()? } else { rows };
            for (prompt, own) in rows.each()? {
                states.borrow_mut().entry(prompt).or_default().insert(rows.site, own);
            }
            Ok(())
        };
        let members = sequences.iter().map(|own| Member {
            prompt: own.prompt,
            ids: &own.ids,
            first: own.path.len(),
            lengths: [own.prompt_length, own.limit],
            fork: None,
        });
        let packing = Rc::new(packing);
        let mut pass = Pass {
            shape: self.model.config(),
            members: members.collect(),
            packing: Rc::clone(&packing),
            reads: self.reads.iter().copied().chain([end]).map(reads_at).collect(),
            takes_means: false,
            keeps_graph: false,
            edits: &self.edits,
            sink: &keep,
            earlier: Some(&mut self.earlier),
            carried: BTreeMap::new(),
            rules: Rules::Gradient,
        };
        let outcome = self.model.inner.forward(&mut pass);
        pass.ended(outcome)?;
        drop(pass);
        if is_cached {
            self.earlier.filled += packing.ids.len();
            sequences.iter_mut().zip(&packing.paths).for_each(|(own, path)| own.path.clone_from(path));
        }
        Ok(())
    }
}
