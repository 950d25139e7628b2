//! A model's weights, in its files.

mod files;
mod lora;
mod source;

use std::collections::HashMap;
use std::path::Path;

use dissensus_store::{Repository, check_space};
use dissensus_tensor::{Placement, TensorFile, indices};
use tch::{Kind, Tensor};

pub(crate) use self::files::{is_stored_in_bf16, sizes};
use self::lora::Lora;
pub(crate) use self::source::Source;
use crate::Error;

/// What the families put before the decoder's tensors. Multimodal models have several spellings.
const PREFIXES: [&str; 7] = [
    "",
    "model.",
    "transformer.",
    "gpt_neox.",
    "language_model.model.",
    "model.language_model.",
    "language_model.",
];
pub(crate) const HEAD: &str = "lm_head.weight";
/// The names of the tokens' embedding, of which a family has one.
const EMBEDDINGS: [&str; 3] = ["embed_tokens.weight", "wte.weight", "embed_in.weight"];

/// Hands out weights by their name without its prefix, such as `layers.0.mlp.up_proj.weight`.
pub(crate) trait Weights {
    fn get(&self, name: &str, shape: &[i64]) -> Result<Tensor, Error>;
    fn has(&self, name: &str) -> bool;

    /// The precision that products with them are computed in.
    fn kind(&self) -> Kind {
        Kind::Float
    }

    /// Whether the matrices are stored in bf16, and are held so even where they are multiplied in f32.
    fn stays_in_bf16(&self) -> bool {
        false
    }

    /// A matrix exactly as it is stored, if it can be multiplied so. It is only ever read.
    fn stored(&self, _name: &str, _shape: &[i64]) -> Result<Option<Tensor>, Error> {
        Ok(None)
    }

    /// A matrix to multiply with in [`kind`](Self::kind), which may be held in less.
    fn matrix(&self, name: &str, shape: &[i64]) -> Result<Tensor, Error> {
        self.stored(name, shape)?.map_or_else(|| self.get(name, shape), Ok)
    }

    /// In f32, without a rounding to the model's precision on the way.
    fn get_wide(&self, name: &str, shape: &[i64]) -> Result<Tensor, Error> {
        Ok(self.get(name, shape)?.f_to_kind(Kind::Float)?)
    }

    /// What they were drawn from, if they are random.
    fn seed(&self) -> Option<u64> {
        None
    }

    /// A hint that a block's weights are wanted next.
    fn prefetch(&self, _block: usize) {}

    /// Some rows of a matrix, without holding the others where that can be done.
    fn rows(&self, name: &str, shape: [i64; 2], rows: &[usize]) -> Result<Tensor, Error> {
        select(&self.get(name, &shape)?, rows)
    }
}

fn select(matrix: &Tensor, rows: &[usize]) -> Result<Tensor, Error> {
    Ok(matrix.f_index_select(0, &indices(rows.iter().copied(), matrix.device())?)?)
}

/// Whether weights that are stored in bf16 are held so. In f32 a GPU would widen them for every product.
pub(crate) fn holds_bf16(placement: Placement) -> bool {
    placement.kind() == Kind::BFloat16 || !placement.device.is_cuda()
}

/// Hands out other weights to compute with in f32.
pub(crate) struct Widened<'a>(pub &'a dyn Weights);

impl Weights for Widened<'_> {
    fn get(&self, name: &str, shape: &[i64]) -> Result<Tensor, Error> {
        self.0.get_wide(name, shape)
    }

    fn stored(&self, name: &str, shape: &[i64]) -> Result<Option<Tensor>, Error> {
        self.0.stored(name, shape)
    }

    fn has(&self, name: &str) -> bool {
        self.0.has(name)
    }
}

pub(crate) struct Checkpoint {
    model: String,
    files: Vec<TensorFile>,
    file_of: HashMap<String, usize>,
    lora: Option<Lora>,
    /// Whether the head and the embedding are one matrix, which may be stored under either name.
    is_tied: bool,
    is_bf16: bool,
    placement: Placement,
}

impl Checkpoint {
    pub(crate) fn open(repository: &Repository, placement: Placement) -> Result<Self, Error> {
        let sizes = sizes(repository)?;
        let absent = sizes.iter().filter_map(|size| Some((size.destination.as_deref()?, size.bytes)));
        check_space("the model's download", &absent.collect::<Vec<_>>())?;
        let files = files::open(repository)?;
        let names = files
            .iter()
            .enumerate()
            .flat_map(|(at, file)| file.names().into_iter().map(move |name| (name, at)));
        let (model, is_bf16) = (repository.name().to_owned(), files::is_bf16(&files));
        let placement = placement.for_weights(is_bf16);
        Ok(Self { model, file_of: names.collect(), placement, files, lora: None, is_tied: false, is_bf16 })
    }

    /// A language model's, with any adapter.
    pub(crate) fn of(source: &Source, is_tied: bool, placement: Placement) -> Result<Self, Error> {
        let lora = source.adapter().map(Lora::open).transpose()?;
        Ok(Self { lora, is_tied, ..Self::open(source.base(), placement)? })
    }

