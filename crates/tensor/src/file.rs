//! Reading safetensors files one tensor at a time.
#![allow(unsafe_code, reason = "mapping a file, and showing the mapping to libtorch")]

use std::fs::File;
use std::path::{Path, PathBuf};

use dissensus_store::Error as StoreError;
use memmap2::{Mmap, MmapOptions};
use safetensors::tensor::{Metadata, TensorInfo};
use safetensors::{Dtype, SafeTensors};
use tch::{Device, Kind, Tensor};

use crate::Error;

/// An open safetensors file whose header has been checked against its length.
///
/// A tensor is mapped only while it is copied to its device. So the file adds at most one tensor to
/// the memory in use, and nothing that is handed out points into it.
#[derive(Debug)]
pub struct TensorFile {
    path: PathBuf,
    file: File,
    data_start: usize,
    header: Metadata,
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

    /// The shape of a tensor, which must exist and hold floating-point numbers.
    pub fn shape(&self, name: &str) -> Result<Vec<i64>, Error> {
        Ok(self.info(name)?.0.shape.iter().map(|&length| length as i64).collect())
    }

    /// A copy of a floating-point tensor, converted to `kind`.
    pub fn load(&self, name: &str, device: Device, kind: Kind) -> Result<Tensor, Error> {
        let (shape, (info, stored)) = (self.shape(name)?, self.info(name)?);
        let mut loaded = Tensor::f_empty(&shape, (kind, device))?;
        let (start, end) = (self.data_start + info.data_offsets.0, self.data_start + info.data_offsets.1);
        // Touching a mapping past the end of a file kills the process.
        if self.file.metadata().map_err(StoreError::io("read", &self.path))?.len() < end as u64 {
            return Err(Error::Damaged { file: self.path.clone(), problem: "it shrank while in use".into() });
        }
        let bytes =
            map(&self.file, &self.path, MmapOptions::new().offset(start as u64).len(end - start).populate())?;
        let source = if start.is_multiple_of(stored.elt_size_in_bytes()) {
            // SAFETY: the header was checked to give exactly these bytes for this shape and type, they are
            // aligned, and `source` is only read, and dropped before `bytes`.
            unsafe {
                Tensor::f_from_blob(bytes.as_ptr(), &[loaded.numel() as i64], &[1], stored, Device::Cpu)?
            }
        } else {
            Tensor::f_from_data_size(&bytes, &shape, stored)?
        };
        loaded.f_copy_(&source.f_view(&shape[..])?)?;
        Ok(loaded)
    }

    fn info(&self, name: &str) -> Result<(&TensorInfo, Kind), Error> {
        let missing = || Error::MissingTensor { file: self.path.clone(), name: name.to_owned() };
        let info = self.header.info(name).ok_or_else(missing)?;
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

fn map(file: &File, path: &Path, options: &MmapOptions) -> Result<Mmap, StoreError> {
    // SAFETY: the mapping is read-only and short-lived. As in every reader that maps files, another
    // process must not cut the file short meanwhile.
    unsafe { options.map(file) }.map_err(StoreError::io("read", path))
}
