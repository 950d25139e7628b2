//! Studies, the tests on given states, and scoring. Settings come in, and results go out, as JSON.

use std::path::{Path, PathBuf};

use anyhow::Result;
use dissensus::model::{self, DeviceChoice, Dtype, HubOptions, Placement};
use dissensus::store::Cache;
use dissensus::study::{SavedAxis, Settings, Study};
use dissensus::{ModelSource, Pipeline, report, views};
use pyo3::prelude::*;
use serde_json::json;

use crate::call::{borrow, call};
use crate::model::Model;
use crate::tensors::from_python;

#[derive(FromPyObject)]
pub(crate) enum GivenModel {
    #[pyo3(annotation = "Model")]
    Open(Py<Model>),
    #[pyo3(annotation = "str")]
    Named(PathBuf),
}

impl GivenModel {
    fn open(&self) -> Result<Option<std::sync::MutexGuard<'_, model::Model>>> {
        if let Self::Open(model) = self { borrow("model", &model.get().inner).map(Some) } else { Ok(None) }
    }

    fn name(&self) -> String {
        match self {
            Self::Open(model) => model.get().name.clone(),
            Self::Named(name) => name.to_string_lossy().into_owned(),
        }
    }
}

fn settings_of(file: &Path, changes: &str, model: Option<&GivenModel>) -> Result<Settings> {
    let settings = model.map(GivenModel::name).into_iter().fold(Settings::read(file)?, Settings::with_model);
    Ok(settings.changed_by(serde_json::from_str(changes)?)?)
}

#[pyfunction]
pub(crate) fn study(
    py: Python<'_>,
    file: PathBuf,
    settings: &str,
    model: Option<GivenModel>,
    out: PathBuf,
) -> PyResult<String> {
    call(py, |call| {
        let study = Study::load(settings_of(&file, settings, model.as_ref())?, None, &Cache::standard()?)?;
        let open = model.as_ref().map(GivenModel::open).transpose()?.flatten();
        let pipeline = Pipeline::new(&study).hub(call.hub()).report(out).observer(call.observer());
        let findings = open.as_deref().into_iter().fold(pipeline, Pipeline::model).run()?;
        let mut found = report::position_records(&findings)?;
        found["headline"] = report::headline(&findings.results).into();
        found["results"] = report::results_json(&findings.results);
        Ok(found.to_string())
    })
}

#[pyfunction]
pub(crate) fn test_states(
    py: Python<'_>,
    file: PathBuf,
    settings: &str,
    states: Vec<(String, Bound<'_, PyAny>)>,
) -> PyResult<String> {
    let states: Vec<_> = states
        .into_iter()
        .map(|(name, states)| Ok((name, from_python(&states)?)))
        .collect::<PyResult<_>>()?;
    call(py, move |_| {
        let study = Study::load(settings_of(&file, settings, None)?, None, &Cache::standard()?)?;
        study.check()?;
        Ok(json!(views::test_states(states.into_iter().map(Ok), &study)?).to_string())
    })
}

#[pyfunction]
pub(crate) fn score(
    py: Python<'_>,
    file: PathBuf,
    settings: &str,
    model: Option<GivenModel>,
    axis: PathBuf,
) -> PyResult<String> {
    call(py, |call| {
        let (axis, cache) = (SavedAxis::read(&axis)?, Cache::standard()?);
        let (corpus, _) = settings_of(&file, settings, None)?.corpus.read_unjudged(None, &cache)?;
        let (open, opened) =
            (model.as_ref().map(GivenModel::open).transpose()?.flatten(), std::cell::OnceCell::new());
        let model = match open.as_deref() {
            Some(model) => model,
            None => {
                let (name, revision) = axis.model_to_open(model.as_ref().map(GivenModel::name))?;
                let placement = Placement::new(DeviceChoice::Auto, Dtype::Auto)?;
                let model = model::Model::open(&name, &HubOptions { revision, ..call.hub() }, placement)?;
                opened.get_or_init(|| model)
            }
        };
        let placed = axis.score(&corpus, &ModelSource::new(model)?, &cache, call.observer())?;
        let record = |(own, placed): (&dissensus::corpus::Passage, dissensus::study::Placed)| {
            json!({
                "id": own.id,
                "question": own.question,
                "author": own.author,
                "stance": own.stance,
                "position": placed.position,
                "centre": placed.centre.to_string(),
                "axis_verdict": axis.verdict.to_string(),
            })
        };
        Ok(corpus.passages().iter().zip(placed).map(record).collect::<serde_json::Value>().to_string())
    })
}
