//! Pooling a batch's rows on the device as the pass reaches each site.

use std::cell::RefCell;
use std::collections::BTreeMap;

use dissensus_tensor::to_vec;
use tch::Tensor;

use crate::decoder::{Flow, Hooks, Narrowing, Stop, indices};
use crate::{Captured, Error, Point, Pool, Site};

/// Fails without a reason, which the caller keeps.
pub(super) type Sink<'a> = dyn FnMut(Captured<'_>) -> Result<(), ()> + 'a;

/// One probe in a batch.
pub(super) struct Member<'a> {
    pub probe: usize,
    pub pool: &'a Pool,
    /// The row of each of the pool's positions.
    pub rows: Vec<usize>,
}

pub(super) struct Pooler<'a> {
    pub members: Vec<Member<'a>>,
    /// The members that read each site still to come.
    pub readers: BTreeMap<Site, Vec<usize>>,
    pub narrowing: Narrowing,
    pub sink: &'a RefCell<Sink<'a>>,
}

impl Hooks for Pooler<'_> {
    fn at(&mut self, site: Site, x: Tensor) -> Flow<Tensor> {
        let Some(readers) = self.readers.remove(&site) else { return Ok(x) };
        let readers = || readers.iter().map(|&member| &self.members[member]);
        let narrowed = site > Site::Block(self.narrowing.block, Point::ResidPre);
        let row_in_x =
            |row: usize| if narrowed { self.narrowing.rows.partition_point(|&kept| kept < row) } else { row };
        let (mut rows, mut starts) = (Vec::new(), Vec::new());
        for reader in readers() {
            let each = reader.rows.len() / reader.pool.rows();
            starts.extend((0..reader.pool.rows()).map(|bag| rows.len() + bag * each));
            rows.extend(reader.rows.iter().map(|&row| row_in_x(row)));
        }
        const MEAN: i64 = 1;
        let (rows, starts) = (indices(rows, x.device())?, indices(starts, x.device())?);
        let pooled =
            Tensor::f_embedding_bag::<Tensor>(&x, &rows, &starts, false, MEAN, false, None, false)?.0;

        let (pooled, width) = (to_vec(&pooled)?, x.size2()?.1 as usize);
        let mut rest = &pooled[..];
        for &Member { probe, pool, .. } in readers() {
            let values;
            (values, rest) = rest.split_at(pool.rows() * width);
            if !values.iter().all(|value| value.is_finite()) {
                return Err(Error::NotFinite { site, prompt: probe }.into());
            }
            self.sink.borrow_mut()(Captured { probe, site, values }).map_err(|()| Stop::Cancelled)?;
        }
        if self.readers.is_empty() { Err(Stop::Done) } else { Ok(x) }
    }
}
