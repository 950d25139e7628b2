//! Pooled states from any number of prompts, one batch at a time.

mod pooler;
mod probe;

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};

use dissensus_store::free_space;
pub use probe::{Captured, Pool, Probe};

use self::pooler::{Member, Pooler, Sink};
use crate::decoder::{Lane, Narrowing, Packing, Spill, common_prefix};
use crate::{Error, Model, Point, Site};

/// The most tokens whose states wait between the blocks of a streamed pass. More would save no time.
const MOST_WAITING: usize = 1 << 18;

impl Model {
    /// Hands each probe's rows at each of its sites to `sink`, in no set order.
    ///
    /// Prompts are sorted and packed so that a prefix is computed once in each batch, nothing past
    /// the deepest site runs, and pooling happens on the device. Memory holds one batch. Streamed
    /// weights are read once for many batches, whose states wait in memory or on disk.
    pub fn capture<E: From<Error>>(
        &self,
        probes: &[Probe<'_>],
        mut sink: impl FnMut(Captured<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        probes.iter().enumerate().try_for_each(|(index, probe)| self.check_probe(index, probe))?;
        let mut batches = VecDeque::from(batches(probes, self.batch_tokens));
        let (tokens, bytes) = batches
            .iter()
            .map(|batch| self.demand(probes, batch))
            .max_by_key(|own| own.1)
            .unwrap_or_default();
        let streams = self.admit(|| format!("a batch of {tokens} tokens"), bytes)?;

        let (_no_gradients, refusal) = (tch::no_grad_guard(), RefCell::new(None));
        let sink = RefCell::new(|captured: Captured<'_>| {
            sink(captured).map_err(|error| *refusal.borrow_mut() = Some(error))
        });
        // Half of each, since the machine has other work.
        let room = self.memory().saturating_sub(self.needs(bytes).streamed) / 2;
        let row_bytes = self.config().width() * self.placement().kind().elt_size_in_bytes();
        while let Some(batch) = batches.pop_front() {
            let mut first = self.lane(probes, &batch, &sink);
            if streams {
                let space = room.saturating_add(free_space(&self.spill).unwrap_or(0) / 2);
                let mut left = MOST_WAITING.min(space as usize / row_bytes);
                let mut lanes = vec![first];
                while let Some(next) = batches.pop_front_if(|next| next.tokens <= left) {
                    left -= next.tokens;
                    lanes.push(self.lane(probes, &next, &sink));
                }
                self.decoder.forward_together(&mut lanes, Spill::new(&self.spill, room))?;
            } else {
                self.decoder.forward(&first.packing, Some(&first.narrowing), &mut first.hooks)?;
            }
            refusal.take().map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    /// The number of tokens that [`capture`](Self::capture) computes for these probes.
    pub fn tokens_computed(&self, probes: &[Probe<'_>]) -> Result<usize, Error> {
        probes.iter().enumerate().try_for_each(|(index, probe)| self.check_probe(index, probe))?;
        Ok(batches(probes, self.batch_tokens).iter().map(|batch| batch.tokens).sum())
    }

    fn check_probe(&self, prompt: usize, probe: &Probe<'_>) -> Result<(), Error> {
        self.config().check_prompt(prompt, probe.ids)?;
        probe.sites.iter().try_for_each(|&site| self.config().width_at(site).map(drop))?;
        let tokens = probe.ids.len();
        match probe.pool.positions().iter().max() {
            None => Err(Error::NothingToPool { prompt }),
            Some(&last) if last >= tokens => {
                Err(Error::NoSuchPosition { prompt, position: last as i64, tokens })
            }
            Some(_) => Ok(()),
        }
    }

    /// A batch's tokens, and the memory that it takes beside the weights.
    fn demand(&self, probes: &[Probe<'_>], batch: &Batch) -> (usize, u64) {
        let output = |&probe: &usize| {
            let Probe { sites, pool, .. } = &probes[probe];
            // The head gives a row for each position before any mean is taken.
            let rows = |site| if site == Site::Logits { pool.positions().len() } else { pool.rows() };
            sites.iter().map(|&site| self.config().site_bytes(site, rows(site))).max().unwrap_or(0)
        };
        // Rows are copied twice on their way out.
        let outputs = 3 * batch.probes.iter().map(output).sum::<u64>();
        (batch.tokens, self.config().working_bytes(batch.tokens, self.placement()).max(outputs))
    }

    fn lane<'a>(
        &self,
        probes: &'a [Probe<'_>],
        batch: &Batch,
        sink: &'a RefCell<Sink<'a>>,
    ) -> Lane<Pooler<'a>> {
        let packing =
            Packing::shared(&batch.probes.iter().map(|&probe| probes[probe].needed()).collect::<Vec<_>>());
        let mut readers: BTreeMap<Site, Vec<usize>> = BTreeMap::new();
        let mut members = Vec::new();
        for (&probe, path) in batch.probes.iter().zip(&packing.paths) {
            let Probe { sites, pool, .. } = &probes[probe];
            sites.iter().for_each(|&site| readers.entry(site).or_default().push(members.len()));
            members.push(Member { probe, pool, rows: pool.positions().iter().map(|&at| path[at]).collect() });
        }
        let block = match readers.last_key_value() {
            Some((Site::Block(block, _), _)) => *block,
            _ => self.config().blocks() - 1,
        };
        let narrow = readers.range(Site::Block(block, Point::Pattern)..).flat_map(|(_, readers)| readers);
        let mut rows: Vec<usize> = narrow.flat_map(|&member| &members[member].rows).copied().collect();
        rows.sort_unstable();
        rows.dedup();
        let narrowing = Narrowing { block, rows };
        Lane { packing, hooks: Pooler { members, readers, narrowing: narrowing.clone(), sink }, narrowing }
    }
}

struct Batch {
    probes: Vec<usize>,
    /// Those that are computed.
    tokens: usize,
}

/// Sorts the probes, which brings shared prefixes together, and cuts them into batches.
fn batches(probes: &[Probe<'_>], batch_tokens: usize) -> Vec<Batch> {
    let mut order: Vec<usize> = (0..probes.len()).filter(|&probe| !probes[probe].sites.is_empty()).collect();
    order.sort_by_cached_key(|&probe| probes[probe].needed());
    let mut batches: Vec<Batch> = Vec::new();
    let (mut computed, mut kept, mut before) = (0, 0, &[][..]);
    for probe in order {
        let (ids, rows) = (probes[probe].needed(), probes[probe].pool.rows());
        let shared = common_prefix(before, ids);
        // A batch may outgrow its size by one prompt, to avoid computing a sizeable prefix again.
        let room =
            if 8 * shared >= batch_tokens { ids.len() + batch_tokens.max(shared) } else { batch_tokens };
        (computed, kept, before) = (computed + ids.len() - shared, kept + rows, ids);
        match batches.last_mut() {
            Some(batch) if computed <= room && kept <= 2 * room => {
                batch.probes.push(probe);
                batch.tokens = computed;
            }
            _ => {
                batches.push(Batch { probes: vec![probe], tokens: ids.len() });
                (computed, kept) = (ids.len(), rows);
            }
        }
    }
    batches
}
