use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use dissensus::LocalChat;
use dissensus::judge::{ChatModel, Endpoint, restyle};
use serde_json::json;

use super::Outcome;
use super::judge::input::InputOptions;
use super::judge::metered;
use super::judge::output::OutputOptions;
use crate::options::{ComputeOptions, DownloadOptions};

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("writer").required(true)))]
pub(crate) struct Args {
    /// A study.toml, or a table of passages with the columns question and text, and optionally id
    #[arg(value_name = "STUDY.toml|PASSAGES")]
    input: PathBuf,
    /// The style or language, such as "modern Chinese"
    #[arg(long, value_name = "STYLE")]
    into: String,
    /// The table of new texts
    #[arg(long, value_name = "CSV")]
    out: PathBuf,
    /// A model run here: a Hub id or a folder
    #[arg(long, group = "writer")]
    model: Option<String>,
    /// A model on an OpenAI-compatible server: url=URL,model=ID, then any settings as for `judge`
    #[arg(long, value_name = "SETTINGS", group = "writer")]
    endpoint: Option<String>,
    #[command(flatten)]
    reading: InputOptions,
    #[command(flatten)]
    output: OutputOptions,
    #[command(flatten)]
    download: DownloadOptions,
    #[command(flatten)]
    compute: ComputeOptions,
}

pub(crate) fn run(args: Args) -> Result<Outcome> {
    let read = args.reading.passages(&args.input)?;
    args.output.check(&args.out, &read.files)?;
    let ask = |name: &str, model: &dyn ChatModel| {
        metered(name, |cache, progress| {
            restyle(&read.corpus, &args.into, read.language, model, cache, progress)
        })
    };
    let restyled = match &args.model {
        Some(name) => ask(
            &dissensus::store::public_name(name),
            &LocalChat::new(&args.compute.open(name, &args.download)?)?,
        )?,
        None => {
            let endpoint = Endpoint::new(args.endpoint.as_ref().context("name a model")?.parse()?)?;
            ask(endpoint.name(), &endpoint)?
        }
    };

    let mut failures: BTreeMap<String, usize> = BTreeMap::new();
    for failure in restyled.passages.iter().filter_map(|(_, text)| text.as_ref().err()) {
        *failures.entry(failure.to_string()).or_default() += 1;
    }
    let (passages, failed) = (restyled.passages.len(), failures.values().sum::<usize>());
    let mut lines =
        vec![format!("{} of {passages} passages restyled ({})", passages - failed, restyled.source)];
    lines.extend(failures.iter().map(|(cause, count)| format!("  {count} failed: {cause}")));
    let json = json!({ "passages": passages, "failures": failures, "source": restyled.source });
    args.output.finish(&args.out, &restyled.table(), [failed, passages], Outcome::new(lines, json))
}
