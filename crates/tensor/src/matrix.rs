//! A large matrix of which only parts are ever copied.

use std::cell::RefCell;

use tch::{Device, Kind, Tensor};

use crate::Error;
use crate::file::View;

/// Rows of another precision are converted this many at a time.
const ROWS_CONVERTED: i64 = 4_096;

/// A frozen matrix, `[rows, width]`, in its stored precision and perhaps still in its file.
/// Everything that it returns is f32 on its device, and never points into the file.
#[derive(Debug)]
pub struct Matrix {
    view: View,
    /// A copy on its GPU.
    held: RefCell<Option<Tensor>>,
    device: Device,
}

impl Matrix {
    /// Holds a tensor with two axes.
    pub fn new(tensor: Tensor) -> Result<Self, Error> {
        Self::from_view(View { tensor: tensor.f_detach()?, mapping: None }, tensor.device())
    }

    pub(crate) fn from_view(view: View, device: Device) -> Result<Self, Error> {
        view.tensor.size2()?;
        Ok(Self { view, held: RefCell::default(), device })
    }

    /// The bytes that [`hold`](Self::hold) would take on the device.
    pub fn bytes_to_hold(&self) -> u64 {
        let tensor = self.nearest();
        if tensor.device() == self.device {
            0
        } else {
            (tensor.numel() * tensor.kind().elt_size_in_bytes()) as u64
        }
    }

    /// Copies it to its GPU once, where otherwise each use sends the part that it needs. The CPU needs no copy.
    pub fn hold(&self) -> Result<(), Error> {
        if self.bytes_to_hold() > 0 {
            // Turned once it is there, if it is stored by columns.
            self.held.replace(Some(self.view.tensor.f_to_device(self.device)?.f_contiguous()?));
        }
        Ok(())
    }

    /// Frees that copy.
    pub fn release(&self) {
        self.held.take();
    }

    fn nearest(&self) -> Tensor {
        self.held.borrow().as_ref().unwrap_or(&self.view.tensor).shallow_clone()
    }

    /// The transpose, without a copy.
    pub fn transposed(mut self) -> Result<Self, Error> {
        self.release();
        self.view.tensor = self.view.tensor.f_tr()?;
        Ok(self)
    }

    /// Its rows and its width.
    pub fn shape(&self) -> [i64; 2] {
        self.view.tensor.size2().unwrap_or_default().into()
    }

    /// Whether it is still in its file, so that [`rows`](Self::rows) copies.
    pub fn is_mapped(&self) -> bool {
        self.view.mapping.is_some() && self.held.borrow().is_none()
    }

    /// Some consecutive rows, contiguous.
    pub fn rows(&self, start: i64, count: i64) -> Result<Tensor, Error> {
        let part = self.nearest().f_narrow(0, start, count)?;
        if part.is_contiguous() && !self.is_mapped() {
            return Ok(part.f_to_device(self.device)?.f_to_kind(Kind::Float)?);
        }
        // Columns of a stored matrix are gathered as they lie and then turned, which is far kinder to the caches.
        let part = if part.is_contiguous() { part } else { part.f_tr()?.f_contiguous()?.f_tr()? };
        let mut rows = Tensor::f_empty(part.size(), (Kind::Float, self.device))?;
        rows.f_copy_(&part.f_to_device(self.device)?)?;
        Ok(rows)
    }

    /// The rows with these indices.
    pub fn select(&self, indices: &Tensor) -> Result<Tensor, Error> {
        let matrix = self.nearest();
        let rows = matrix.f_index_select(0, &indices.f_to_device(matrix.device())?)?;
        Ok(rows.f_to_device(self.device)?.f_to_kind(Kind::Float)?)
    }

    /// A sparse matrix in CSR form times this one. It reads only the rows named, and keeps no gradient.
    pub fn weighted_sums(
        &self,
        indptr: &Tensor,
        indices: &Tensor,
        weights: &Tensor,
    ) -> Result<Tensor, Error> {
        // A graph would outlive the mapping.
        let (matrix, weights) = (&self.nearest(), weights.f_detach()?);
        if matrix.f_kind()? == Kind::Float && matrix.is_contiguous() && matrix.device() == self.device {
            return weighted_sums(matrix, indptr, indices, &weights);
        }
        let mut sums = Tensor::f_zeros([indptr.size1()? - 1, self.shape()[1]], (Kind::Float, self.device))?;
        for start in (0..indices.size1()?).step_by(ROWS_CONVERTED as usize) {
            let count = ROWS_CONVERTED.min(indices.size1()? - start);
            let named = indices.f_narrow(0, start, count)?.f_to_device(matrix.device())?;
            let rows = matrix.f_index_select(0, &named)?.f_to_device(self.device)?.f_to_kind(Kind::Float)?;
            let (bounds, each) = (
                indptr.f_sub_scalar(start)?.f_clamp(0, count)?,
                Tensor::f_arange(count, (Kind::Int64, self.device))?,
            );
            sums =
                sums.f_add_(&weighted_sums(&rows, &bounds, &each, &weights.f_narrow(0, start, count)?)?)?;
        }
        Ok(sums)
    }
}

/// A sparse matrix in CSR form times a dense one. The order of summation is fixed on every device.
pub fn weighted_sums(
    matrix: &Tensor,
    indptr: &Tensor,
    indices: &Tensor,
    weights: &Tensor,
) -> Result<Tensor, Error> {
    const SUM: i64 = 0;
    Ok(Tensor::f_embedding_bag(matrix, indices, indptr, false, SUM, false, Some(weights), true)?.0)
}
