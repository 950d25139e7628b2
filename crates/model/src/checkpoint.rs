//! Where weights come from: safetensors files, or a seed.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use dissensus_store::{Repository, sha256};
use dissensus_tensor::{Placement, TensorFile};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::Deserialize;
use tch::Tensor;

use crate::config::NormKind;
use crate::error::read_json;
use crate::{Config, Error};

/// What the families put before the decoder's tensors. Multimodal Gemma has two spellings.
const PREFIXES: [&str; 6] =
    ["", "model.", "transformer.", "language_model.model.", "model.language_model.", "language_model."];
const WHOLE: &str = "model.safetensors";
/// Random weights repeat after this many values. It is prime, so that rows do not repeat with them.
const RANDOM_PERIOD: i64 = 65_537;

/// Hands out weights by their name without its prefix, such as `layers.0.mlp.up_proj.weight`.
pub(crate) trait Weights {
    fn get(&self, name: &str, shape: &[i64]) -> Result<Tensor, Error>;
    fn has(&self, name: &str) -> bool;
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

    /// The bytes of the weights' files, none of which is fetched.
    pub(crate) fn size(repository: &Repository) -> Result<u64, Error> {
        let of_shard = |shard: &String| Ok(repository.size(shard)?.unwrap_or(0));
        repository.size(WHOLE)?.map_or_else(|| shards(repository)?.iter().map(of_shard).sum(), Ok)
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
}

/// Weights that depend only on the seed and their name, and so are the same on every device.
pub(crate) struct RandomWeights {
    seed: u64,
    /// The stored value of a norm weight that changes nothing.
    neutral_gain: f32,
    placement: Placement,
}

impl RandomWeights {
    pub(crate) fn new(config: &Config, seed: u64, placement: Placement) -> Self {
        Self { seed, neutral_gain: if config.norm == NormKind::OffsetRms { 0.0 } else { 1.0 }, placement }
    }
}

impl Weights for RandomWeights {
    fn get(&self, name: &str, shape: &[i64]) -> Result<Tensor, Error> {
        let count: i64 = shape.iter().product();
        let mut random = ChaCha8Rng::seed_from_u64(self.seed);
        random.set_stream(u64::from_str_radix(&sha256(name.as_bytes())[..16], 16).unwrap_or_default());
        // Matrices keep the size of what they multiply, gains lie near 1, and biases near 0.
        let (centre, spread) = match shape {
            [_, inputs] => (0.0, (3.0 / *inputs as f32).sqrt()),
            _ => (if name.ends_with("weight") { self.neutral_gain } else { 0.0 }, 0.3),
        };
        let period: Vec<f32> =
            (0..count.min(RANDOM_PERIOD)).map(|_| centre + random.random_range(-spread..spread)).collect();
        let period = Tensor::f_from_slice(&period)?
            .f_to_device(self.placement.device)?
            .f_to_kind(self.placement.kind())?;
        Ok(period.f_repeat([(count - 1) / RANDOM_PERIOD + 1])?.f_narrow(0, 0, count)?.f_view(shape)?)
    }

    fn has(&self, _name: &str) -> bool {
        false
    }
}
