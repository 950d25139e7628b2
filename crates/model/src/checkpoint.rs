//! A model's weights, in its safetensors files.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use dissensus_store::{Repository, Size, check_space};
use dissensus_tensor::{Placement, TensorFile};
use serde::Deserialize;
use tch::Tensor;

use crate::Error;
use crate::decoder::indices;
use crate::error::read_json;

/// What the families put before the decoder's tensors. Multimodal Gemma has two spellings.
const PREFIXES: [&str; 6] =
    ["", "model.", "transformer.", "language_model.model.", "model.language_model.", "language_model."];
const WHOLE: &str = "model.safetensors";

/// Hands out weights by their name without its prefix, such as `layers.0.mlp.up_proj.weight`.
pub(crate) trait Weights {
    fn get(&self, name: &str, shape: &[i64]) -> Result<Tensor, Error>;
    fn has(&self, name: &str) -> bool;

    /// A hint that a block's weights are wanted next.
    fn prefetch(&self, _block: usize) {}

    /// Some rows of a matrix, without holding the others where that can be done.
    fn rows(&self, name: &str, shape: [i64; 2], rows: &[usize]) -> Result<Tensor, Error> {
        let matrix = self.get(name, &shape)?;
        Ok(matrix.f_index_select(0, &indices(rows.iter().copied(), matrix.device())?)?)
    }
}

pub(crate) struct Checkpoint {
    model: String,
    files: Vec<TensorFile>,
    file_of: HashMap<String, usize>,
    placement: Placement,
}

fn shards(repository: &Repository) -> Result<BTreeSet<String>, Error> {
    #[derive(Deserialize)]
    struct Index {
        weight_map: BTreeMap<String, String>,
    }
    let index = repository.optional_file("model.safetensors.index.json")?;
    let index = index.ok_or_else(|| Error::NoWeights { model: repository.name().to_owned() })?;
    Ok(read_json::<Index>(&index)?.weight_map.into_values().collect())
}

impl Checkpoint {
    pub(crate) fn open(repository: &Repository, placement: Placement) -> Result<Self, Error> {
        let model = repository.name().to_owned();
        // If the Hub cannot be asked, the cache may serve all the same, and the download will say if not.
        let sizes = Self::sizes(repository).unwrap_or_default();
        let absent = sizes.iter().filter_map(|size| Some((size.destination.as_deref()?, size.bytes)));
        check_space("the model's download", &absent.collect::<Vec<_>>())?;
        let paths = match repository.optional_file(WHOLE)? {
            Some(whole) => vec![whole],
            None => {
                shards(repository)?.iter().map(|shard| repository.file(shard)).collect::<Result<_, _>>()?
            }
        };
        let files: Vec<TensorFile> =
            paths.iter().map(|path| TensorFile::open(path)).collect::<Result<_, _>>()?;
        let names = files
            .iter()
            .enumerate()
            .flat_map(|(at, file)| file.names().into_iter().map(move |name| (name, at)));
        Ok(Self { model, file_of: names.collect(), files, placement })
    }

    /// The sizes of the weights' files, none of which is fetched.
    pub(crate) fn sizes(repository: &Repository) -> Result<Vec<Size>, Error> {
        if let Some(whole) = repository.size(WHOLE)? {
            return Ok(vec![whole]);
        }
        let sizes = shards(repository)?.into_iter().filter_map(|shard| repository.size(&shard).transpose());
        Ok(sizes.collect::<Result<_, _>>()?)
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(TensorFile::path)
    }

    fn find(&self, name: &str) -> Option<(&String, &usize)> {
        PREFIXES.iter().find_map(|prefix| self.file_of.get_key_value(&format!("{prefix}{name}")))
    }

    fn checked(&self, name: &str, expected: &[i64]) -> Result<(&TensorFile, &String), Error> {
        let missing = || Error::MissingWeight { model: self.model.clone(), name: name.to_owned() };
        let (name, &file) = self.find(name).ok_or_else(missing)?;
        let (file, expected) = (&self.files[file], expected.to_vec());
        match file.shape(name)? {
            found if found == expected => Ok((file, name)),
            found => {
                Err(Error::WeightShape { file: file.path().to_owned(), name: name.clone(), expected, found })
            }
        }
    }

    /// Checks each name and shape that `load` asks for, and reads none of the weights.
    pub(crate) fn rehearse(&self, load: impl FnOnce(&dyn Weights) -> Result<(), Error>) -> Result<(), Error> {
        struct Rehearsal<'a>(&'a Checkpoint);
        impl Weights for Rehearsal<'_> {
            fn get(&self, name: &str, shape: &[i64]) -> Result<Tensor, Error> {
                self.0.checked(name, shape)?;
                let token: Vec<i64> = shape.iter().map(|_| 3).collect();
                Ok(Tensor::f_zeros(token, tch::kind::FLOAT_CPU)?)
            }
            fn has(&self, name: &str) -> bool {
                self.0.has(name)
            }
        }
        load(&Rehearsal(self))
    }
}

impl Weights for Checkpoint {
    fn get(&self, name: &str, shape: &[i64]) -> Result<Tensor, Error> {
        let (file, name) = self.checked(name, shape)?;
        Ok(file.load(name, self.placement.device, self.placement.kind())?)
    }

    fn has(&self, name: &str) -> bool {
        self.find(name).is_some()
    }

    fn prefetch(&self, block: usize) {
        let starts = PREFIXES.map(|prefix| ["layers", "h"].map(|list| format!("{prefix}{list}.{block}.")));
        let own = self
            .file_of
            .iter()
            .filter(|(name, _)| starts.as_flattened().iter().any(|start| name.starts_with(start)));
        own.for_each(|(name, &file)| self.files[file].prefetch(name));
    }

    fn rows(&self, name: &str, shape: [i64; 2], rows: &[usize]) -> Result<Tensor, Error> {
        let (file, name) = self.checked(name, &shape)?;
        Ok(file.load_rows(name, rows, self.placement.device, self.placement.kind())?)
    }
}
