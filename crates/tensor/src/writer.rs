//! Writing a safetensors file piece by piece, in any order, so that it need not fit in memory.

use std::collections::BTreeMap;
use std::io::{Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;

use dissensus_store::{AtomicFile, Error as StoreError};
use serde_json::{Map, json};

use crate::Error;

/// A type that a written tensor can hold.
pub trait Element: bytemuck::Pod {
    /// Its name in a safetensors header.
    const NAME: &'static str;
}

impl Element for f32 {
    const NAME: &'static str = "F32";
}

impl Element for i64 {
    const NAME: &'static str = "I64";
}

/// The name, type and shape of a tensor to be written.
#[derive(Debug, Clone)]
pub struct Layout {
    name: String,
    dtype: &'static str,
    element_bytes: usize,
    shape: Vec<usize>,
}

impl Layout {
    /// A tensor of `T`.
    pub fn of<T: Element>(name: impl Into<String>, shape: &[usize]) -> Self {
        Self { name: name.into(), dtype: T::NAME, element_bytes: size_of::<T>(), shape: shape.to_vec() }
    }

    /// An f32 tensor of this one's shape.
    pub fn like(name: impl Into<String>, tensor: &tch::Tensor) -> Self {
        Self::of::<f32>(name, &tensor.size().iter().map(|&length| length as usize).collect::<Vec<_>>())
    }
}

/// A safetensors file that appears at its path only once every row is written.
#[derive(Debug)]
pub struct TensorWriter {
    output: AtomicFile,
    data_start: usize,
    slots: Vec<Slot>,
}

#[derive(Debug)]
struct Slot {
    layout: Layout,
    bytes: Range<usize>,
    written: usize,
}

impl TensorWriter {
    /// Declares the tensors and the metadata.
    pub fn create(
        path: &Path,
        mut layouts: Vec<Layout>,
        metadata: &BTreeMap<&str, String>,
    ) -> Result<Self, Error> {
        // Widest first keeps every tensor aligned.
        layouts.sort_by_key(|layout| std::cmp::Reverse(layout.element_bytes));
        let mut header = Map::from_iter([("__metadata__".to_owned(), json!(metadata))]);
        let mut slots: Vec<Slot> = Vec::new();
        for layout in layouts {
            let start = slots.last().map_or(0, |slot| slot.bytes.end);
            let end = start + layout.element_bytes * layout.shape.iter().product::<usize>();
            let entry = json!({"dtype": layout.dtype, "shape": layout.shape, "data_offsets": [start, end]});
            if header.insert(layout.name.clone(), entry).is_some() {
                return Err(Error::Misfit { file: path.to_owned(), name: layout.name });
            }
            slots.push(Slot { layout, bytes: start..end, written: 0 });
        }
        let mut header = json!(header).to_string().into_bytes();
        header.resize(header.len().next_multiple_of(8), b' ');
        let head = [&(header.len() as u64).to_le_bytes()[..], &header].concat();
        let output = AtomicFile::create(path)?;
        output.file().write_all(&head).map_err(StoreError::io("write", path))?;
        Ok(Self { output, data_start: head.len(), slots })
    }

    /// Writes whole rows of a tensor, starting at `row` of its first axis. Each row is written once.
    pub fn write<T: Element>(&mut self, name: &str, row: usize, values: &[T]) -> Result<(), Error> {
        let misfit = || Error::Misfit { file: self.output.path().to_owned(), name: name.to_owned() };
        let slot = self.slots.iter_mut().find(|slot| slot.layout.name == name).ok_or_else(misfit)?;
        let bytes: &[u8] = bytemuck::cast_slice(values);
        let start =
            slot.bytes.start + row * size_of::<T>() * slot.layout.shape.iter().skip(1).product::<usize>();
        if slot.layout.dtype != T::NAME || start + bytes.len() > slot.bytes.end {
            return Err(misfit());
        }
        slot.written += bytes.len();
        let mut file = self.output.file();
        let written =
            file.seek(SeekFrom::Start((self.data_start + start) as u64)).and_then(|_| file.write_all(bytes));
        Ok(written.map_err(StoreError::io("write", self.output.path()))?)
    }

    /// Puts the file in place, if it is complete.
    pub fn finish(self) -> Result<(), Error> {
        match self.slots.into_iter().find(|slot| slot.written != slot.bytes.len()) {
            Some(slot) => Err(Error::Misfit { file: self.output.path().to_owned(), name: slot.layout.name }),
            None => Ok(self.output.commit()?),
        }
    }
}
