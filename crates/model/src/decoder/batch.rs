//! What blocks need to know of a batch. It holds no weights, so one block can serve many batches.

use std::cell::RefCell;
use std::rc::Rc;

use dissensus_tensor::indices;
use tch::{Device, Tensor};

use super::plan::Plan;
use super::rotary::Rotation;
use crate::Error;
use crate::config::{Attending, Rope};
use crate::packing::Packing;

/// Blocks are of one kind or a few, so what each kind needs is made when the first of them asks.
type Made<Key, Value> = RefCell<Vec<(Key, Rc<Value>)>>;

pub(super) struct Batch {
    pub packing: Rc<Packing>,
    /// By the numbers of heads and of key-value heads.
    plans: Made<[usize; 2], Plan>,
    rotations: Made<(Rope, usize), Rotation>,
    device: Device,
}

/// The rows that a narrowed block computes queries for, and carries on with.
pub(super) struct Asking {
    pub rows: Tensor,
    listed: Vec<usize>,
}

/// The rows of `x` that a block carries on with, which are all of them unless it is narrowed.
pub(super) fn asked(asking: Option<&Asking>, x: &Tensor) -> Result<Tensor, Error> {
    Ok(asking.map_or(Ok(x.shallow_clone()), |asking| x.f_index_select(0, &asking.rows))?)
}

impl Batch {
    pub(super) fn new(packing: Rc<Packing>, device: Device) -> Self {
        Self { packing, plans: Made::default(), rotations: Made::default(), device }
    }

    pub(super) fn plan(&self, heads: [usize; 2], asking: Option<&Asking>) -> Result<Rc<Plan>, Error> {
        let plan = |rows: &[usize]| Ok(Plan::new(heads, &self.packing, rows));
        match asking {
            Some(asking) => plan(&asking.listed).map(Rc::new),
            None => once(&self.plans, heads, || plan(&Vec::from_iter(0..self.packing.ids.len()))),
        }
    }

    pub(super) fn rotation(
        &self,
        &Attending { rope, head_width, .. }: &Attending,
    ) -> Result<Option<Rc<Rotation>>, Error> {
        let rotation = |rope| {
            once(&self.rotations, (rope, head_width), || {
                Rotation::new(rope, head_width, &self.packing.positions, self.device)
            })
        };
        rope.map(rotation).transpose()
    }

    pub(super) fn asking(&self, rows: &[usize]) -> Result<Asking, Error> {
        Ok(Asking { rows: indices(rows.iter().copied(), self.device)?, listed: rows.to_vec() })
    }
}

fn once<Key: PartialEq, Value>(
    made: &Made<Key, Value>,
    key: Key,
    make: impl FnOnce() -> Result<Value, Error>,
) -> Result<Rc<Value>, Error> {
    if let Some((_, known)) = made.borrow().iter().find(|(own, _)| *own == key) {
        return Ok(Rc::clone(known));
    }
    let new = Rc::new(make()?);
    made.borrow_mut().push((key, Rc::clone(&new)));
    Ok(new)
}
