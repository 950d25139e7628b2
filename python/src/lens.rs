//! A lens, and its words at every position and block.

use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::Result;
use dissensus::lens::{self, LogitLens, Reader, Transport};
use dissensus::tch::{Tensor, kind};
use ndarray::Array3;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::call::{borrow, call};
use crate::model::{Model, Prompt};
use crate::tensors::to_python;

/// A Jacobian lens from a path or `hf://owner/repo/path`, or with no path the logit lens.
#[pyclass(frozen, module = "dissensus")]
pub(crate) struct Lens(Mutex<Box<dyn Transport + Send>>);

fn tensor<T: kind::Element>(values: Array3<T>) -> Result<Tensor> {
    let shape: Vec<i64> = values.shape().iter().map(|&size| size as i64).collect();
    Ok(Tensor::f_from_slice(&Vec::from_iter(values))?.f_view(&shape[..])?)
}

#[pymethods]
impl Lens {
    #[new]
    #[pyo3(signature = (path=None))]
    fn open(py: Python<'_>, path: Option<PathBuf>) -> PyResult<Self> {
        call(py, |call| {
            Ok(Self(Mutex::new(match path {
                Some(path) => Box::new(lens::Lens::open(&path.to_string_lossy(), &call.hub())?),
                None => Box::new(LogitLens),
            })))
        })
    }

    /// The blocks that were read, as "layers", and as `[position, layer, …]`: the "top" tokens and their
    /// "top_probabilities", and the "ranks" and "log_probabilities" of the tokens in `words`.
    #[pyo3(signature = (model, prompt, *, top=10, words=Vec::new(), layers=None))]
    fn read<'py>(
        &self,
        py: Python<'py>,
        model: &Model,
        prompt: Prompt,
        top: usize,
        words: Vec<u32>,
        layers: Option<Vec<usize>>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let found = model.with(py, |model, call| {
            let lens = borrow("lens", &self.0)?;
            let reader =
                layers.iter().try_fold(Reader::new(model, &**lens)?, |all, layers| all.at_layers(layers))?;
            let readout = reader.read_observed(
                &reader.states(&prompt.ids(model)?, None)?,
                top,
                &words,
                call.observer(),
            )?;
            Ok([
                (
                    "layers",
                    dissensus::tensor::indices(reader.layers().iter().copied(), dissensus::tch::Device::Cpu)?,
                ),
                ("top", tensor(readout.top.mapv(i64::from))?),
                ("top_probabilities", tensor(readout.top_probabilities)?),
                ("ranks", tensor(readout.ranks.mapv(i64::from))?),
                ("log_probabilities", tensor(readout.log_probabilities)?),
            ])
        })?;
        let all = PyDict::new(py);
        found.iter().try_for_each(|(name, values)| all.set_item(name, to_python(py, values)?))?;
        Ok(all)
    }
}
