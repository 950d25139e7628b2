//! What to keep of a prompt, and what comes back.

use crate::Site;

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
        match self {
            Self::Each(positions) => positions.len(),
            Self::Mean(positions) => positions.len().min(1),
        }
    }

    pub(super) fn positions(&self) -> &[usize] {
        let (Self::Each(positions) | Self::Mean(positions)) = self;
        positions
    }
}

impl Probe<'_> {
    /// The tokens that matter: none after the last position kept.
    pub(super) fn needed(&self) -> &[u32] {
        &self.ids[..self.pool.positions().iter().max().map_or(0, |last| last + 1)]
    }
}
