//! How much of some vectors survives the trip through their descriptions.

use serde::Serialize;
use tch::{Kind, Tensor};

use crate::Error;

/// Each figure stands beside its control, in which every vector gets the other vectors' descriptions.
/// One vector alone has no control and no variance.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Scores {
    /// The mean cosine of a vector with its reconstruction.
    pub cosine: f64,
    /// The same with the others' reconstructions.
    pub swapped_cosine: Option<f64>,
    /// The variance explained among these vectors, with them and their reconstructions at one length.
    pub explained: Option<f64>,
    /// The same with the others' reconstructions.
    pub swapped_explained: Option<f64>,
    /// Each vector's cosine and control.
    #[serde(skip)]
    pub each: Vec<(f64, Option<f64>)>,
}

impl Scores {
    /// Both are `[rows, width]`, with a row or more.
    pub fn of(vectors: &Tensor, reconstructions: &Tensor) -> Result<Self, Error> {
        let (vectors, found) =
            (directions("vector", vectors)?, directions("reconstruction", reconstructions)?);
        let own = vectors.f_mul(&found)?.f_sum_dim_intlist(1, false, None)?;
        let all = Vec::<f64>::try_from(vectors.f_mv(&found.f_sum_dim_intlist(0, false, None)?)?)?;
        let count = all.len() as f64;
        let with_control = |(own, all): (f64, f64)| (own, (count > 1.0).then(|| (all - own) / (count - 1.0)));
        let each: Vec<_> = Vec::<f64>::try_from(own)?.into_iter().zip(all).map(with_control).collect();
        let cosine = each.iter().map(|row| row.0).sum::<f64>() / count;
        let swapped_cosine = each.iter().map(|row| row.1).sum::<Option<f64>>().map(|sum| sum / count);
        let variance =
            1.0 - vectors.f_mean_dim(0, false, None)?.f_square()?.f_sum(None)?.f_double_value(&[])?;
        let explained = |cosine: f64| (variance > 1e-9).then(|| 1.0 - 2.0 * (1.0 - cosine) / variance);
        Ok(Self {
            cosine,
            swapped_cosine,
            explained: explained(cosine),
            swapped_explained: swapped_cosine.and_then(explained),
            each,
        })
    }
}

/// At unit length, in f64. A row that has no direction is refused.
pub(crate) fn directions(what: &'static str, rows: &Tensor) -> Result<Tensor, Error> {
    let rows = rows.f_to_kind(Kind::Double)?;
    let lengths = rows.f_norm_scalaropt_dim(2.0, [1], true)?;
    match Vec::<f64>::try_from(lengths.f_view(-1)?)?
        .into_iter()
        .enumerate()
        .find(|(_, length)| !length.is_normal())
    {
        Some((row, length)) => Err(Error::BadVector {
            what,
            row,
            problem: if length.is_finite() { "zero" } else { "not finite" },
        }),
        None => Ok(rows.f_div(&lengths)?),
    }
}
