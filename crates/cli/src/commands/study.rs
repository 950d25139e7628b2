use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use dissensus::model::Model;
use dissensus::store::Cache;
use dissensus::study::{Findings, Progress, Reading, Study};
use dissensus::{ModelFeatures, ModelSource, report};
use serde_json::json;

use super::Outcome;
use crate::options::{ComputeOptions, CorpusOptions, DownloadOptions, refuse_to_overwrite};
use crate::progress::{Meter, Stages};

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
    /// Go on to features with these dictionaries: a path or hf://owner/repo/path, where {layer} stands for a block
    #[arg(long, value_name = "DICT", conflicts_with = "train")]
    dict: Option<String>,
    /// Go on to features with dictionaries trained for the study
    #[arg(long)]
    train: bool,
    /// End at the dense gate, even if the study names dictionaries
    #[arg(long, conflicts_with_all = ["dict", "train"])]
    gate_only: bool,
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
    if args.train || args.dict.is_some() {
        settings.dictionary.get_or_insert_default().source = args.dict;
    }
    settings.dictionary.take_if(|_| args.gate_only);
    let study = args.corpus.load(settings)?;

    // Whatever can be refused is refused before the download.
    let design = study.check()?;
    ensure!(!args.out.is_file(), "{} is a file; --out takes a folder", args.out.display());
    for name in report::FILES.into_iter().chain(report::FEATURE_FILES) {
        refuse_to_overwrite(&args.out.join(name), study.inputs().iter().map(|input| &input.path))?;
    }
    report::check_folder(&args.out, study.settings().dictionary.is_some())?;
    eprintln!(
        "{} passages form {} pairs that agree and {} that disagree",
        design.passages, design.same, design.different
    );

    let model = args.compute.open(&study.settings().model, &args.download)?;
    let findings = find(&study, &model, &args.download, &args.out)?;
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
    if let Some(features) = &results.features {
        lines.extend([String::new(), report::features_headline(features)]);
        lines.extend(
            features
                .readings
                .iter()
                .map(|r| format!("{}: {}. {}", r.reading, r.verdict, report::features_sentence(features, r))),
        );
        lines.extend(features.warnings.iter().map(|warning| format!("Warning: {warning}")));
    }
    lines.extend(results.design.limits.iter().map(|limit| format!("Limit: {limit}")));
    lines.extend([String::new(), format!("Report: {}", page.display())]);
    let mut json = json!(results);
    json["report"] = page.to_string_lossy().into();
    Ok(Outcome::new(lines, json))
}

fn find(study: &Study, model: &Model, download: &DownloadOptions, out: &Path) -> Result<Findings> {
    let (dictionary, cache) = (study.settings().dictionary.as_ref(), Cache::standard()?);
    let dictionaries = || {
        let mut stages = Stages::default();
        ModelFeatures::for_study(model, study, &download.hub(), &cache, |what, done, total| {
            stages.set(what, done, total)
        })
    };
    // Published dictionaries are opened first, since they may be the wrong ones. Training waits for the gate.
    dictionary.into_iter().try_for_each(|settings| ModelFeatures::check_settings(model, settings))?;
    let published =
        dictionary.is_some_and(|settings| settings.source.is_some()).then(dictionaries).transpose()?;

    let mut meter = Some(Meter::new("Reading passages".into(), study.corpus().passages().len() as u64));
    let mut findings =
        study.run(&ModelSource::new(model)?, &cache, |Progress { passages, read, from_cache }| {
            meter.iter_mut().for_each(|meter| meter.set(read as u64));
            if read == passages {
                meter = None;
                eprintln!("Read {read} passages, {from_cache} of them from the cache");
            }
        })?;
    if dictionary.is_some() {
        // An earlier report stays until this one is whole.
        if !out.join("report.html").exists() {
            eprintln!(
                "A first report, up to the dense gate, is at {}",
                report::write(&findings, out)?.display()
            );
        }
        let source = published.map_or_else(dictionaries, Ok)?;
        source.paths().for_each(|path| eprintln!("Using the dictionary {path}"));
        study.find_features(&mut findings, &source, &cache, |stage| eprintln!("{stage}"))?;
    }
    Ok(findings)
}
