//! Rows in time, cut into documents.

use std::path::Path;

use dissensus_store::sha256;
use dissensus_tensor::{Matrix, TensorFile, to_vec};
use tch::{Device, Tensor};

use crate::Error;

/// Rows are read this many values at a time: 16 MB.
const VALUES_PER_BLOCK: usize = 1 << 22;

/// A series, `[time, width]`. No window of it crosses from one document into the next.
#[derive(Debug)]
pub struct Series {
    x: Matrix,
    indptr: Vec<usize>,
}

impl Series {
    /// Document `n` has the rows `indptr[n]..indptr[n + 1]`. With no bounds, all is one document.
    pub fn new(x: Tensor, indptr: Option<&[i64]>) -> Result<Self, Error> {
        if x.dim() != 2 {
            return Err(Error::Shape { found: x.size() });
        }
        Self::of(Matrix::new(x)?, indptr)
    }

    /// The tensor `x` of a safetensors file, with `indptr` if it is there. It stays in the file.
    pub fn open(file: &Path) -> Result<Self, Error> {
        let file = TensorFile::open(file)?;
        let name = &file.main_tensor();
        match file.shape(name)? {
            found if found.len() != 2 || found.contains(&0) => return Err(Error::Shape { found }),
            _ => {}
        }
        let indptr = file.has("indptr").then(|| file.integers("indptr")).transpose()?;
        Self::of(file.matrix(name, Device::Cpu)?, indptr.as_deref())
    }

    fn of(x: Matrix, indptr: Option<&[i64]>) -> Result<Self, Error> {
        let [rows, width] = x.shape();
        if width == 0 {
            return Err(Error::Shape { found: vec![rows, width] });
        }
        let indptr = indptr.map_or(vec![0, rows], <[i64]>::to_vec);
        let problem = match (indptr.first(), indptr.windows(2).position(|two| two[1] < two[0]), indptr.last())
        {
            (Some(0), None, Some(&last)) if last == rows => {
                return Ok(Self { x, indptr: indptr.into_iter().map(|end| end as usize).collect() });
            }
            (Some(first), None, Some(last)) => format!("runs from {first} to {last}"),
            (_, Some(at), _) => format!("falls after entry {at}"),
            _ => "is empty".into(),
        };
        Err(Error::Bounds { rows: rows as usize, problem })
    }

    /// Its rows and its width.
    pub fn shape(&self) -> [usize; 2] {
        self.x.shape().map(|length| length as usize)
    }

    /// The documents' bounds.
    pub fn indptr(&self) -> &[usize] {
        &self.indptr
    }

    /// All rows in order, in blocks, each with its first row's number.
    pub fn blocks(&self) -> impl Iterator<Item = Result<(usize, Tensor), Error>> {
        let ([rows, _], length) = (self.shape(), self.rows_per_block(1));
        (0..rows).step_by(length).map(move |start| Ok((start, self.rows(start..rows.min(start + length))?)))
    }

    pub(crate) fn rows(&self, rows: std::ops::Range<usize>) -> Result<Tensor, Error> {
        Ok(self.x.rows(rows.start as i64, rows.len() as i64)?)
    }

    /// For work that makes this many copies of each row.
    pub(crate) fn rows_per_block(&self, copies: usize) -> usize {
        (VALUES_PER_BLOCK / (copies * self.shape()[1])).max(1_024)
    }

    /// The rows that have `lags` before them in their document.
    pub(crate) fn window_ends(&self, lags: usize) -> Vec<usize> {
        self.indptr.windows(2).flat_map(|ends| ends[0] + lags..ends[1]).collect()
    }

    /// A hash of the values and the bounds.
    pub(crate) fn fingerprint(&self) -> Result<String, Error> {
        let mut parts = format!("{:?} {}", self.shape(), sha256(bytemuck::cast_slice(&self.indptr)));
        for block in self.blocks() {
            parts += &sha256(bytemuck::cast_slice(&to_vec(&block?.1)?));
        }
        Ok(sha256(parts.as_bytes()))
    }
}
