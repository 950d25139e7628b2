//! Reads the lenses and fitting checkpoints that `torch.save` wrote: a ZIP of one pickle and raw storages.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use dissensus_store::Error as StoreError;
use tch::{Device, Kind, Tensor};
use zip::{CompressionMethod, ZipArchive};

use super::pickle::{Global, Id, Pickle, Value};
use super::{CHANGED, Claims, Stored};
use crate::{Card, Error};

/// A 61-layer lens needs 6 kB.
const MAX_PICKLE_BYTES: u64 = 1 << 21;
const MAX_LAYERS: usize = 1_024;

#[derive(Debug)]
pub(crate) struct Archive {
    path: PathBuf,
    file: File,
    places: BTreeMap<usize, Place>,
    /// A checkpoint holds sums over this many prompts.
    divisor: f64,
}

/// Where one matrix lies in the file.
#[derive(Debug)]
struct Place {
    start: u64,
    /// From its first element to its last.
    span: i64,
    kind: Kind,
    shape: [i64; 2],
    strides: [i64; 2],
}

/// A tensor as the pickle describes it.
struct Described<'a> {
    storage: &'a str,
    kind: Kind,
    offset: i64,
    shape: [i64; 2],
    strides: [i64; 2],
}

pub(super) fn open(path: &Path) -> Result<(Card, Stored), Error> {
    let refuse = |problem: String| Error::Unreadable { file: path.to_owned(), problem };
    let file = File::open(path).map_err(StoreError::io("read", path))?;
    let length = file.metadata().map_err(StoreError::io("read", path))?.len();
    let mut zip = ZipArchive::new(&file).map_err(|error| {
        refuse(format!("it is cut off, or not the ZIP archive that torch.save writes by default ({error})"))
    })?;
    let (folder, bytes) = read_pickle(&mut zip).map_err(refuse)?;
    let pickle = Pickle::parse(&bytes).map_err(|fault| refuse(fault.to_string()))?;
    let count = |keys: &[&str]| usize::try_from(pickle.int(pickle.find(keys)?)?).ok();
    let text = |keys: &[&str]| pickle.text(pickle.find(keys)?);

    let (matrices, prompts, divisor) =
        match (pickle.find(&["J"]), pickle.find(&["jacobian_sum"]), count(&["n_done"])) {
            (Some(means), ..) => (means, count(&["n_prompts"]), 1),
            (None, Some(sums), Some(done @ 1..)) => (sums, Some(done), done),
            (None, Some(_), _) => {
                return Err(refuse("it is a checkpoint of a fit with no prompt done".into()));
            }
            (None, None, _) => {
                let keys: Vec<&str> = pickle
                    .entries(pickle.root)
                    .iter()
                    .filter_map(|[key, _]| pickle.text(*key))
                    .take(5)
                    .collect();
                return Err(refuse(format!(
                    "it has neither J nor jacobian_sum; its first keys are {:.200}",
                    format!("{keys:?}")
                )));
            }
        };
    if pickle.entries(matrices).len() > MAX_LAYERS {
        return Err(refuse(format!("it has more than {MAX_LAYERS} layers")));
    }
    if let Some(point) = text(&["provenance", "capture_point"]).filter(|point| *point != "block_output") {
        return Err(refuse(format!("it reads {point:.80}, and only a lens on blocks' outputs can be used")));
    }
    let mut places = BTreeMap::new();
    for &[key, tensor] in pickle.entries(matrices) {
        let layer = pickle.int(key).and_then(|layer| usize::try_from(layer).ok());
        let (layer, described) = layer
            .zip(describe(&pickle, tensor))
            .ok_or_else(|| refuse("it does not map layer numbers to floating-point matrices".into()))?;
        let place = locate(&mut zip, &folder, length, &described).ok_or_else(|| {
            refuse(format!("the matrix of block {layer} is cut off, compressed or damaged"))
        })?;
        places.insert(layer, place);
    }

    let shapes: Vec<_> = places.iter().map(|(&layer, place)| (layer, place.shape.to_vec())).collect();
    let version = count(&["dissensus", "format_version"]).map(|version| version.to_string());
    // Ours alone, since PyTorch can be told to write no checksums.
    if version.is_some() && !is_intact(&mut zip) {
        return Err(refuse(CHANGED.into()));
    }
    let card =
        Claims { file: path, version, card: text(&["dissensus", "lens"]) }.card(&shapes, |card| Card {
            width: count(&["d_model"]).unwrap_or(card.width),
            target: [&["target_layer"][..], &["provenance", "target_layer"], &["metadata", "target_layer"]]
                .into_iter()
                .find_map(count),
            model: text(&["provenance", "model_id"]).or(text(&["metadata", "model_name"])).map(str::to_owned),
            prompts,
            ..card
        })?;
    Ok((card, Stored::Torch(Archive { path: path.to_owned(), file, places, divisor: divisor as f64 })))
}

