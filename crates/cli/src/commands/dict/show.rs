use std::path::PathBuf;

use anyhow::Result;
use dissensus::{report, top_lines};
use serde_json::json;

use super::{DictionaryOptions, TextOptions};
use crate::commands::Outcome;
use crate::options::{ComputeOptions, DownloadOptions, refuse_to_overwrite};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    dictionary: DictionaryOptions,
    /// A Hub id or a folder
    #[arg(long)]
    model: String,
    #[command(flatten)]
    text: TextOptions,
    /// The features to show [default: the 20 whose values on the text add up to most]
    #[arg(long, alias = "feature", value_delimiter = ',', num_args = 1..)]
    features: Vec<u32>,
    /// The lines shown for each
    #[arg(long, value_name = "N", default_value_t = 8)]
    lines: usize,
    /// The most tokens to read
    #[arg(long, value_name = "N", default_value_t = 100_000)]
    tokens: usize,
    /// The page to write
    #[arg(long, value_name = "F.html")]
    out: PathBuf,
    #[command(flatten)]
    download: DownloadOptions,
    #[command(flatten)]
    compute: ComputeOptions,
}

pub(super) fn run(args: Args) -> Result<Outcome> {
    let model = args.compute.open(&args.model, &args.download)?;
    let dictionary = args.dictionary.open(args.download.hub(), model.placement().device)?;
    refuse_to_overwrite(&args.out, args.text.files().chain(dictionary.files()).chain(model.files()))?;
    let (sites, text) = (dictionary.card.sites_in(&model)?, args.text.read(&model, args.tokens)?);
    let pages = top_lines(&model, &dictionary, &text, &args.features, [20, args.lines])?;
    let facts = format!(
        "{} · {} · from {} to {} · {} tokens · {}",
        dictionary.card.name,
        model.name(),
        sites.input,
        sites.output,
        text.len(),
        dissensus::SOFTWARE
    );
    report::write_feature_pages(&pages, &facts, &args.out)?;
    let lines = vec![format!("Wrote the top lines of {} features to {}", pages.len(), args.out.display())];
    Ok(Outcome::new(lines, json!({"out": args.out.to_string_lossy(), "tokens": text.len(), "pages": pages})))
}