    /// Its precision is never `Auto`.
    pub(crate) fn placement(&self) -> Placement {
        self.placement
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(TensorFile::path).chain(self.lora.iter().flat_map(Lora::paths))
    }

    fn find(&self, name: &str) -> Option<(&String, &usize)> {
        let stored = |name: &str| {
            PREFIXES.iter().find_map(|prefix| self.file_of.get_key_value(&format!("{prefix}{name}")))
        };
        stored(name).or_else(|| match name {
            HEAD => stored("embed_out.weight")
                .or_else(|| EMBEDDINGS.into_iter().filter(|_| self.is_tied).find_map(stored)),
            _ => stored(HEAD).filter(|_| self.is_tied && EMBEDDINGS.contains(&name)),
        })
    }

    fn checked(&self, name: &str, expected: &[i64]) -> Result<(&TensorFile, &String), Error> {
        let missing = || Error::MissingWeight { model: self.model.clone(), name: name.to_owned() };
        let stored = self.find(name).map(|(name, &file)| (&self.files[file], name));
        let (file, name) =
            self.lora.as_ref().and_then(|lora| lora.replacement(name)).or(stored).ok_or_else(missing)?;
        match (file.shape(name)?, expected.to_vec()) {
            (found, expected) if found == expected => Ok((file, name)),
            (found, expected) => {
                Err(Error::WeightShape { file: file.path().to_owned(), name: name.clone(), expected, found })
            }
        }
    }

    fn adapter_of(&self, name: &str) -> Option<&Lora> {
        self.lora.as_ref().filter(|lora| lora.changes(name))
    }

    fn load(&self, name: &str, shape: &[i64], kind: Kind) -> Result<Tensor, Error> {
        let (file, stored) = self.checked(name, shape)?;
        match self.adapter_of(name) {
            Some(lora) => Ok(lora
                .merge(name, file.load(stored, self.placement.device, Kind::Float)?)?
                .f_to_kind(kind)?),
            None => Ok(file.load(stored, self.placement.device, kind)?),
        }
    }

    /// Checks each name and shape that `load` asks for, and reads none of the weights.
    pub(crate) fn rehearse(&self, load: impl FnOnce(&dyn Weights) -> Result<(), Error>) -> Result<(), Error> {
        struct Rehearsal<'a>(&'a Checkpoint, std::cell::RefCell<Vec<String>>);
        impl Weights for Rehearsal<'_> {
            fn get(&self, name: &str, shape: &[i64]) -> Result<Tensor, Error> {
                self.0.checked(name, shape)?;
                self.0.adapter_of(name).map(|lora| lora.check(name, shape)).transpose()?;
                self.1.borrow_mut().push(name.to_owned());
                // With few columns, since some loaders copy what they are given.
                let mut token = shape.to_vec();
                token.iter_mut().skip(1).last().into_iter().for_each(|columns| *columns = 3);
                Ok(Tensor::f_zeros([1], tch::kind::FLOAT_CPU)?.f_expand(token, false)?)
            }
            fn has(&self, name: &str) -> bool {
                self.0.has(name)
            }
        }
        let rehearsal = Rehearsal(self, Default::default());
        load(&rehearsal)?;
        self.lora.iter().try_for_each(|lora| lora.check_all_used(&rehearsal.1.borrow()))
    }
}

impl Weights for Checkpoint {
    fn get(&self, name: &str, shape: &[i64]) -> Result<Tensor, Error> {
        self.load(name, shape, self.placement.kind())
    }

    fn get_wide(&self, name: &str, shape: &[i64]) -> Result<Tensor, Error> {
        self.load(name, shape, Kind::Float)
    }

    fn kind(&self) -> Kind {
        self.placement.kind()
    }

    fn stays_in_bf16(&self) -> bool {
        self.is_bf16 && self.lora.is_none() && holds_bf16(self.placement)
    }

    #[allow(unsafe_code, reason = "the weights stay in their file")]
    fn stored(&self, name: &str, shape: &[i64]) -> Result<Option<Tensor>, Error> {
        let (file, stored) = self.checked(name, shape)?;
        let held = if self.stays_in_bf16() { Kind::BFloat16 } else { self.kind() };
        if self.adapter_of(name).is_some() || file.kind(stored)? != held {
            return Ok(None);
        }
        // SAFETY: the decoder only reads its matrices, and `Model::weight` hands out copies.
        Ok(Some(unsafe { file.share(stored, self.placement.device) }?))
    }

    /// A tied head counts as there only where it differs from the embedding.
    fn has(&self, name: &str) -> bool {
        let is_adapted = |lora: &Lora| {
            EMBEDDINGS.iter().chain([&HEAD]).any(|own| lora.changes(own) || lora.replacement(own).is_some())
        };
        self.find(name).is_some_and(|(stored, _)| {
            name != HEAD
                || !EMBEDDINGS.iter().any(|own| self.find(own).is_some_and(|found| found.0 == stored))
                || self.lora.as_ref().is_some_and(is_adapted)
        })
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
        if self.adapter_of(name).is_some() {
            return select(&self.get(name, &shape)?, rows);
        }
        let (file, name) = self.checked(name, &shape)?;
        Ok(file.load_rows(name, rows, self.placement.device, self.placement.kind())?)
    }
}