/// An entry that is read to its end is checked against its CRC.
fn is_intact(zip: &mut ZipArchive<&File>) -> bool {
    (0..zip.len())
        .all(|at| zip.by_index(at).is_ok_and(|mut entry| io::copy(&mut entry, &mut io::sink()).is_ok()))
}

/// The archive's one folder, named after the file when it was saved, and the pickle in it.
fn read_pickle(zip: &mut ZipArchive<&File>) -> Result<(String, Vec<u8>), String> {
    let folder = zip.file_names().filter_map(|name| name.strip_suffix("/data.pkl")).min();
    let folder = folder.ok_or("it is a ZIP archive without the data.pkl of torch.save")?.to_owned();
    let mut read = |name: &str| {
        let mut bytes = Vec::new();
        let entry = zip.by_name(&format!("{folder}/{name}"))?;
        entry.take(MAX_PICKLE_BYTES + 1).read_to_end(&mut bytes).map(|_| bytes)
    };
    let bytes = read("data.pkl").map_err(|error| format!("its pickle is damaged ({error})"))?;
    if bytes.len() as u64 > MAX_PICKLE_BYTES {
        return Err(format!("its pickle is larger than {} MB", MAX_PICKLE_BYTES >> 20));
    }
    if read("byteorder").is_ok_and(|order| order == b"big") {
        return Err("it was saved on a big-endian machine".into());
    }
    Ok((folder, bytes))
}

fn describe<'a>(pickle: &Pickle<'a>, tensor: Id) -> Option<Described<'a>> {
    let Value::Tensor(arguments) = pickle.values[tensor] else { return None };
    let &[stored, offset, shape, strides, ..] = pickle.items(arguments)? else { return None };
    let Value::Stored(id) = pickle.values[stored] else { return None };
    let &[_, class, key, ..] = pickle.items(id)? else { return None };
    let Value::Global(Global::Storage(kind)) = pickle.values[class] else { return None };
    let pair = |id| match *pickle.items(id)? {
        [a, b] => Some([pickle.int(a)?, pickle.int(b)?]),
        _ => None,
    };
    let (storage, offset) = (pickle.text(key)?, pickle.int(offset)?);
    Some(Described { storage, kind, offset, shape: pair(shape)?, strides: pair(strides)? })
}

fn locate(
    zip: &mut ZipArchive<&File>,
    folder: &str,
    file_length: u64,
    tensor: &Described<'_>,
) -> Option<Place> {
    let &Described { storage, kind, offset, shape, strides } = tensor;
    let entry = zip.by_name(&format!("{folder}/data/{storage}")).ok()?;
    let reach = |axis: usize| {
        u64::try_from(shape[axis]).ok()?.checked_sub(1)?.checked_mul(strides[axis].try_into().ok()?)
    };
    let (span, size) = (reach(0)?.checked_add(reach(1)?)?.checked_add(1)?, kind.elt_size_in_bytes() as u64);
    let skipped = u64::try_from(offset).ok()?.checked_mul(size)?;
    let fits = entry.compression() == CompressionMethod::Stored
        && skipped.checked_add(span.checked_mul(size)?)? <= entry.size()
        && entry.data_start().checked_add(entry.size())? <= file_length
        // A stride of 0 would make a huge matrix of a few bytes.
        && shape[0].checked_mul(shape[1])? as u64 <= span;
    fits.then(|| Place { start: entry.data_start() + skipped, span: span as i64, kind, shape, strides })
}

impl Archive {
    pub(super) fn load(&self, layer: usize, device: Device) -> Result<Tensor, Error> {
        let Place { start, span, kind, shape, strides } = self.places[&layer];
        let (mut bytes, mut file) = (vec![0; span as usize * kind.elt_size_in_bytes()], &self.file);
        let read = file.seek(SeekFrom::Start(start)).and_then(|_| file.read_exact(&mut bytes));
        read.map_err(StoreError::io("read", &self.path))?;
        let stored = Tensor::f_from_data_size(&bytes, &[span], kind)?.f_as_strided(shape, strides, 0)?;
        Ok(stored.f_to_device(device)?.f_to_kind(Kind::Float)?.f_contiguous()?.f_div_scalar_(self.divisor)?)
    }
}
