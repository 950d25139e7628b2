//! Reading safetensors files one tensor at a time.
#![allow(unsafe_code, reason = "mapping a file, and showing the mapping to libtorch")]

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};

use dissensus_store::Error as StoreError;
use memmap2::{Mmap, MmapOptions};
use safetensors::tensor::{Metadata, TensorInfo};
use safetensors::{Dtype, SafeTensors};
use tch::{Device, Kind, Tensor};

use crate::{Error, Matrix};

/// An open safetensors file whose header has been checked against its length.
///
/// A loaded tensor is mapped only while it is copied to its device, so the file adds at most one
/// tensor to the memory in use. No `Tensor` that is handed out points into it.
#[derive(Debug)]
pub struct TensorFile {
    path: PathBuf,
    file: File,
    data_start: usize,
    header: Metadata,
}

/// A tensor that may point into a mapping.
#[derive(Debug)]
pub(crate) struct View {
    pub tensor: Tensor,
    pub mapping: Option<Mmap>,
}

impl TensorFile {
    /// Opens the file and reads its header.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let file = File::open(path).map_err(StoreError::io("read", path))?;
        let (header_length, header) = SafeTensors::read_metadata(&map(&file, path, &MmapOptions::new())?)
            .map_err(|error| Error::Damaged { file: path.to_owned(), problem: error.to_string() })?;
        Ok(Self { path: path.to_owned(), file, data_start: size_of::<u64>() + header_length, header })
    }

    /// Where the file lies.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The tensors' names, in the file's order.
    pub fn names(&self) -> Vec<String> {
        self.header.offset_keys()
    }

    /// `x`, or the only other tensor than `ids` and `indptr`, as a capture of one site has.
    pub fn main_tensor(&self) -> String {
        let mut names = self.names();
        names.retain(|name| name != "ids" && name != "indptr");
        names.pop().filter(|_| names.is_empty()).unwrap_or("x".into())
    }

    /// The shape of a tensor, which must exist and hold floating-point numbers.
    pub fn shape(&self, name: &str) -> Result<Vec<i64>, Error> {
        Ok(self.info(name)?.0.shape.iter().map(|&length| length as i64).collect())
    }

    /// The type that a floating-point tensor is stored in.
    pub fn kind(&self, name: &str) -> Result<Kind, Error> {
        Ok(self.info(name)?.1)
    }

    /// An entry of the file's metadata.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.header.metadata().as_ref()?.get(key).map(String::as_str)
    }

    /// Whether the file has this tensor.
    pub fn has(&self, name: &str) -> bool {
        self.header.info(name).is_some()
    }

    /// A copy of a floating-point tensor, converted to `kind`.
    pub fn load(&self, name: &str, device: Device, kind: Kind) -> Result<Tensor, Error> {
        let source = self.view(name, None, MmapOptions::new().populate())?;
        let mut loaded = Tensor::f_empty(source.tensor.size(), (kind, device))?;
        // Sent as it is stored: a copy that converts would do so on the CPU, and send twice the bytes.
        loaded.f_copy_(&source.tensor.f_to_device(device)?)?;
        Ok(loaded)
    }

    /// A copy of some rows of a matrix, in the order given. No others are read.
    pub fn load_rows(&self, name: &str, rows: &[usize], device: Device, kind: Kind) -> Result<Tensor, Error> {
        let shape = self.shape(name)?;
        let width = match shape[..] {
            [count, width] if rows.iter().all(|&row| row < count as usize) => width,
            _ => return Err(Error::NoSuchRows { file: self.path.clone(), name: name.to_owned(), shape }),
        };
        let (loaded, mut filled) = (Tensor::f_empty([rows.len() as i64, width], (kind, device))?, 0);
        for run in rows.chunk_by(|row, next| row + 1 == *next) {
            let source = self.view(name, Some(run[0]..run[0] + run.len()), MmapOptions::new().populate())?;
            loaded.f_narrow(0, filled, run.len() as i64)?.f_copy_(&source.tensor.f_to_device(device)?)?;
            filled += run.len() as i64;
        }
        Ok(loaded)
    }

    /// Has the system read a tensor into its cache of files in the background, if it will.
    pub fn prefetch(&self, name: &str) {
        let (Some(info), Ok(file)) = (self.header.info(name), self.file.try_clone()) else { return };
        let bytes = self.data_start + info.data_offsets.0..self.data_start + info.data_offsets.1;
        std::thread::Builder::new().spawn(move || read_ahead(&file, bytes)).ok();
    }

    /// The values of a tensor of 32-bit or 64-bit integers.
    pub fn integers(&self, name: &str) -> Result<Vec<i64>, Error> {
        let info = self.header.info(name).ok_or_else(|| self.missing(name))?;
        let (start, end) = info.data_offsets;
        let bytes = map(
            &self.file,
            &self.path,
            MmapOptions::new().offset((self.data_start + start) as u64).len(end - start),
        )?;
        match info.dtype {
            Dtype::I64 | Dtype::U64 => Ok(bytemuck::pod_collect_to_vec(&bytes)),
            Dtype::I32 | Dtype::U32 => {
                Ok(bytemuck::pod_collect_to_vec::<u8, i32>(&bytes).into_iter().map(i64::from).collect())
            }
            other => Err(Error::NotInteger {
                file: self.path.clone(),
                name: name.to_owned(),
                dtype: other.to_string(),
            }),
        }
    }

    /// A matrix for use on `device`. It stays in the file, mapped for as long as it lives.
    pub fn matrix(&self, name: &str, device: Device) -> Result<Matrix, Error> {
        Matrix::from_view(self.view(name, None, &mut MmapOptions::new())?, device)
    }

    /// `rows`, if given, lie within the tensor's first axis.
    fn view(&self, name: &str, rows: Option<Range<usize>>, options: &mut MmapOptions) -> Result<View, Error> {
        let (mut shape, (info, stored)) = (self.shape(name)?, self.info(name)?);
        let (mut start, mut end) =
            (self.data_start + info.data_offsets.0, self.data_start + info.data_offsets.1);
        if let Some(rows) = rows {
            let row_bytes = (end - start) / shape[0] as usize;
            (start, end, shape[0]) =
                (start + rows.start * row_bytes, start + rows.end * row_bytes, rows.len() as i64);
        }
        // Touching a mapping past the end of a file kills the process.
        if self.file.metadata().map_err(StoreError::io("read", &self.path))?.len() < end as u64 {
            return Err(Error::Damaged { file: self.path.clone(), problem: "it shrank while in use".into() });
        }
        let bytes = map(&self.file, &self.path, options.offset(start as u64).len(end - start))?;
        if !start.is_multiple_of(stored.elt_size_in_bytes()) {
            return Ok(View { tensor: Tensor::f_from_data_size(&bytes, &shape, stored)?, mapping: None });
        }
        let count = (bytes.len() / stored.elt_size_in_bytes()) as i64;
        // SAFETY: the header was checked to give exactly these bytes for this shape and type, and they are
        // aligned. A `View` is only read, never leaves this crate, and drops its tensor before its mapping.
        let flat = unsafe { Tensor::f_from_blob(bytes.as_ptr(), &[count], &[1], stored, Device::Cpu)? };
        Ok(View { tensor: flat.f_view(&shape[..])?, mapping: Some(bytes) })
    }

    fn missing(&self, name: &str) -> Error {
        Error::MissingTensor { file: self.path.clone(), name: name.to_owned() }
    }

    fn info(&self, name: &str) -> Result<(&TensorInfo, Kind), Error> {
        let info = self.header.info(name).ok_or_else(|| self.missing(name))?;
        let kind = match info.dtype {
            Dtype::F64 => Kind::Double,
            Dtype::F32 => Kind::Float,
            Dtype::F16 => Kind::Half,
            Dtype::BF16 => Kind::BFloat16,
            other => {
                return Err(Error::NotFloat {
                    file: self.path.clone(),
                    name: name.to_owned(),
                    dtype: other.to_string(),
                });
            }
        };
        Ok((info, kind))
    }
}

#[cfg(target_os = "linux")]
fn read_ahead(file: &File, bytes: Range<usize>) {
    use rustix::fs::{Advice, fadvise};
    // The system cuts a longer request short.
    const STEP: usize = 128 << 10;
    let length = std::num::NonZeroU64::new(STEP as u64);
    bytes.step_by(STEP).try_for_each(|at| fadvise(file, at as u64, length, Advice::WillNeed)).ok();
}

/// Other systems lack `fadvise`, or rustix leaves it out.
#[cfg(not(target_os = "linux"))]
fn read_ahead(_file: &File, _bytes: Range<usize>) {}

fn map(file: &File, path: &Path, options: &MmapOptions) -> Result<Mmap, StoreError> {
    // SAFETY: the mapping is read-only. As in every reader that maps files, another
    // process must not cut the file short meanwhile.
    unsafe { options.map(file) }.map_err(StoreError::io("read", path))
}
