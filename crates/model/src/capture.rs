//! Pooled states from any number of prompts, one batch at a time.

use std::collections::BTreeMap;

use dissensus_tensor::to_vec;
use tch::{Kind, Tensor};

use crate::decoder::{Flow, Hooks, Narrowing, Packing, Stop, common_prefix, indices};
use crate::{Error, Model, Point, Site};

/// What to keep of one prompt.
#[derive(Debug, Clone)]
pub struct Probe<'a> {
    /// The prompt's tokens.
    pub ids: &'a [u32],
    /// The sites to read. A batch runs as deep as its deepest site.
    pub sites: &'a [Site],
    /// The positions to keep, and how.
    pub pool: Pool,
}

/// How a prompt's positions become rows.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Pool {
    /// One row for each of these positions.
    Each(Vec<usize>),
    /// One row, the mean over these positions.
    Mean(Vec<usize>),
}

/// One probe's result at one site.
#[derive(Debug, Clone, Copy)]
pub struct Captured<'a> {
    /// The probe's index.
    pub probe: usize,
    /// Where it was read.
    pub site: Site,
    /// The pooled rows, end to end. All are finite.
    pub values: &'a [f32],
}

impl Pool {
    /// The last position of a prompt.
    pub fn last(ids: &[u32]) -> Self {
        Self::Each(ids.len().checked_sub(1).into_iter().collect())
    }

    /// The number of rows that it makes.
    pub fn rows(&self) -> usize {
        self.bags().len()
    }

    fn positions(&self) -> &[usize] {
        let (Self::Each(positions) | Self::Mean(positions)) = self;
        positions
    }

    /// The positions behind each row.
    fn bags(&self) -> std::slice::Chunks<'_, usize> {
        match self {
            Self::Each(positions) => positions.chunks(1),
            Self::Mean(positions) => positions.chunks(positions.len().max(1)),
        }
    }
}

impl Probe<'_> {
    /// The tokens that matter: none after the last position kept.
    fn needed(&self) -> &[u32] {
        &self.ids[..self.pool.positions().iter().max().map_or(0, |last| last + 1)]
    }
}

