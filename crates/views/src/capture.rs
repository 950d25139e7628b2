//! States written to a safetensors file as they are computed.

use std::collections::BTreeSet;
use std::path::Path;

use dissensus_model::{Example, Model, Run, Site};
use dissensus_store::Observer;
use dissensus_tensor::{Layout, TensorWriter};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Error, PromptFile, metadata};

/// How a prompt's tokens become rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Pooling {
    /// A row for each token, prompts end to end. The file also holds `ids` and `indptr`.
    None,
    /// The mean over all positions but the first and those of special tokens.
    Mean,
    /// The last position.
    Last,
}

impl Pooling {
    /// A run of some prompts whose rows are pooled so.
    pub fn run<'a>(self, model: &'a Model, prompts: &[Vec<u32>]) -> Run<'a> {
        let example = |ids: &Vec<u32>| {
            let positions = match (self, model.tokenizer()) {
                (Self::None, _) => (0..ids.len()).collect(),
                (Self::Mean, Ok(tokenizer)) => tokenizer.mean_positions(ids),
                (Self::Mean, Err(_)) => (1..ids.len()).collect(),
                (Self::Last, _) => return Example::last(ids.clone()),
            };
            Example { ids: ids.clone(), positions }
        };
        let run = model.capture(prompts.iter().map(example));
        if self == Self::Mean { run.mean() } else { run }
    }
}

/// Writes one f32 tensor for each site, named as the site, with rows in the order of the prompts. Returns the number of rows.
pub fn capture_to_file(
    model: &Model,
    prompts: &PromptFile,
    sites: &[Site],
    pooling: Pooling,
    file: &Path,
    mut progress: impl Observer,
) -> Result<usize, Error> {
    let sites: Vec<Site> = sites.iter().copied().collect::<BTreeSet<_>>().into_iter().collect();
    let (count, mut starts) = (prompts.ids().len(), vec![0]);
    let rows_of = |ids: &Vec<u32>| if pooling == Pooling::None { ids.len() } else { 1 };
    prompts.ids().iter().for_each(|ids| starts.push(starts[starts.len() - 1] + rows_of(ids)));
    let rows = starts[count];

    let layout =
        |site: &Site| Ok(Layout::of::<f32>(site.to_string(), &[rows, model.config().width_at(*site)?]));
    let mut layouts: Vec<Layout> = sites.iter().map(layout).collect::<Result<_, Error>>()?;
    let width = sites.iter().map(|&site| model.config().width_at(site)).sum::<Result<usize, _>>()?;
    dissensus_store::check_space("the capture", &[(file, (rows * width * size_of::<f32>()) as u64)])?;
    let mut indices: Vec<(&str, Vec<i64>)> = Vec::new();
    if pooling == Pooling::None {
        indices.push(("ids", prompts.ids().iter().flatten().map(|&id| id.into()).collect()));
        indices.push(("indptr", starts.iter().map(|&start| start as i64).collect()));
    }
    layouts.extend(indices.iter().map(|(name, values)| Layout::of::<i64>(*name, &[values.len()])));
    let mut writer = TensorWriter::create(file, layouts, &metadata(provenance(model, prompts, pooling)?))?;
    indices.iter().try_for_each(|(name, values)| writer.write(name, 0, values))?;

    let mut done = 0;
    let written = pooling.run(model, prompts.ids()).read(sites.iter().copied()).for_each_site(|rows| {
        // Streamed weights take every prompt through one site before the next.
        done += rows.prompts().count();
        progress.report("Reading prompts", done / sites.len(), count)?;
        rows.each_on_host(|prompt, values| {
            Ok(writer.write(&rows.site.to_string(), starts[prompt], values)?)
        })
    });
    written.map_err(|error| prompts.locate(error))?;
    writer.finish()?;
    Ok(rows)
}

fn provenance(model: &Model, prompts: &PromptFile, pooling: Pooling) -> Result<serde_json::Value, Error> {
    Ok(json!({
        "software": crate::SOFTWARE,
        "model": model.identity()?,
        "device": model.placement().device_name(),
        "dtype": model.placement().dtype.to_string(),
        "pool": pooling,
        "ids_sha256": dissensus_store::sha256(json!(prompts.ids()).to_string().as_bytes()),
    }))
}
