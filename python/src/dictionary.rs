//! A dictionary, whose features cross as torch's sparse tensors.

use std::path::PathBuf;
use std::sync::Mutex;

use dissensus::dict::{self, Features, OpenOptions, SparseCoder};
use dissensus::model::{DeviceChoice, Dtype, Placement};
use pyo3::prelude::*;
use pyo3::types::IntoPyDict;

use crate::call::{borrow, call};
use crate::model::Model;
use crate::tensors::{from_python, to_python};

/// A sparse autoencoder or a transcoder, from a path or `hf://owner/repo/path`. With a `model`, it is checked against
/// that, and lies on its device.
#[pyclass(frozen, module = "dissensus")]
pub(crate) struct Dictionary {
    inner: Mutex<dict::Dictionary>,
    #[pyo3(get)]
    features: usize,
    /// The site that it reads and the one that it reconstructs, if its files say.
    #[pyo3(get)]
    sites: Option<(String, String)>,
}

#[pymethods]
impl Dictionary {
    #[new]
    #[pyo3(signature = (path, *, model=None, layer=None, scale=None, any_model=false))]
    fn open(
        py: Python<'_>,
        path: PathBuf,
        model: Option<&Model>,
        layer: Option<usize>,
        scale: Option<f64>,
        any_model: bool,
    ) -> PyResult<Self> {
        call(py, |call| {
            let (path, options) =
                (path.to_string_lossy(), OpenOptions { layer, scale, any_model, hub: call.hub() });
            let dictionary = match model.map(|model| borrow("model", &model.inner)).transpose()? {
                Some(model) => {
                    let dictionary = dict::Dictionary::open_beside(&path, &options, &model)?;
                    dictionary.card.sites_in(&model)?;
                    dictionary
                }
                None => dict::Dictionary::open(
                    &path,
                    &options,
                    Placement::new(DeviceChoice::Auto, Dtype::F32)?.device,
                )?,
            };
            let sites = dictionary
                .card
                .sites
                .as_ref()
                .ok()
                .map(|sites| (sites.input.to_string(), sites.output.to_string()));
            Ok(Self { features: dictionary.card.features, sites, inner: Mutex::new(dictionary) })
        })
    }

    /// The active features of `x`, `[rows, width]`, as a sparse CSR tensor `[rows, features]`.
    fn encode<'py>(&self, py: Python<'py>, x: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let x = from_python(x)?;
        let Features { indptr, indices, values } =
            call(py, move |_| Ok(borrow("dictionary", &self.inner)?.encode(&x)?))?;
        let size = (indptr.numel() - 1, self.features);
        let parts = (to_python(py, &indptr)?, to_python(py, &indices)?, to_python(py, &values)?, size);
        py.import("torch")?.call_method(
            "sparse_csr_tensor",
            parts,
            Some(&[("check_invariants", false)].into_py_dict(py)?),
        )
    }

    /// The reconstruction from features, sparse or dense. `x` is what was encoded, which a skip connection reads.
    fn decode<'py>(
        &self,
        py: Python<'py>,
        features: &Bound<'py, PyAny>,
        x: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (sparse, x) = (features.call_method0("to_sparse_csr")?, from_python(x)?);
        let expected = (x.size().first().map_or(0, |&rows| rows as usize), self.features);
        if !sparse.getattr("shape")?.eq(expected)? {
            let found = sparse.getattr("shape")?;
            return Err(pyo3::exceptions::PyValueError::new_err(format!(
                "the features are {found}, and must be {expected:?}"
            )));
        }
        let part = |name, kind| from_python(&sparse.call_method0(name)?.call_method0(kind)?);
        let features = Features {
            indptr: part("crow_indices", "long")?,
            indices: part("col_indices", "long")?,
            values: part("values", "float")?,
        };
        to_python(py, &call(py, move |_| Ok(borrow("dictionary", &self.inner)?.decode(&features, &x)?))?)
    }
}
