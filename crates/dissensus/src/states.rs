//! The comparison on states from a safetensors file.

use std::path::Path;

use dissensus_model::Site;
use dissensus_stats::Estimate;
use dissensus_study::Study;
use dissensus_tensor::tch::{Device, Kind};
use dissensus_tensor::{TensorFile, to_vec};
use ndarray::Array1;
use serde::Serialize;

use crate::Error;

/// The effect in one tensor.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct NamedEstimate {
    /// The tensor's name.
    pub name: String,
    /// The effect, with its p corrected over all the tensors.
    #[serde(flatten)]
    pub estimate: Estimate,
}

/// Compares the study's pairs in each tensor of `file`, which has one row for each passage. A tensor
/// called `hook_embed` is a control too, as the input embeddings are in a study.
pub fn compare_states_in(file: &Path, study: &Study) -> Result<Vec<NamedEstimate>, Error> {
    let tensors = TensorFile::open(file)?;
    let mut names = tensors.names();
    if names.is_empty() {
        return Err(Error::Empty { file: file.to_owned(), what: "tensors" });
    }
    if names.iter().any(|name| name == "indptr") {
        return Err(Error::NotPooled { file: file.to_owned() });
    }
    names.sort_by_cached_key(|name| natural_order(name));

    let mut tables = Vec::new();
    for name in &names {
        let shape = tensors.shape(name)?;
        let misshapen =
            || Error::NotStates { file: file.to_owned(), name: name.clone(), shape: shape.clone() };
        let [rows, width @ 1..=i64::MAX] = shape[..] else { return Err(misshapen()) };
        let values = Array1::from(to_vec(&tensors.load(name, Device::Cpu, Kind::Float)?)?);
        tables.push(values.into_shape_with_order((rows as usize, width as usize)).map_err(|_| misshapen())?);
    }
    let states: Vec<_> =
        names.iter().zip(&tables).map(|(name, table)| (format!("tensor {name}"), table.view())).collect();
    let estimates = match names.iter().position(|name| *name == Site::Embed.to_string()) {
        Some(at) => study.compare_states_beside(&states[at], &states),
        None => study.compare_states(&states),
    };
    let estimates = estimates.map_err(|error| match error {
        dissensus_study::Error::Design { .. } | dissensus_study::Error::ControlIsStance { .. } => {
            error.into()
        }
        _ => Error::States { file: file.to_owned(), source: Box::new(error) },
    })?;
    Ok(names.into_iter().zip(estimates).map(|(name, estimate)| NamedEstimate { name, estimate }).collect())
}

/// Puts `blocks.2` before `blocks.10`.
fn natural_order(name: &str) -> Vec<(Option<u64>, Vec<u8>)> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| (String::from_utf8_lossy(run).parse().ok(), run.to_vec())).collect()
}
