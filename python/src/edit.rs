//! Edits, which Python can keep and use in many runs.

use std::sync::Arc;

use dissensus::model::{self, Site};
use pyo3::prelude::*;

use crate::call::Call;
use crate::tensors::{call_back, from_python};

/// A change to one site, at every position, head and prompt unless `only` narrows it.
#[pyclass(frozen, module = "dissensus", from_py_object)]
#[derive(Clone)]
pub(crate) struct Edit {
    site: String,
    change: Change,
    at: Option<Vec<i64>>,
    heads: Option<Vec<usize>>,
    prompt: Option<usize>,
}

#[derive(Clone)]
enum Change {
    Zero,
    WithTensor(fn(&dissensus::tch::Tensor) -> model::Edit<'static>, Arc<Py<PyAny>>),
    Function(Arc<Py<PyAny>>),
}

#[pymethods]
impl Edit {
    /// Puts zeros in place of the activations.
    #[staticmethod]
    fn zero(site: String) -> Self {
        Self { site, change: Change::Zero, at: None, heads: None, prompt: None }
    }

    /// Puts `values` in place of the activations, broadcasting them.
    #[staticmethod]
    fn replace(site: String, values: Py<PyAny>) -> Self {
        Self { change: Change::WithTensor(model::Edit::replace, values.into()), ..Self::zero(site) }
    }

    /// Adds `values`, broadcasting them.
    #[staticmethod]
    fn add(site: String, values: Py<PyAny>) -> Self {
        Self { change: Change::WithTensor(model::Edit::add, values.into()), ..Self::zero(site) }
    }

    /// Removes the part that lies in the span of `directions`, `[width]` or `[count, width]`.
    #[staticmethod]
    fn project_out(site: String, directions: Py<PyAny>) -> Self {
        Self { change: Change::WithTensor(model::Edit::project_out, directions.into()), ..Self::zero(site) }
    }

    /// Calls `change` with a copy of one prompt's activations and that prompt's index. It returns the same shape.
    #[staticmethod]
    fn apply(site: String, change: Py<PyAny>) -> Self {
        Self { change: Change::Function(change.into()), ..Self::zero(site) }
    }

    /// The same change at these positions, in these heads, or in this prompt alone. Negative positions count from the end.
    #[pyo3(signature = (*, at=None, heads=None, prompt=None))]
    fn only(&self, at: Option<Vec<i64>>, heads: Option<Vec<usize>>, prompt: Option<usize>) -> Self {
        let own = self.clone();
        Self { at: at.or(own.at), heads: heads.or(own.heads), prompt: prompt.or(own.prompt), ..own }
    }
}

impl Edit {
    /// The library's edits: one, or one for each of so many `blocks` if the site has a star.
    pub(crate) fn built<'a>(
        &'a self,
        call: &'a Call,
        blocks: usize,
    ) -> anyhow::Result<Vec<(Site, model::Edit<'a>)>> {
        let at_site = |site| {
            let mut edit = match &self.change {
                Change::Zero => model::Edit::zero(),
                Change::WithTensor(make, values) => make(&call.python(|py| from_python(values.bind(py)))?),
                Change::Function(change) => {
                    model::Edit::with(|x, prompt| call_back(call, change, &x, prompt))
                }
            };
            edit = self.at.clone().into_iter().fold(edit, model::Edit::at);
            edit = self.heads.clone().into_iter().fold(edit, model::Edit::heads);
            Some((site, self.prompt.into_iter().fold(edit, model::Edit::in_prompt)))
        };
        let edits: Option<_> = Site::named(&[&self.site], blocks)?.into_iter().map(at_site).collect();
        edits.ok_or_else(|| anyhow::anyhow!("an edit needs a tensor"))
    }
}
