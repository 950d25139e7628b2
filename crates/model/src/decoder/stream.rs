//! Many batches through one block at a time, so that streamed weights are read once for all of them.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use dissensus_store::Error as StoreError;
use tch::{Device, Kind, Tensor};

use super::block::Batch;
use super::{Decoder, Flow, Hooks, Narrowing, Packing, Stop, ended};
use crate::{Error, Site};

/// One batch, and what watches it.
pub(crate) struct Lane<H> {
    pub packing: Packing,
    pub narrowing: Narrowing,
    pub hooks: H,
}

/// Where each lane's states wait for the next block: in memory while there is room, and then in a file.
pub(crate) struct Spill<'a> {
    folder: &'a Path,
    room: u64,
    /// It has no name, so a kill leaves nothing behind.
    file: Option<File>,
    length: u64,
}

enum Waiting {
    Held(Tensor),
    Spilled { offset: u64, shape: [i64; 2], kind: Kind, device: Device },
}

impl Decoder {
    pub(crate) fn forward_together<H: Hooks>(
        &self,
        lanes: &mut [Lane<H>],
        spill: Spill<'_>,
    ) -> Result<(), Error> {
        ended(self.stream(lanes, spill))
    }

    fn stream<H: Hooks>(&self, lanes: &mut [Lane<H>], mut spill: Spill<'_>) -> Flow<()> {
        let mut going = Vec::new();
        for lane in lanes {
            if let Some(x) = unless_done(self.embed(&lane.packing, &mut lane.hooks))? {
                going.push((spill.place(x, going.is_empty())?, lane));
            }
        }
        for index in 0..self.config.blocks() {
            let mut block = None;
            // The disk reads the next while this one computes.
            if going.iter().any(|(_, lane)| lane.narrowing.block > index) {
                self.weights.prefetch(index + 1);
            }
            for (waiting, lane) in std::mem::take(&mut going) {
                // Made again for each block, so that memory does not grow with the lanes.
                let batch = Batch::new(&self.config, &lane.packing, self.placement)?;
                let (x, narrowing) = (spill.read(&waiting)?, Some(&lane.narrowing));
                if let Some(x) =
                    unless_done(self.step(index, &mut block, x, &batch, narrowing, &mut lane.hooks))?
                {
                    going.push((spill.replace(waiting, x)?, lane));
                }
            }
        }
        for (waiting, lane) in going {
            unless_done(lane.hooks.at(Site::Logits, self.logits(&spill.read(&waiting)?)?))?;
        }
        Ok(())
    }
}

fn unless_done(step: Flow<Tensor>) -> Flow<Option<Tensor>> {
    match step {
        Err(Stop::Done) => Ok(None),
        other => other.map(Some),
    }
}

impl<'a> Spill<'a> {
    /// With `room` bytes of memory beyond the first lane's.
    pub(crate) fn new(folder: &'a Path, room: u64) -> Self {
        Self { folder, room, file: None, length: 0 }
    }

    fn place(&mut self, x: Tensor, is_first: bool) -> Result<Waiting, Error> {
        let bytes = if is_first { 0 } else { (x.numel() * x.f_kind()?.elt_size_in_bytes()) as u64 };
        if bytes <= self.room {
            self.room -= bytes;
            return Ok(Waiting::Held(x));
        }
        self.length += bytes;
        self.write(self.length - bytes, &x)
    }

    /// States never grow from one block to the next, so the new ones fit where the old ones were.
    fn replace(&mut self, old: Waiting, x: Tensor) -> Result<Waiting, Error> {
        match old {
            Waiting::Held(_) => Ok(Waiting::Held(x)),
            Waiting::Spilled { offset, .. } => self.write(offset, &x),
        }
    }

    fn write(&mut self, offset: u64, x: &Tensor) -> Result<Waiting, Error> {
        let (kind, device) = (x.f_kind()?, x.device());
        let mut bytes = vec![0; x.numel() * kind.elt_size_in_bytes()];
        x.f_to_device(Device::Cpu)?.f_contiguous()?.f_copy_data_u8(&mut bytes, x.numel())?;
        self.with_file(|file| file.write_all_at(&bytes, offset))?;
        Ok(Waiting::Spilled { offset, shape: x.size2()?.into(), kind, device })
    }

    fn read(&mut self, waiting: &Waiting) -> Result<Tensor, Error> {
        match *waiting {
            Waiting::Held(ref x) => Ok(x.shallow_clone()),
            Waiting::Spilled { offset, shape, kind, device } => {
                let mut bytes = vec![0; (shape[0] * shape[1]) as usize * kind.elt_size_in_bytes()];
                self.with_file(|file| file.read_exact_at(&mut bytes, offset))?;
                Ok(Tensor::f_from_data_size(&bytes, &shape, kind)?.f_to_device(device)?)
            }
        }
    }

    fn with_file(&mut self, act: impl FnOnce(&File) -> std::io::Result<()>) -> Result<(), StoreError> {
        let create = || fs::create_dir_all(self.folder).and_then(|()| tempfile::tempfile_in(self.folder));
        let file = self.file.take().map_or_else(create, Ok);
        file.and_then(|file| act(self.file.insert(file)))
            .map_err(StoreError::io("keep states in", self.folder))
    }
}
