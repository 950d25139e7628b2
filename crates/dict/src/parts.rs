//! Sums over each example's rows, taken on their device, so that only a row for each example comes to the host.

use dissensus_stats::Reconstruction;
use dissensus_tensor::{indices, to_vec, weighted_sums};
use tch::{Device, Kind, Tensor};

use crate::Error;

/// Consecutive parts of some rows. None is empty.
pub(crate) struct Parts {
    counts: Vec<usize>,
    /// Where each starts, and where the last ends.
    bounds: Tensor,
    /// The part of each row.
    owners: Tensor,
    /// One over the size of each row's part.
    shares: Tensor,
}

impl Parts {
    pub(crate) fn new(counts: impl Iterator<Item = usize>, device: Device) -> Result<Self, Error> {
        let counts: Vec<usize> = counts.collect();
        let ends = counts.iter().scan(0, |end, count| {
            *end += count;
            Some(*end)
        });
        let owners = indices(counts.iter().enumerate().flat_map(|(part, &count)| vec![part; count]), device)?;
        let sizes = indices(counts.iter().copied(), device)?.f_index_select(0, &owners)?;
        let shares = sizes.f_to_kind(Kind::Float)?.f_reciprocal()?;
        Ok(Self { bounds: indices([0].into_iter().chain(ends), device)?, counts, owners, shares })
    }

    /// `[parts, width]`
    pub(crate) fn means(&self, rows: &Tensor) -> Result<Tensor, Error> {
        let each = Tensor::f_arange(rows.size2()?.0, (Kind::Int64, rows.device()))?;
        Ok(weighted_sums(&rows.f_detach()?.f_contiguous()?, &self.bounds, &each, &self.shares)?)
    }

    /// Each part's sum of squares.
    pub(crate) fn squares(&self, rows: &Tensor) -> Result<Vec<f64>, Error> {
        let lengths = to_vec(&rows.f_norm_scalaropt_dim(2.0, [1], false)?)?;
        let mut squares = lengths.into_iter().map(|length| f64::from(length).powi(2));
        Ok(self.counts.iter().map(|&count| squares.by_ref().take(count).sum()).collect())
    }

    /// Each part's fit to `targets`, given its squared error.
    pub(crate) fn fits(&self, targets: &Tensor, errors: &[f64]) -> Result<Vec<Reconstruction>, Error> {
        // Measured from each part's first row, so that a large mean costs no digits, and equal rows have no spread.
        let firsts = targets.f_index_select(0, &self.bounds.f_slice(0, 0, -1, 1)?)?;
        let mut apart = targets.f_sub(&firsts.f_index_select(0, &self.owners)?)?;
        let shifts = self.means(&apart)?;
        let spreads = self.squares(&apart.f_sub_(&shifts.f_index_select(0, &self.owners)?)?)?;
        let (means, width) = (to_vec(&firsts.f_add(&shifts)?)?, targets.size2()?.1 as usize);
        let fit = |(part, mean): (usize, &[f32])| Reconstruction {
            tokens: self.counts[part],
            mean: mean.iter().map(|&value| value.into()).collect(),
            spread: spreads[part],
            error: errors[part],
            ..Reconstruction::default()
        };
        Ok(means.chunks(width).enumerate().map(fit).collect())
    }
}
