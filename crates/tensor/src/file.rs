//! Reading the files of safetensors and `torch.save`, one tensor at a time.
#![allow(unsafe_code, reason = "mapping a file, and showing the mapping to libtorch")]

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};

use dissensus_store::Error as StoreError;
use memmap2::{Mmap, MmapOptions};
use safetensors::{Dtype, SafeTensors};
use tch::{Device, Kind, Tensor};

use crate::mapped::owning;
use crate::{Error, Matrix, torch};

/// An open file of tensors whose header has been checked against its length.
///
/// A loaded tensor is mapped only while it is copied to its device, so the file adds at most one
/// tensor to the memory in use.
#[derive(Debug)]
pub struct TensorFile {
    path: PathBuf,
    file: File,
    contents: Contents,
}

#[derive(Debug, Default)]
pub(crate) struct Contents {
    /// In the file's order.
    names: Vec<String>,
    entries: HashMap<String, Entry>,
    pub metadata: HashMap<String, String>,
}

/// Where one tensor lies.
#[derive(Debug)]
pub(crate) struct Entry {
    dtype: Dtype,
    shape: Vec<usize>,
    /// Absent if it lies row after row.
    strides: Option<Vec<usize>>,
    /// From its first element to its last.
    bytes: Range<usize>,
}

impl Contents {
    fn of_safetensors(path: &Path, bytes: &[u8]) -> Result<Self, Error> {
        let (length, header) = SafeTensors::read_metadata(bytes)
            .map_err(|error| Error::Damaged { file: path.to_owned(), problem: error.to_string() })?;
        let (mut contents, start) = (
            Self { metadata: header.metadata().clone().unwrap_or_default(), ..Self::default() },
            size_of::<u64>() + length,
        );
        for (name, info) in
            header.offset_keys().into_iter().filter_map(|name| Some((name.clone(), header.info(&name)?)))
        {
            let bytes = start + info.data_offsets.0..start + info.data_offsets.1;
            contents
                .insert(name, Entry { dtype: info.dtype, shape: info.shape.clone(), strides: None, bytes });
        }
        Ok(contents)
    }

    pub(crate) fn insert(&mut self, name: String, entry: Entry) {
        if self.entries.insert(name.clone(), entry).is_none() {
            self.names.push(name);
        }
    }
}

impl Entry {
    /// The strides have been checked to stay within the bytes.
    pub(crate) fn strided(dtype: Dtype, shape: Vec<usize>, strides: Vec<usize>, bytes: Range<usize>) -> Self {
        let is_plain = (0..shape.len()).all(|axis| {
            shape[axis + 1..].iter().try_fold(1_usize, |a, &b| a.checked_mul(b)) == Some(strides[axis])
        });
        Self { dtype, shape, strides: (!is_plain).then_some(strides), bytes }
    }
}

/// A tensor that may point into a mapping.
#[derive(Debug)]
pub(crate) struct View {
    pub tensor: Tensor,
    pub mapping: Option<Mmap>,
}

impl TensorFile {
    /// Opens the file and reads its header. A name that ends in `.pt`, `.pth` or `.bin` is that of a file of `torch.save`,
    /// in which nothing is ever executed. The keys of its nested dicts are joined with dots, and its texts and whole numbers
    /// are its [metadata](Self::metadata).
    pub fn open(path: &Path) -> Result<Self, Error> {
        let file = File::open(path).map_err(StoreError::io("read", path))?;
        let bytes = map(&file, path, &MmapOptions::new())?;
        // Our commands write safetensors under whatever name they are given.
        let contents = match torch::is_named_so(path) && bytes.get(size_of::<u64>()) != Some(&b'{') {
            true => torch::read(path, &file, &bytes)?,
            false => Contents::of_safetensors(path, &bytes)?,
        };
        Ok(Self { path: path.to_owned(), file, contents })
    }

    /// Whether it is a ZIP archive in which every entry has its recorded checksum. It reads the whole file.
    pub fn has_intact_archive(&self) -> bool {
        torch::is_intact(&self.file)
    }

    /// Where the file lies.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The tensors' names, in the file's order.
    pub fn names(&self) -> Vec<String> {
        self.contents.names.clone()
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
        self.contents.metadata.get(key).map(String::as_str)
    }

    /// Whether the file has this tensor.
    pub fn has(&self, name: &str) -> bool {
        self.contents.entries.contains_key(name)
    }

