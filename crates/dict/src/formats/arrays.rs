//! Named arrays from a safetensors or npz file.

use std::collections::BTreeMap;
use std::path::Path;

use dissensus_tensor::{Matrix, TensorFile};
use tch::{Device, Kind, Tensor};

use super::npz;
use crate::encoder::{Encoder, Rule};
use crate::{Dictionary, Error};

pub(super) struct Arrays {
    pub name: String,
    file: std::path::PathBuf,
    source: Source,
    device: Device,
}

enum Source {
    Mapped(TensorFile),
    Loaded(BTreeMap<String, Tensor>),
}

/// What a layout calls its encoder and decoder. The same names mean different orientations in different layouts.
pub(super) struct Names {
    pub encoder: &'static str,
    /// Whether the encoder is stored `[width, features]`.
    pub encoder_transposed: bool,
    pub decoder: &'static str,
}

impl Arrays {
    pub(super) fn open(name: String, file: &Path, device: Device) -> Result<Self, Error> {
        let is_npz = file.extension().is_some_and(|extension| extension == "npz");
        let source =
            if is_npz { Source::Loaded(npz::read(file)?) } else { Source::Mapped(TensorFile::open(file)?) };
        Ok(Self { name, file: file.to_owned(), source, device })
    }

    fn names(&self) -> Vec<String> {
        match &self.source {
            Source::Mapped(file) => file.names(),
            Source::Loaded(arrays) => arrays.keys().cloned().collect(),
        }
    }

    pub(super) fn has(&self, tensor: &str) -> bool {
        self.names().iter().any(|name| name == tensor)
    }

    pub(super) fn unsupported(&self, what: impl Into<String>) -> Error {
        Error::Unsupported { name: self.name.clone(), what: what.into() }
    }

    pub(super) fn require(&self, tensor: &str) -> Result<(), Error> {
        if self.has(tensor) {
            return Ok(());
        }
        Err(Error::MissingTensor {
            name: self.name.clone(),
            tensor: tensor.into(),
            found: self.names().join(", "),
        })
    }

    fn shape(&self, tensor: &str) -> Result<Vec<i64>, Error> {
        self.require(tensor)?;
        match &self.source {
            Source::Mapped(file) => Ok(file.shape(tensor)?),
            Source::Loaded(arrays) => Ok(arrays[tensor].size()),
        }
    }

    /// A small tensor, copied in f32.
    pub(super) fn get(&self, tensor: &str) -> Result<Tensor, Error> {
        self.require(tensor)?;
        let loaded = match &self.source {
            Source::Mapped(file) => file.load(tensor, self.device, Kind::Float)?,
            Source::Loaded(arrays) => arrays[tensor].f_to_device(self.device)?.f_to_kind(Kind::Float)?,
        };
        match loaded.f_isnan()?.f_any()?.f_int64_value(&[])? {
            0 => Ok(loaded),
            _ => Err(Error::Damaged { file: self.file.clone(), problem: format!("{tensor} holds NaN") }),
        }
    }

    pub(super) fn optional(&self, tensor: &str) -> Result<Option<Tensor>, Error> {
        self.has(tensor).then(|| self.get(tensor)).transpose()
    }

    /// One value for each feature, or one for all.
    pub(super) fn like(&self, tensor: &str, bias: &Tensor) -> Result<Tensor, Error> {
        let values = self.get(tensor)?;
        let misfit = |_| Error::Shape {
            name: self.name.clone(),
            tensor: tensor.into(),
            found: values.size(),
            expected: bias.size(),
        };
        values.f_expand_as(bias).map_err(misfit)
    }

    pub(super) fn matrix(&self, tensor: &str) -> Result<Matrix, Error> {
        match (&self.source, &self.shape(tensor)?[..]) {
            (Source::Mapped(file), [_, _]) => Ok(file.matrix(tensor, self.device)?),
            (Source::Loaded(arrays), [_, _]) => Ok(Matrix::new(arrays[tensor].f_to_device(self.device)?)?),
            (_, shape) => {
                Err(self.unsupported(format!("{tensor} of shape {shape:?}, as in a cross-layer transcoder,")))
            }
        }
    }

    /// `skip` is `[output width, input width]`.
    pub(super) fn dictionary(
        &self,
        names: Names,
        (rule, bias): (Rule, Tensor),
        skip: Option<Tensor>,
    ) -> Result<Dictionary, Error> {
        let (decoder, weights) = (self.matrix(names.decoder)?, self.matrix(names.encoder)?);
        let weights = if names.encoder_transposed { weights.transposed()? } else { weights };
        let dictionary = Dictionary::assemble(
            &self.name,
            Encoder { weights, bias, rule },
            decoder,
            self.get("b_dec")?,
            skip,
        )?;
        Ok(Dictionary { files: vec![self.file.clone()], ..dictionary })
    }
}
