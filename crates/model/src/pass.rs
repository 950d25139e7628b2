//! One forward pass, as a model sees it: the tokens to compute, and the reads and edits at its sites.

use std::collections::BTreeMap;
use std::rc::Rc;

use dissensus_tensor::indices;
use tch::{Kind, Tensor};

use crate::decoder::{Carried, Earlier};
use crate::edit::Edits;
use crate::packing::Packing;
use crate::rows::Choice;
use crate::{Error, Point, Rows, Rules, Shape, Site};

/// What a [`HookedModel`](crate::HookedModel) computes, and shows its sites to.
pub struct Pass<'a> {
    pub(crate) shape: &'a Shape,
    pub(crate) members: Vec<Member<'a>>,
    pub(crate) packing: Rc<Packing>,
    /// The reads at each site that is still to come.
    pub(crate) reads: BTreeMap<Site, Vec<Read<'a>>>,
    pub(crate) takes_means: bool,
    pub(crate) keeps_graph: bool,
    pub(crate) edits: &'a Edits<'a>,
    pub(crate) sink: &'a dyn Fn(Rows) -> Flow<()>,
    pub(crate) earlier: Option<&'a mut Earlier>,
    pub(crate) carried: BTreeMap<Carried, Tensor>,
    pub(crate) rules: Rules,
}

/// One prompt of a pass.
#[derive(Clone, Copy)]
pub(crate) struct Member<'a> {
    /// Its index among all the prompts.
    pub prompt: usize,
    pub ids: &'a [u32],
    /// The positions before this one were computed in earlier passes.
    pub first: usize,
    /// The length that negative positions count back from, and the one that it may grow to.
    pub lengths: [usize; 2],
    pub fork: Option<Fork>,
}

/// Where a prompt may begin to differ from others with the same tokens. Before that site, and at every site before that
/// position, it shares their rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Fork {
    pub site: Site,
    pub position: usize,
}

pub(crate) struct Read<'a> {
    pub member: usize,
    pub positions: &'a [usize],
}

/// Ends a pass early, because all that is read has been seen or because something failed. Hand it on with `?`.
#[derive(Debug)]
pub struct Stop(pub(crate) Reason);

#[derive(Debug)]
pub(crate) enum Reason {
    Done,
    /// The receiver wants no more of any batch, and knows why.
    Refused,
    Failed(Error),
}

/// The result of a step in a forward pass.
pub type Flow<T> = Result<T, Stop>;

impl<E: Into<Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self(Reason::Failed(error.into()))
    }
}

