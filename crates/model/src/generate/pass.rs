//! One step's forward pass: the cache of keys and values, and the reads and edits.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rand_chacha::ChaCha8Rng;
use tch::Tensor;

use crate::decoder::{Flow, Hooks, Narrowing, Packing, Stop, indices};
use crate::{Edit, Error, Model, Point, Site};

pub(super) struct Sequence {
    pub prompt: usize,
    pub prompt_length: usize,
    /// The length at which it ends.
    pub limit: usize,
    /// The prompt, and the tokens added so far.
    pub ids: Vec<u32>,
    /// The rows of those that have been computed.
    pub path: Vec<usize>,
    /// The positions of this step.
    pub consumed: Range<usize>,
    pub random: ChaCha8Rng,
}

/// What a step's forward pass works on.
pub(super) struct Pass<'a> {
    pub active: Vec<Sequence>,
    pub reads: BTreeSet<Site>,
    pub edits: Vec<(Site, Edit<'a>)>,
    /// For each active sequence.
    pub states: Vec<BTreeMap<Site, Tensor>>,
    /// Each block's keys and values, row after row as they were computed.
    pub blocks: Vec<[Tensor; 2]>,
    pub capacity: i64,
    pub filled: i64,
    /// Where the pass ends, and what it had there.
    pub end: (Site, Tensor),
}

impl Pass<'_> {
    /// Gives the pending tokens their rows, computes them, and returns each sequence's last logits.
    pub(super) fn forward(&mut self, model: &Model) -> Result<Tensor, Error> {
        let first_row = self.filled as usize;
        let (mut packing, mut rows) =
            (Packing { first_row, ids: Vec::new(), positions: Vec::new(), paths: Vec::new() }, Vec::new());
        for Sequence { path, ids, consumed, .. } in &mut self.active {
            *consumed = path.len()..ids.len();
            for &id in &ids[consumed.clone()] {
                packing.positions.push(path.len());
                path.push(first_row + packing.ids.len());
                packing.ids.push(id);
            }
            rows.push(packing.ids.len() - 1);
            packing.paths.push(path.clone());
        }
        self.states = self.active.iter().map(|_| BTreeMap::new()).collect();
        let block = model.config().blocks() - 1;
        let mut touched = self.reads.iter().chain(self.edits.iter().map(|(site, _)| site));
        let needs_every_row = touched.any(|&site| site > Site::Block(block, Point::ResidPre));
        let narrowing = Narrowing { block, rows };
        model.decoder.forward(&packing, Some(&narrowing).filter(|_| !needs_every_row), self)?;
        self.filled += packing.ids.len() as i64;

        let (site, mut last) = (self.end.0, std::mem::take(&mut self.end.1));
        if needs_every_row {
            last = last.f_index_select(0, &indices(narrowing.rows, last.device())?)?;
        }
        if site == Site::Logits { Ok(last) } else { model.logits_of(&last) }
    }
}

impl Hooks for Pass<'_> {
    fn at(&mut self, site: Site, mut x: Tensor) -> Flow<Tensor> {
        let (is_read, is_edited) =
            (self.reads.contains(&site), self.edits.iter().any(|(edited, _)| *edited == site));
        if is_read || is_edited {
            let lengths: Vec<i64> =
                self.active.iter().map(|sequence| sequence.consumed.len() as i64).collect();
            let mut pieces = x.f_split_with_sizes(lengths, 0)?;
            for ((piece, sequence), states) in pieces.iter_mut().zip(&self.active).zip(&mut self.states) {
                for (_, edit) in self.edits.iter_mut().filter(|(edited, _)| *edited == site) {
                    let wanted =
                        edit.positions_in(sequence.prompt, sequence.prompt_length, sequence.limit)?;
                    *piece = edit.apply_from(
                        site,
                        sequence.prompt,
                        piece.shallow_clone(),
                        sequence.consumed.start,
                        wanted,
                    )?;
                }
                states.extend(is_read.then(|| (site, piece.shallow_clone())));
            }
            if is_edited {
                x = Tensor::f_cat(&pieces, 0)?;
            }
        }
        if site == self.end.0 {
            self.end.1 = x;
            return Err(Stop::Done);
        }
        Ok(x)
    }

    fn with_earlier(&mut self, block: usize, new: [Tensor; 2]) -> Flow<[Tensor; 2]> {
        let (rows, heads, head_width) = new[0].size3()?;
        if block == self.blocks.len() {
            let empty =
                || Tensor::f_empty([self.capacity, heads, head_width], (new[0].f_kind()?, new[0].device()));
            self.blocks.push([empty()?, empty()?]);
        }
        for (kept, new) in self.blocks[block].iter().zip(&new) {
            kept.f_narrow(0, self.filled, rows)?.f_copy_(new)?;
        }
        Ok(self.blocks[block].each_ref().map(Tensor::shallow_clone))
    }
}
