//! What a fit finds, and its file.

use std::path::Path;

use dissensus_tensor::{Layout, TensorFile, TensorWriter, linear, to_vec};
use serde::{Deserialize, Serialize};
use tch::{Device, Kind, Tensor};

use crate::{Assumptions, Error};

const FORMAT_VERSION: u32 = 1;
const NAMES: [&str; 6] = ["mixing", "unmixing", "mean", "instant", "delayed", "deviations"];

/// Latents and their relations, in f32 on the CPU. A relation that was not found is exactly zero.
///
/// Latents that were learned have mixing columns of length 1, point the way that they are skewed, and
/// come in causal order, so that `instant` is strictly lower triangular. Given ones keep their order and units.
#[derive(Debug)]
pub struct Structure {
    /// `[width, latents]`
    pub mixing: Tensor,
    /// `[latents, width]`, which gives the latents of a centred row.
    pub unmixing: Tensor,
    /// `[width]`
    pub mean: Tensor,
    /// `[effect, cause]`
    pub instant: Tensor,
    /// `[lags, effect, cause]`, from lag 1.
    pub delayed: Tensor,
    /// Each latent's standard deviation.
    pub deviations: Tensor,
    /// How far the series is of the kind that the method assumes.
    pub assumptions: Assumptions,
}

/// One relation.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Edge {
    /// The latent that acts.
    pub cause: usize,
    /// The latent acted on.
    pub effect: usize,
    /// The tokens between them; 0 for the same token.
    pub lag: usize,
    /// The effect's standard deviations for one of the cause's.
    pub strength: f32,
}

/// A structure's relations, and those of them that are to be shown or tested.
#[derive(Debug, Clone, PartialEq)]
pub struct Selection {
    /// Every relation, strongest first.
    pub all: Vec<Edge>,
    /// The delayed ones that were chosen, and then the same-token ones.
    pub chosen: Vec<Edge>,
}

impl Structure {
    /// The latents of `x`, `[rows, width]`.
    pub fn latents(&self, x: &Tensor) -> Result<Tensor, Error> {
        Ok(linear(&x.f_to_device(Device::Cpu)?.f_sub(&self.mean)?, &self.unmixing, None)?)
    }

    /// Every relation, strongest first.
    pub fn edges(&self) -> Result<Vec<Edge>, Error> {
        let deviations = to_vec(&self.deviations)?;
        let (count, weights) = (deviations.len(), [to_vec(&self.instant)?, to_vec(&self.delayed)?].concat());
        let edge = |(at, weight): (usize, f32)| {
            let (lag, effect, cause) = (at / count / count, at / count % count, at % count);
            Edge { cause, effect, lag, strength: weight * deviations[cause] / deviations[effect] }
        };
        let mut edges: Vec<Edge> =
            weights.into_iter().enumerate().filter(|(_, weight)| *weight != 0.0).map(edge).collect();
        edges.sort_by(|a, b| b.strength.abs().total_cmp(&a.strength.abs()));
        Ok(edges)
    }

    /// Chooses the `count` strongest delayed relations between two latents, and as many same-token ones.
    pub fn strongest(&self, count: usize) -> Result<Selection, Error> {
        let all = self.edges()?;
        let of_kind = |delayed: bool| {
            all.iter().filter(move |edge| (edge.lag > 0) == delayed && edge.cause != edge.effect).take(count)
        };
        let chosen = of_kind(true).chain(of_kind(false)).copied().collect();
        Ok(Selection { all, chosen })
    }

    /// Writes a safetensors file. `provenance` goes into its metadata, beside the assumptions.
    pub fn save(&self, file: &Path, provenance: &serde_json::Value) -> Result<(), Error> {
        let tensors =
            [&self.mixing, &self.unmixing, &self.mean, &self.instant, &self.delayed, &self.deviations];
        let metadata = [
            ("format_version", FORMAT_VERSION.to_string()),
            ("assumptions", serde_json::json!(self.assumptions).to_string()),
            ("provenance", provenance.to_string()),
        ];
        let layouts =
            NAMES.into_iter().zip(tensors).map(|(name, tensor)| Layout::like(name, tensor)).collect();
        let mut writer = TensorWriter::create(file, layouts, &metadata.into())?;
        for (name, tensor) in NAMES.into_iter().zip(tensors) {
            writer.write(name, 0, &to_vec(tensor)?)?;
        }
        Ok(writer.finish()?)
    }

    /// Opens a file that [`save`](Self::save) wrote.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let (file, refuse) =
            (TensorFile::open(path)?, |problem| Error::NotStructure { file: path.to_owned(), problem });
        let version = file.metadata("format_version").unwrap_or("missing");
        if version != FORMAT_VERSION.to_string() {
            return Err(refuse(format!("its format version is {version}")));
        }
        let assumptions = serde_json::from_str(file.metadata("assumptions").unwrap_or_default())
            .map_err(|error| refuse(format!("its assumptions cannot be read ({error})")))?;
        let [mixing, unmixing, mean, instant, delayed, deviations] =
            NAMES.map(|name| file.load(name, Device::Cpu, Kind::Float));
        let found = Self {
            mixing: mixing?,
            unmixing: unmixing?,
            mean: mean?,
            instant: instant?,
            delayed: delayed?,
            deviations: deviations?,
            assumptions,
        };
        let (width, count) = (found.mean.numel() as i64, found.deviations.numel() as i64);
        let shapes = [&found.mixing, &found.unmixing, &found.instant].map(Tensor::size);
        if shapes != [[width, count], [count, width], [count, count]]
            || found.delayed.size().get(1..) != Some(&[count; 2])
        {
            return Err(refuse("its tensors' shapes do not fit one another".into()));
        }
        Ok(found)
    }
}
