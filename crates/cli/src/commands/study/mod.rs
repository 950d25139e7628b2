//! `dissensus study`: the settings from a file and flags, handed to the pipeline.

pub(crate) mod demo;
mod needs;
mod summary;

use std::path::PathBuf;

use anyhow::{Context, Result};
use dissensus::store::Shard;
use dissensus::study::{FileSource, Reading, Settings};
use dissensus::{Pipeline, report};
use serde_json::json;

use super::Outcome;
use crate::options::{ComputeOptions, CorpusOptions, DownloadOptions};
use crate::progress::meter;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    corpus: CorpusOptions,
    /// The folder for report.html, results.json, the tables and the figures
    #[arg(long, value_name = "DIR", required_unless_present_any = ["dry_run", "shard"])]
    out: Option<PathBuf>,
    /// A Hub id or a folder [default: the study's, or HuggingFaceTB/SmolLM3-3B]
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
    /// Go on to features with small dictionaries trained on the readings' own states, or on text if the study says how
    #[arg(long)]
    train: bool,
    /// Show how readers sorted the features: a table from `judge --features`
    #[arg(long, value_name = "CSV")]
    sorting: Option<PathBuf>,
    /// Show the features' names: a table from `judge --features --name`
    #[arg(long, value_name = "CSV")]
    names: Option<PathBuf>,
    /// Run a control in which nothing is to be found: shuffle each question's stances, and search for features whatever the gate says
    #[arg(long)]
    shuffle_stances: bool,
    /// Read the passages through this lens too: a path or hf://owner/repo/path
    #[arg(long, conflicts_with = "fit_lens")]
    lens: Option<String>,
    /// Read them through a lens fitted for the study
    #[arg(long)]
    fit_lens: bool,
    /// End at the dense gate and the axis, with no trials, patching, grid, features or lens
    #[arg(long, conflicts_with_all = ["dict", "train", "lens", "fit_lens"])]
    gate_only: bool,
    /// Check access to every repository, print the downloads, the memory, the disk and the time, and stop
    #[arg(long)]
    dry_run: bool,
    /// Read only this share of the passages, as in 2/8, into the folder --shards
    #[arg(long, value_name = "I/N", requires = "shards", conflicts_with_all = ["dry_run", "out"])]
    shard: Option<Shard>,
    /// The folder that shards share. Without --shard, the study takes its readings from there
    #[arg(long, value_name = "DIR")]
    shards: Option<PathBuf>,
    #[command(flatten)]
    download: DownloadOptions,
    #[command(flatten)]
    compute: ComputeOptions,
}

pub(crate) fn run(args: Args) -> Result<Outcome> {
    let study = args.corpus.load(args.settings()?)?;
    let mut pipeline = Pipeline::new(&study)
        .placement(args.compute.placement()?)
        .configure(|model| args.compute.configure(model))
        .hub(args.download.hub())
        .observer(meter());
    if let Some((shard, folder)) = args.shard.zip(args.shards.as_ref()) {
        pipeline.read_shard(shard, folder)?;
        return Ok(Outcome::new(vec![format!("Shard {shard} is done")], json!({"shard": shard.to_string()})));
    }
    let Some(out) = args.out.as_ref().filter(|_| !args.dry_run) else {
        return needs::describe(&study.check()?, &pipeline.forecast()?, args.out.as_deref());
    };
    if let Some(folder) = &args.shards {
        pipeline = pipeline.shards(folder);
    }
    let (findings, page) = (pipeline.report(out).run()?, out.join(report::PAGE));

    let mut lines = summary::results(&findings.results);
    lines.extend([String::new(), format!("Report: {}", page.display())]);
    let mut json = report::results_json(&findings.results);
    json["report"] = page.to_string_lossy().into();
    Ok(Outcome::new(lines, json))
}

impl Args {
    /// The file's settings, overridden by the flags.
    fn settings(&self) -> Result<Settings> {
        let mut settings = self.model.clone().into_iter().fold(self.corpus.settings()?, Settings::with_model);
        settings.revision = self.download.revision.clone().or(settings.revision);
        settings.readings = self.readings.clone().unwrap_or(settings.readings);
        settings.layers = self.layers.clone().or(settings.layers);
        if self.train || self.dict.is_some() {
            let dictionary = settings.dictionary.get_or_insert_default();
            if self.train && dictionary.source.is_some() {
                // Its blocks and references were meant for the published dictionaries.
                (dictionary.layers, dictionary.references) = (None, Vec::new());
            }
            dictionary.source = self.dict.clone();
            dictionary.states =
                (!dictionary.asks_for_tokens()).then(|| dictionary.states.unwrap_or_default());
        }
        if self.sorting.is_some() || self.names.is_some() {
            let own = settings
                .dictionary
                .as_mut()
                .context("--sorting and --names are for a study with dictionaries")?;
            own.sorting = self.sorting.clone().map(FileSource::Path).or(own.sorting.take());
            own.names = self.names.clone().map(FileSource::Path).or(own.names.take());
        }
        if self.shuffle_stances {
            (settings.shuffle_stances, settings.axis) = (true, settings.axis.fit_only());
            settings
                .dictionary
                .iter_mut()
                .for_each(|own| (own.exploratory, own.followed_anyway, own.swapped_pairs) = (true, 0, 0));
        }
        if self.fit_lens || self.lens.is_some() {
            settings.lens.get_or_insert_default().source = self.lens.clone();
        }
        if self.gate_only {
            (settings.dictionary, settings.lens, settings.axis) = (None, None, settings.axis.fit_only());
            settings.replications.iter_mut().for_each(|other| (other.dictionary, other.lens) = (None, None));
        }
        Ok(settings)
    }
}
