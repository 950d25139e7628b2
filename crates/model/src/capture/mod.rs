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
        let mut batches = VecDeque::from(self.batches(probes));
        let largest =
            batches.iter().map(|batch| (self.demand(batch.tokens, batch.outputs), batch.tokens)).max();
        let (bytes, tokens) = largest.unwrap_or_default();
        let streams = self.admit(|| format!("a batch of {tokens} tokens"), bytes)?;

        let (_no_gradients, refusal) = (tch::no_grad_guard(), RefCell::new(None));
        let sink = RefCell::new(|captured: Captured<'_>| {
            sink(captured).map_err(|error| *refusal.borrow_mut() = Some(error))
        });
        // Half of each, since the machine has other work.
        let room = self.memory().saturating_sub(self.needs(bytes).streamed) / 2;
        let row_bytes = self.config().site_bytes(Site::Embed, 1);
        while let Some(batch) = batches.pop_front() {
            let mut first = self.lane(probes, &batch, &sink);
            if streams {
                let space = room.saturating_add(free_space(&self.spill).unwrap_or(0) / 2);
                let mut left = MOST_WAITING.min((space / row_bytes) as usize);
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
        Ok(self.batches(probes).iter().map(|batch| batch.tokens).sum())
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

    /// The memory that a batch takes beside the weights. Its outputs are copied twice on their way out.
    fn demand(&self, tokens: usize, outputs: u64) -> u64 {
        self.config().working_bytes(tokens, self.placement()).max(3 * outputs)
    }

    /// Sorts the probes, which brings shared prefixes together, and cuts them into batches that fit the memory.
    fn batches(&self, probes: &[Probe<'_>]) -> Vec<Batch> {
        let mut order: Vec<usize> =
            (0..probes.len()).filter(|&probe| !probes[probe].sites.is_empty()).collect();
        order.sort_by_cached_key(|&probe| probes[probe].needed());
        let (mut batches, mut before, size) = (Vec::<Batch>::new(), &[][..], self.batch_tokens);
        for probe in order {
            let (ids, Probe { sites, pool, .. }) = (probes[probe].needed(), &probes[probe]);
            // The head gives a row for each position before any mean is taken.
            let rows_at = |site| if site == Site::Logits { pool.positions().len() } else { pool.rows() };
            let outputs =
                sites.iter().map(|&site| self.config().site_bytes(site, rows_at(site))).max().unwrap_or(0);
            let shared = common_prefix(std::mem::replace(&mut before, ids), ids);
            // A batch may outgrow its size by one prompt, to avoid computing a sizeable prefix again.
            let room = if 8 * shared >= size { ids.len() + size.max(shared) } else { size };
            let has_room = |batch: &&mut Batch| {
                let tokens = batch.tokens + ids.len() - shared;
                let bytes = self.demand(tokens, batch.outputs + outputs);
                tokens <= room
                    && batch.kept + pool.rows() <= 2 * room
                    && self.needs(bytes).streamed <= self.memory()
            };
            match batches.last_mut().filter(has_room) {
                Some(batch) => {
                    batch.probes.push(probe);
                    batch.tokens += ids.len() - shared;
                    batch.kept += pool.rows();
                    batch.outputs += outputs;
                }
                None => {
                    batches.push(Batch { probes: vec![probe], tokens: ids.len(), kept: pool.rows(), outputs })
                }
            }
        }
        batches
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
    /// The rows that are kept at a site.
    kept: usize,
    /// Their bytes, at the widest.
    outputs: u64,
}