    /// A copy of a floating-point tensor, converted to `kind`.
    pub fn load(&self, name: &str, device: Device, kind: Kind) -> Result<Tensor, Error> {
        let source = self.view(name, None, MmapOptions::new().populate())?;
        let mut loaded = Tensor::f_empty(source.tensor.size(), (kind, device))?;
        // Sent as it is stored: a copy that converts would do so on the CPU, and send twice the bytes.
        loaded.f_copy_(&source.tensor.f_to_device(device)?)?;
        Ok(loaded)
    }

    /// A floating-point tensor in the type that it is stored in. On the CPU it is the file's own pages, mapped until the
    /// last view of it is dropped, so it takes no time to load, and processes share it.
    ///
    /// # Safety
    ///
    /// It must never be written to.
    pub unsafe fn share(&self, name: &str, device: Device) -> Result<Tensor, Error> {
        match self.view(name, None, MmapOptions::new().populate())? {
            View { tensor, mapping: Some(mapping) } if device == Device::Cpu => owning(&tensor, mapping),
            view => Ok(view.tensor.f_to_device(device)?),
        }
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
        let (Some(info), Ok(file)) = (self.contents.entries.get(name), self.file.try_clone()) else { return };
        let bytes = info.bytes.clone();
        std::thread::Builder::new().spawn(move || read_ahead(&file, bytes)).ok();
    }

    /// The values of a tensor of 32-bit or 64-bit integers.
    pub fn integers(&self, name: &str) -> Result<Vec<i64>, Error> {
        let info = self
            .contents
            .entries
            .get(name)
            .filter(|info| info.strides.is_none())
            .ok_or_else(|| self.missing(name))?;
        let bytes = map(
            &self.file,
            &self.path,
            MmapOptions::new().offset(info.bytes.start as u64).len(info.bytes.len()),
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
        let Range { mut start, mut end } = info.bytes;
        if let Some(rows) = rows.as_ref().filter(|_| info.strides.is_none()) {
            let row_bytes = (end - start) / shape[0] as usize;
            (start, end, shape[0]) =
                (start + rows.start * row_bytes, start + rows.end * row_bytes, rows.len() as i64);
        }
        let arranged = |flat: Tensor| {
            let Some(strides) = &info.strides else { return flat.f_view(&shape[..]) };
            let whole = flat.f_as_strided(
                &shape[..],
                strides.iter().map(|&stride| stride as i64).collect::<Vec<_>>(),
                0,
            )?;
            rows.iter().try_fold(whole, |whole, rows| whole.f_narrow(0, rows.start as i64, rows.len() as i64))
        };
        // Touching a mapping past the end of a file kills the process.
        if self.file.metadata().map_err(StoreError::io("read", &self.path))?.len() < end as u64 {
            return Err(Error::Damaged { file: self.path.clone(), problem: "it shrank while in use".into() });
        }
        let bytes = map(&self.file, &self.path, options.offset(start as u64).len(end - start))?;
        let count = (bytes.len() / stored.elt_size_in_bytes()) as i64;
        if !start.is_multiple_of(stored.elt_size_in_bytes()) {
            return Ok(View {
                tensor: arranged(Tensor::f_from_data_size(&bytes, &[count], stored)?)?,
                mapping: None,
            });
        }
        // SAFETY: the header was checked to give exactly these bytes for this shape and type, and they are
        // aligned. A `View` is only read, never leaves this crate, and drops its tensor before its mapping.
        let flat = unsafe { Tensor::f_from_blob(bytes.as_ptr(), &[count], &[1], stored, Device::Cpu)? };
        Ok(View { tensor: arranged(flat)?, mapping: Some(bytes) })
    }

    fn missing(&self, name: &str) -> Error {
        Error::MissingTensor { file: self.path.clone(), name: name.to_owned() }
    }

    fn info(&self, name: &str) -> Result<(&Entry, Kind), Error> {
        let info = self.contents.entries.get(name).ok_or_else(|| self.missing(name))?;
        let refusal = || Error::NotFloat {
            file: self.path.clone(),
            name: name.to_owned(),
            dtype: info.dtype.to_string(),
        };
        Ok((info, float_kind(info.dtype).ok_or_else(refusal)?))
    }
}

pub(crate) fn float_kind(dtype: Dtype) -> Option<Kind> {
    match dtype {
        Dtype::F64 => Some(Kind::Double),
        Dtype::F32 => Some(Kind::Float),
        Dtype::F16 => Some(Kind::Half),
        Dtype::BF16 => Some(Kind::BFloat16),
        _ => None,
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
