//! A part of the weights, which is loaded when a pass reaches it, and then kept or let go.

use std::cell::{Ref, RefCell};
use std::ops::Deref;

use crate::Error;

pub(super) struct Slot<T>(RefCell<Option<T>>);

pub(super) enum Part<'a, T> {
    Kept(Ref<'a, T>),
    /// Freed when it is dropped.
    Passing(T),
}

impl<T> Slot<T> {
    pub(super) fn empty() -> Self {
        Self(RefCell::new(None))
    }

    pub(super) fn get(&self, keep: bool, load: impl Fn() -> Result<T, Error>) -> Result<Part<'_, T>, Error> {
        if keep && self.0.borrow().is_none() {
            self.0.replace(Some(load()?));
        }
        match Ref::filter_map(self.0.borrow(), Option::as_ref).ok() {
            Some(kept) => Ok(Part::Kept(kept)),
            None => load().map(Part::Passing),
        }
    }

    /// A part stays while it is in use, as it is when an edit runs the model again.
    pub(super) fn clear(&self) {
        if let Ok(mut part) = self.0.try_borrow_mut() {
            *part = None;
        }
    }
}

impl<T> Deref for Part<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        match self {
            Self::Kept(part) => part,
            Self::Passing(part) => part,
        }
    }
}
