use std::path::PathBuf;

use anyhow::{Result, ensure};
use dissensus::store::Cache;
use dissensus::study::{Progress, Reading};
use dissensus::{ModelSource, report};
use serde_json::json;

use super::Outcome;
use crate::options::{ComputeOptions, CorpusOptions, DownloadOptions, refuse_to_overwrite};
use crate::progress::Meter;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    corpus: CorpusOptions,
    /// The folder for report.html, results.json, the tables and the figures
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// A Hub id or a folder [default: the study's, or HuggingFaceTB/SmolLM2-360M-Instruct]
    #[arg(long)]
    model: Option<String>,
    /// Any of plain, asked, claim and forced [default: the study's, or all]
    #[arg(long, value_delimiter = ',')]
    readings: Option<Vec<Reading>>,
    /// The blocks to compare, beside block 0 [default: the study's, or all]
    #[arg(long, value_delimiter = ',')]
    layers: Option<Vec<usize>>,
    #[command(flatten)]
    download: DownloadOptions,
    #[command(flatten)]
    compute: ComputeOptions,
}

pub(crate) fn run(mut args: Args) -> Result<Outcome> {
    let mut settings = args.corpus.settings()?;
    if let Some(model) = args.model.filter(|model| *model != settings.model) {
        // The file's revision belongs to the file's model.
        (settings.model, settings.revision) = (model, None);
    }
    settings.revision = args.download.revision.or(settings.revision);
    args.download.revision = settings.revision.clone();
    settings.readings = args.readings.unwrap_or(settings.readings);
    settings.layers = args.layers.or(settings.layers);
    let study = args.corpus.load(settings)?;

    // Whatever can be refused is refused before the download.
    let design = study.check()?;
    ensure!(!args.out.is_file(), "{} is a file; --out takes a folder", args.out.display());
    for name in report::FILES {
        refuse_to_overwrite(&args.out.join(name), study.inputs().iter().map(|input| &input.path))?;
    }
    report::check_folder(&args.out)?;
    eprintln!(
        "{} passages form {} pairs that agree and {} that disagree",
        design.passages, design.same, design.different
    );

    let model = args.compute.open(&study.settings().model, args.download)?;
    let mut meter = Some(Meter::new("Reading passages".into(), design.passages as u64));
    let findings = study.run(
        &ModelSource::new(&model)?,
        &Cache::standard()?,
        |Progress { passages, read, from_cache }| {
            meter.iter_mut().for_each(|meter| meter.set(read as u64));
            if read == passages {
                meter = None;
                eprintln!("Read {read} passages, {from_cache} of them from the cache");
            }
        },
    )?;
    let page = report::write(&findings, &args.out)?;

    let results = &findings.results;
    let mut lines = vec![report::headline(results), String::new()];
    for result in &results.dense.readings {
        lines.push(format!(
            "{}: {}. {}",
            result.reading,
            result.verdict,
            report::verdict_sentence(results, &results.dense, result)
        ));
    }
    lines.extend(results.design.limits.iter().map(|limit| format!("Limit: {limit}")));
    lines.extend([String::new(), format!("Report: {}", page.display())]);
    let mut json = json!(results);
    json["report"] = page.to_string_lossy().into();
    Ok(Outcome::new(lines, json))
}