impl Model {
    /// Hands each probe's rows at each of its sites to `sink`, in no set order.
    ///
    /// Prompts are sorted and packed so that a prefix is computed once in each batch, nothing past
    /// the deepest site runs, and pooling happens on the device. Memory holds one batch.
    pub fn capture<E: From<Error>>(
        &self,
        probes: &[Probe<'_>],
        mut sink: impl FnMut(Captured<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        probes.iter().enumerate().try_for_each(|(index, probe)| self.check_probe(index, probe))?;
        probes
            .iter()
            .flat_map(|probe| probe.sites)
            .max()
            .map_or(Ok(()), |&site| self.decoder.check_memory(site))?;
        let _no_gradients = tch::no_grad_guard();
        let mut refusal = None;
        for batch in batches(probes, self.batch_tokens) {
            self.capture_batch(probes, &batch, &mut |captured| {
                sink(captured).map_err(|error| refusal = Some(error))
            })?;
            refusal.take().map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    /// The number of tokens that [`capture`](Self::capture) computes for these probes.
    pub fn tokens_computed(&self, probes: &[Probe<'_>]) -> Result<usize, Error> {
        probes.iter().enumerate().try_for_each(|(index, probe)| self.check_probe(index, probe))?;
        Ok(batches(probes, self.batch_tokens).iter().map(|batch| pack(probes, batch).ids.len()).sum())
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

    fn capture_batch(&self, probes: &[Probe<'_>], batch: &[usize], sink: &mut Sink<'_>) -> Result<(), Error> {
        let packing = pack(probes, batch);
        let mut readers: BTreeMap<Site, Vec<Reader<'_>>> = BTreeMap::new();
        for (&probe, path) in batch.iter().zip(&packing.paths) {
            for &site in probes[probe].sites {
                readers.entry(site).or_default().push(Reader { probe, pool: &probes[probe].pool, path });
            }
        }
        let block = match readers.last_key_value() {
            Some((Site::Block(block, _), _)) => *block,
            _ => self.config().blocks() - 1,
        };
        let narrow = readers.range(Site::Block(block, Point::Pattern)..).flat_map(|(_, readers)| readers);
        let mut rows: Vec<usize> =
            narrow.flat_map(|reader| reader.pool.positions().iter().map(|&at| reader.path[at])).collect();
        rows.sort_unstable();
        rows.dedup();
        let narrowing = Narrowing { block, rows };
        self.decoder.forward(&packing, Some(&narrowing), &mut Pooler { readers, narrowing: &narrowing, sink })
    }
}

fn pack(probes: &[Probe<'_>], batch: &[usize]) -> Packing {
    Packing::shared(&batch.iter().map(|&probe| probes[probe].needed()).collect::<Vec<_>>())
}

/// Sorts the probes, which brings shared prefixes together, and cuts them into batches.
fn batches(probes: &[Probe<'_>], batch_tokens: usize) -> Vec<Vec<usize>> {
    let mut order: Vec<usize> = (0..probes.len()).filter(|&probe| !probes[probe].sites.is_empty()).collect();
    order.sort_by_cached_key(|&probe| probes[probe].needed());
    let mut batches: Vec<Vec<usize>> = Vec::new();
    let (mut computed, mut kept, mut before) = (0, 0, &[][..]);
    for probe in order {
        let (ids, rows) = (probes[probe].needed(), probes[probe].pool.rows());
        let shared = common_prefix(before, ids);
        // A batch may outgrow its size by one prompt, to avoid computing a sizeable prefix again.
        let room =
            if 8 * shared >= batch_tokens { ids.len() + batch_tokens.max(shared) } else { batch_tokens };
        (computed, kept, before) = (computed + ids.len() - shared, kept + rows, ids);
        match batches.last_mut() {
            Some(batch) if computed <= room && kept <= 2 * room => batch.push(probe),
            _ => {
                batches.push(vec![probe]);
                (computed, kept) = (ids.len(), rows);
            }
        }
    }
    batches
}

/// Fails without a reason, which the caller keeps.
type Sink<'a> = dyn FnMut(Captured<'_>) -> Result<(), ()> + 'a;

struct Reader<'a> {
    probe: usize,
    pool: &'a Pool,
    path: &'a [usize],
}

struct Pooler<'a, 'b> {
    readers: BTreeMap<Site, Vec<Reader<'a>>>,
    narrowing: &'a Narrowing,
    sink: &'a mut Sink<'b>,
}

impl Hooks for Pooler<'_, '_> {
    fn at(&mut self, site: Site, x: Tensor) -> Flow<Tensor> {
        let Some(readers) = self.readers.remove(&site) else { return Ok(x) };
        let narrowed = site > Site::Block(self.narrowing.block, Point::ResidPre);
        let row_in_x =
            |row: usize| if narrowed { self.narrowing.rows.partition_point(|&kept| kept < row) } else { row };
        let (mut rows, mut starts) = (Vec::new(), Vec::new());
        for reader in &readers {
            for bag in reader.pool.bags() {
                starts.push(rows.len());
                rows.extend(bag.iter().map(|&position| row_in_x(reader.path[position])));
            }
        }
        const MEAN: i64 = 1;
        let (rows, starts) = (indices(rows, x.device())?, indices(starts, x.device())?);
        let pooled = Tensor::f_embedding_bag::<Tensor>(
            &x.f_to_kind(Kind::Float)?,
            &rows,
            &starts,
            false,
            MEAN,
            false,
            None,
            false,
        )?
        .0;

        let (pooled, width) = (to_vec(&pooled)?, x.size2()?.1 as usize);
        let mut rest = &pooled[..];
        for Reader { probe, pool, .. } in readers {
            let values;
            (values, rest) = rest.split_at(pool.rows() * width);
            if !values.iter().all(|value| value.is_finite()) {
                return Err(Error::NotFinite { site, prompt: probe }.into());
            }
            (self.sink)(Captured { probe, site, values }).map_err(|()| Stop::Done)?;
        }
        if self.readers.is_empty() { Err(Stop::Done) } else { Ok(x) }
    }
}
