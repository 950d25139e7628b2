//! A model: its text, its runs, its sweeps and its generation.

use std::cell::Cell;
use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::{Result, anyhow};
use dissensus::model::{self, ChatOptions, HubOptions, Message, Placement, Sampling, Site};
use dissensus::tch::Tensor;
use dissensus::views::Pooling;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use serde_json::json;

use crate::call::{Call, borrow, call};
use crate::edit::Edit;
use crate::tensors::{call_back, to_python};

/// A language model from a Hub id or a folder. One call uses it at a time.
#[pyclass(frozen, module = "dissensus")]
pub(crate) struct Model {
    pub inner: Mutex<model::Model>,
    #[pyo3(get)]
    pub name: String,
    #[pyo3(get)]
    device: String,
    #[pyo3(get)]
    dtype: String,
    #[pyo3(get)]
    blocks: usize,
    #[pyo3(get)]
    width: usize,
    /// Every site that can be read or edited.
    #[pyo3(get)]
    sites: Vec<String>,
}

#[derive(FromPyObject)]
pub(crate) enum Prompt {
    #[pyo3(annotation = "str")]
    Text(String),
    #[pyo3(annotation = "list[int]")]
    Ids(Vec<u32>),
}

impl Prompt {
    pub(crate) fn ids(self, model: &model::Model) -> Result<Vec<u32>> {
        match self {
            Self::Text(text) => Ok(model.tokenizer()?.encode(&text)?.ids),
            Self::Ids(ids) => Ok(ids),
        }
    }
}

fn encoded(prompts: Vec<Prompt>, model: &model::Model) -> Result<Vec<Vec<u32>>> {
    prompts.into_iter().map(|prompt| prompt.ids(model)).collect()
}

impl Model {
    pub(crate) fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&model::Model, &Call) -> Result<T> + Send,
    ) -> PyResult<T> {
        call(py, |call| work(&*borrow("model", &self.inner)?, call))
    }

    fn edits<'a>(&self, edits: &'a [Edit], call: &'a Call) -> Result<Vec<(Site, model::Edit<'a>)>> {
        Ok(edits
            .iter()
            .map(|edit| edit.built(call, self.blocks))
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .flatten()
            .collect())
    }
}

#[pymethods]
#[allow(clippy::too_many_arguments, reason = "Python's keywords")]
impl Model {
    #[new]
    #[pyo3(signature = (name, *, device="auto", dtype="auto", revision=None, offline=false, memory=None))]
    fn open(
        py: Python<'_>,
        name: PathBuf,
        device: &str,
        dtype: &str,
        revision: Option<String>,
        offline: bool,
        memory: Option<&str>,
    ) -> PyResult<Self> {
        call(py, |call| {
            let memory = memory
                .map(str::parse::<bytesize::ByteSize>)
                .transpose()
                .map_err(|error| anyhow!("memory: {error}"))?;
            let (hub, placement) = (
                HubOptions { revision, offline, ..call.hub() },
                Placement::new(device.parse()?, dtype.parse()?)?,
            );
            let model = model::Model::open(&name.to_string_lossy(), &hub, placement)?;
            let model = memory.into_iter().fold(model, |model, size| model.with_memory(size.0));
            let (shape, placement) = (model.config(), model.placement());
            Ok(Self {
                name: model.name().to_owned(),
                device: placement.device_name(),
                dtype: placement.dtype.to_string(),
                blocks: shape.blocks(),
                width: shape.width(),
                sites: shape.sites().map(|site| site.to_string()).collect(),
                inner: Mutex::new(model),
            })
        })
    }

    fn __repr__(&self) -> String {
        format!("<Model {} on {} in {}>", self.name, self.device, self.dtype)
    }

    /// The tokens of a text, as the tokenizer gives them by default.
    fn encode(&self, py: Python<'_>, text: String) -> PyResult<Vec<u32>> {
        self.with(py, |model, _| Prompt::Text(text).ids(model))
    }

    /// The tokens of one user's message through the chat template, up to where the reply begins.
    #[pyo3(signature = (message, *, thinking=None))]
    fn encode_chat(&self, py: Python<'_>, message: &str, thinking: Option<bool>) -> PyResult<Vec<u32>> {
        self.with(py, |model, _| {
            Ok(model.tokenizer()?.encode_chat(&[Message::user(message)], ChatOptions { thinking })?.ids)
        })
    }

    /// The text of some tokens.
    fn decode(&self, py: Python<'_>, ids: Vec<u32>) -> PyResult<String> {
        self.with(py, |model, _| Ok(model.tokenizer()?.decode(&ids)?))
    }

