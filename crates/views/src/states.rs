//! The comparison and the axis on states from a safetensors file.

use std::path::Path;

use dissensus_model::Site;
use dissensus_stats::Estimate;
use dissensus_study::{AxisEstimate, Study};
use dissensus_tensor::tch::{Device, Kind, Tensor};
use dissensus_tensor::{TensorFile, to_vec};
use ndarray::Array1;
use serde::Serialize;

use crate::Error;

/// What was found in one tensor.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Named<T> {
    /// The tensor's name.
    pub name: String,
    /// Its figures, with a p that is corrected over all the tensors.
    #[serde(flatten)]
    pub estimate: T,
}

/// Both tests on each tensor of a file. One that the design does not allow is empty.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct StatesTested {
    /// The comparison of pairs.
    pub gate: Vec<Named<Estimate>>,
    /// The axis.
    pub axis: Vec<Named<AxisEstimate>>,
}

/// Compares the study's pairs and fits its axis in each tensor of `file`, which has one row for each passage.
/// For the pairs, a tensor called `hook_embed` is a control too, as the input embeddings are in a study.
pub fn test_states_in(file: &Path, study: &Study) -> Result<StatesTested, Error> {
    let tensors = TensorFile::open(file)?;
    let mut names = tensors.names();
    if names.is_empty() {
        return Err(Error::Empty { file: file.to_owned(), what: "tensors" });
    }
    if names.iter().any(|name| name == "indptr") {
        return Err(Error::NotPooled { file: file.to_owned() });
    }
    names.sort_by_cached_key(|name| natural_order(name));

    let load = |name: String| Ok((name.clone(), tensors.load(&name, Device::Cpu, Kind::Float)?));
    test_states(names.into_iter().map(load), study).map_err(|error| match error {
        Error::Study(
            dissensus_study::Error::Design { .. } | dissensus_study::Error::ControlIsStance { .. },
        ) => error,
        Error::Study(_) | Error::NotStates { .. } => {
            Error::States { file: file.to_owned(), source: error.into() }
        }
        _ => error,
    })
}

/// The same on tensors from anywhere, each with its name.
pub fn test_states(
    states: impl IntoIterator<Item = Result<(String, Tensor), Error>>,
    study: &Study,
) -> Result<StatesTested, Error> {
    let (mut names, mut tables) = (Vec::new(), Vec::new());
    for named in states {
        let (name, tensor) = named?;
        let misshapen = || Error::NotStates { name: name.clone(), shape: tensor.size() };
        let [rows, width @ 1..=i64::MAX] = tensor.size()[..] else { return Err(misshapen()) };
        let values = Array1::from(to_vec(&tensor)?);
        tables.push(values.into_shape_with_order((rows as usize, width as usize)).map_err(|_| misshapen())?);
        names.push(name);
    }
    let states: Vec<_> =
        names.iter().zip(&tables).map(|(name, table)| (format!("tensor {name}"), table.view())).collect();
    let estimates = match names.iter().position(|name| *name == Site::Embed.to_string()) {
        Some(at) => study.compare_states_beside(&states[at], &states),
        None => study.compare_states(&states),
    };
    let (gate, axis) = (estimates?, study.axis_in_states(&states)?);
    Ok(StatesTested { gate: named(&names, gate), axis: named(&names, axis) })
}

fn named<T>(names: &[String], estimates: Vec<T>) -> Vec<Named<T>> {
    names.iter().cloned().zip(estimates).map(|(name, estimate)| Named { name, estimate }).collect()
}

/// Puts `blocks.2` before `blocks.10`.
fn natural_order(name: &str) -> Vec<(Option<u64>, Vec<u8>)> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| (String::from_utf8_lossy(run).parse().ok(), run.to_vec())).collect()
}