impl Pass<'_> {
    /// The tokens to compute. A model from another crate is given one whole prompt in each pass.
    pub fn ids(&self) -> &[u32] {
        &self.packing.ids
    }

    /// Whether a site is read or edited. One that costs extra work need be computed only then.
    pub fn wants(&self, site: Site) -> bool {
        self.reads.contains_key(&site) || self.edits.contains_key(&site)
    }

    /// Shows a site, and returns what the model goes on with. `x` is `[tokens, width]`, or `[heads, query, key]` for
    /// scores and patterns. Neither tensor may be changed in place afterwards.
    pub fn at(&mut self, site: Site, x: Tensor) -> Flow<Tensor> {
        let x = self.fork_at(site, x)?;
        if !self.wants(site) {
            return Ok(x);
        }
        let kind = x.f_kind()?;
        let x = x.f_to_kind(Kind::Float)?;
        if site.is_pattern() {
            return Ok(self.at_patterns(site, vec![x])?.remove(0).f_to_kind(kind)?);
        }
        let is_narrowed = x.size().first() != Some(&(self.ids().len() as i64));
        let kept = if is_narrowed { self.packing.kept.get() } else { None };
        let expected =
            [kept.map_or(self.ids().len(), Vec::len), self.shape.width_at(site)?].map(|size| size as i64);
        if x.size() != expected {
            return Err(Error::SiteShape { site, expected: expected.into(), found: x.size() }.into());
        }
        let row = |member: usize, position: usize| {
            let row = self.packing.row(member, position);
            kept.map_or(row, |kept| kept.partition_point(|&earlier| earlier < row))
        };
        let x = self.visit(site, x, 0..self.members.len(), &row)?;
        self.leave(site)?;
        Ok(x.f_to_kind(kind)?)
    }

    /// The same, but what an edit makes of the site stays in f32.
    pub(crate) fn at_unrounded(&mut self, site: Site, x: Tensor) -> Flow<Tensor> {
        self.at(site, if self.wants(site) { x.f_to_kind(Kind::Float)? } else { x })
    }

    /// Shows each prompt's scores or pattern.
    pub(crate) fn at_patterns(&mut self, site: Site, patterns: Vec<Tensor>) -> Flow<Vec<Tensor>> {
        let visit = |(member, x)| self.visit(site, x, member..member + 1, &|_, position| position);
        let patterns = patterns.into_iter().enumerate().map(visit).collect::<Flow<_>>()?;
        self.leave(site)?;
        Ok(patterns)
    }

    /// Edits and then reads `members`, whose positions lie at `row` along the last axis but one.
    fn visit(
        &self,
        site: Site,
        mut x: Tensor,
        members: std::ops::Range<usize>,
        row: &dyn Fn(usize, usize) -> usize,
    ) -> Flow<Tensor> {
        for edit in self.edits.get(&site).into_iter().flatten() {
            let (mut all_rows, mut changed) = (Vec::new(), Vec::new());
            for member in members.clone() {
                let Member { prompt, ids, first, lengths, .. } = self.members[member];
                let positions = edit.positions_in(prompt, lengths, first..ids.len())?;
                if !positions.is_empty() {
                    let rows =
                        indices(positions.into_iter().map(|position| row(member, position)), x.device())?;
                    changed.push(edit.apply(self.shape, site, prompt, x.f_index_select(-2, &rows)?)?);
                    all_rows.push(rows);
                }
            }
            if !changed.is_empty() {
                // Out of place, so that what was read earlier stays as it was.
                x = x.f_index_copy(-2, &Tensor::f_cat(&all_rows, 0)?, &Tensor::f_cat(&changed, -2)?)?;
            }
        }
        let reads = self.reads.get(&site).into_iter().flatten().filter(|read| members.contains(&read.member));
        let mut choice = Choice { takes_means: self.takes_means, ..Choice::default() };
        for &Read { member, positions } in reads {
            choice.prompts.push((self.members[member].prompt, positions.len()));
            choice.rows.extend(positions.iter().map(|&position| row(member, position)));
        }
        if !choice.prompts.is_empty() {
            if self.keeps_graph {
                // A node of its own, since the model may use the tensor elsewhere too, as the residual stream does the MLP's input.
                x = if x.requires_grad() { x.f_alias()? } else { x.f_detach()?.f_set_requires_grad(true)? };
            }
            (self.sink)(Rows::of(site, &x, choice, self.keeps_graph)?)?;
        }
        Ok(x)
    }

    fn leave(&mut self, site: Site) -> Flow<()> {
        self.reads.remove(&site);
        if self.reads.is_empty() { Err(Stop(Reason::Done)) } else { Ok(()) }
    }

    /// The last block that runs.
    pub(crate) fn last_block(&self) -> usize {
        self.reads.last_key_value().map_or(0, |(&site, _)| self.shape.block_of(site))
    }

    /// Between blocks, gives rows of their own to the prompts that fork before the next chance to.
    fn fork_at(&mut self, site: Site, x: Tensor) -> Result<Tensor, Error> {
        let reach = match site {
            Site::Block(block, Point::ResidPre) if block == self.last_block() => Site::Logits,
            Site::Block(block, Point::ResidPre) => Site::Block(block, Point::MlpOut),
            Site::Block(_, Point::ResidPost) => site,
            _ => return Ok(x),
        };
        if self.packing.next_fork.is_none_or(|next| next > reach) {
            return Ok(x);
        }
        let new = Rc::new(Packing::shared(&self.members, reach));
        let old = std::mem::replace(&mut self.packing, Rc::clone(&new));
        let rows = indices(new.rows_in(&old), x.device())?;
        for carried in self.carried.values_mut() {
            *carried = carried.f_index_select(0, &rows)?;
        }
        Ok(x.f_index_select(0, &rows)?)
    }

    /// In the last block that runs, only the rows that are read or edited need more than keys and values. Returns them,
    /// if that saves any work, and from then on takes tensors that have only those rows.
    pub(crate) fn narrow(&self, block: usize) -> Result<Option<&[usize]>, Error> {
        let [from, scores, pattern] =
            [Point::Query, Point::Scores, Point::Pattern].map(|point| Site::Block(block, point));
        if block != self.last_block() || self.wants(scores) || self.wants(pattern) {
            return Ok(None);
        }
        let mut rows = Vec::new();
        for read in self.reads.range(from..).flat_map(|(_, reads)| reads) {
            rows.extend(read.positions.iter().map(|&position| self.packing.row(read.member, position)));
        }
        for edit in self.edits.range(from..).flat_map(|(_, edits)| edits) {
            for (member, own) in self.members.iter().enumerate() {
                let positions = edit.positions_in(own.prompt, own.lengths, own.first..own.ids.len())?;
                rows.extend(positions.into_iter().map(|position| self.packing.row(member, position)));
            }
        }
        rows.sort_unstable();
        rows.dedup();
        Ok((1..self.ids().len()).contains(&rows.len()).then(|| &self.packing.kept.get_or_init(|| rows)[..]))
    }

    /// What a model's forward pass came to.
    pub(crate) fn ended(&self, outcome: Flow<()>) -> Result<(), Error> {
        match outcome {
            Ok(()) => self.reads.keys().next().map_or(Ok(()), |&site| Err(Error::SiteNotShown { site })),
            Err(stop) => stop.into_result(),
        }
    }
}

impl Stop {
    pub(crate) fn into_result(self) -> Result<(), Error> {
        if let Reason::Failed(error) = self.0 { Err(error) } else { Ok(()) }
    }
}