    /// One tensor for each site, in the order of the prompts. It has a row for each token, or with "mean" or "last" for
    /// each prompt. `blocks.*.hook_resid_post` stands for every block.
    #[pyo3(signature = (prompts, sites, *, pool="none"))]
    fn capture<'py>(
        &self,
        py: Python<'py>,
        prompts: Vec<Prompt>,
        sites: Vec<String>,
        pool: &str,
    ) -> PyResult<Bound<'py, PyDict>> {
        let found: Vec<(Site, Tensor)> = self.with(py, |model, call| {
            let (sites, pooling) =
                (Site::named(&sites, self.blocks)?, serde_json::from_value::<Pooling>(pool.into())?);
            let trace = pooling
                .run(model, &encoded(prompts, model)?)
                .read(sites.clone())
                .observed(call.observer())?;
            sites.into_iter().map(|site| Ok((site, trace.joined(site)?))).collect()
        })?;
        let all = PyDict::new(py);
        found.iter().try_for_each(|(site, rows)| all.set_item(site.to_string(), to_python(py, rows)?))?;
        Ok(all)
    }

    /// For each site, each prompt's `[positions, width]` after the edits. `at` reads only those positions.
    #[pyo3(signature = (prompts, sites, *, edits=Vec::new(), at=None))]
    fn run<'py>(
        &self,
        py: Python<'py>,
        prompts: Vec<Prompt>,
        sites: Vec<String>,
        edits: Vec<Edit>,
        at: Option<Vec<i64>>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let found: Vec<(Site, Vec<Tensor>)> = self.with(py, |model, call| {
            let (sites, prompts) = (Site::named(&sites, self.blocks)?, encoded(prompts, model)?);
            let run = at.into_iter().fold(model.run(&prompts).read(sites.clone()), model::Run::at);
            let run =
                self.edits(&edits, call)?.into_iter().fold(run, |run, (site, edit)| run.edit(site, edit));
            let trace = run.observed(call.observer())?;
            let each = |site| {
                (0..prompts.len())
                    .map(|prompt| Ok(trace.get(site, prompt)?.shallow_clone()))
                    .collect::<Result<_>>()
            };
            sites.into_iter().map(|site| Ok((site, each(site)?))).collect()
        })?;
        let all = PyDict::new(py);
        for (site, each) in found {
            all.set_item(
                site.to_string(),
                each.iter().map(|rows| to_python(py, rows)).collect::<PyResult<Vec<_>>>()?,
            )?;
        }
        Ok(all)
    }

    /// Runs the corrupted prompts with one part of the clean ones' activations put in, for each site, head or position.
    /// `metric` takes the last logits and the pair's index. `attribute` estimates it all from one backward pass.
    #[pyo3(signature = (clean, corrupted, metric, sites, *, by_head=false, by_position=false, attribute=false))]
    fn patch<'py>(
        &self,
        py: Python<'py>,
        clean: Vec<Prompt>,
        corrupted: Vec<Prompt>,
        metric: Py<PyAny>,
        sites: Vec<String>,
        by_head: bool,
        by_position: bool,
        attribute: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        let sweep = self.with(py, |model, call| {
            let (clean, corrupted) = (encoded(clean, model)?, encoded(corrupted, model)?);
            let measure = |logits: &Tensor, pair| {
                call.report("Patching pairs", pair, clean.len());
                call_back(call, &metric, logits, pair)
            };
            let mut sweep = model.patch(&clean, &corrupted, measure).over(Site::named(&sites, self.blocks)?);
            sweep = if by_head { sweep.by_head() } else { sweep };
            sweep = if by_position { sweep.by_position() } else { sweep };
            let found = if attribute { sweep.attribute() } else { sweep.run() }?;
            call.report("Patching pairs", clean.len(), clean.len());
            Ok(found)
        })?;
        let record = |case: &model::Patched| {
            json!({
                "site": case.site.to_string(),
                "position": case.position,
                "head": case.head,
                "metric": case.metric,
                "recovered": sweep.recovered(case),
                "clean": sweep.clean,
                "corrupted": sweep.corrupted,
            })
        };
        py.import("json")?.call_method1(
            "loads",
            (sweep.cases.iter().map(record).collect::<serde_json::Value>().to_string(),),
        )
    }

    /// Each prompt's new tokens, up to one of the model's stop tokens. It is greedy unless the temperature is above zero.
    #[pyo3(signature = (prompts, *, max_tokens=512, temperature=0.0, top_k=0, top_p=1.0, seed=0, edits=Vec::new()))]
    fn generate(
        &self,
        py: Python<'_>,
        prompts: Vec<Prompt>,
        max_tokens: usize,
        temperature: f64,
        top_k: usize,
        top_p: f64,
        seed: u64,
        edits: Vec<Edit>,
    ) -> PyResult<Vec<Vec<u32>>> {
        self.with(py, |model, call| {
            let sampling = Sampling { temperature, top_k, top_p, ..Sampling::drawn(max_tokens, seed) };
            let (generation, steps) = (model.generation(&encoded(prompts, model)?, sampling)?, Cell::new(0));
            let edited = self
                .edits(&edits, call)?
                .into_iter()
                .try_fold(generation, |own, (site, edit)| own.edit(site, edit))?;
            let replies = edited.finish_while(|| {
                call.report("Generating", steps.replace(steps.get() + 1), max_tokens.max(1))
            })?;
            call.report("Generating", steps.get(), steps.get());
            Ok(replies.into_iter().map(|(ids, _)| ids).collect())
        })
    }
}
