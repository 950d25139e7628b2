//! The `dict` commands, and the options that they share.

mod apply;
mod check;
mod show;
mod train;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use dissensus::corpus::{Encoding, read_texts};
use dissensus::dict::{Dictionary, OpenOptions, Sites};
use dissensus::model::{HubOptions, Model};
use dissensus::tch::Device;
use dissensus::{PromptFile, Text};

use super::Outcome;
use crate::options::{ComputeOptions, DownloadOptions};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Encode and decode a file of activations
    Apply(apply::Args),
    /// Measure variance explained, L0 and the change in loss on a text
    Check(check::Args),
    /// Train TopK or BatchTopK dictionaries on a model
    Train(train::Args),
    /// Write a page of features' top lines
    Show(show::Args),
}

pub(crate) fn run(command: Command) -> Result<Outcome> {
    match command {
        Command::Apply(args) => apply::run(args),
        Command::Check(args) => check::run(args),
        Command::Train(args) => train::run(args),
        Command::Show(args) => show::run(args),
    }
}

#[derive(clap::Args)]
struct DictionaryOptions {
    /// A folder, a file, or hf://owner/repo/path
    #[arg(value_name = "DICT")]
    path: String,
    /// The layer, where DICT holds several or has {layer} in it
    #[arg(long, value_name = "N")]
    layer: Option<usize>,
    /// The input scale of an SAELens dictionary that has not had it folded in
    #[arg(long)]
    scale: Option<f64>,
    /// Use it even though it names another model
    #[arg(long)]
    any_model: bool,
}

#[derive(clap::Args)]
struct TextOptions {
    /// Text: one a line, or the text column of a .csv, .tsv or .jsonl table
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with = "prompts")]
    text: Vec<PathBuf>,
    /// Prompts as for `capture`, each read whole
    #[arg(long, value_name = "P.jsonl")]
    prompts: Option<PathBuf>,
    /// The files' encoding
    #[arg(long, default_value = "utf-8")]
    encoding: Encoding,
}

/// A dictionary, its model and a text.
#[derive(clap::Args)]
struct OnText {
    #[command(flatten)]
    dictionary: DictionaryOptions,
    /// A Hub id or a folder
    #[arg(long)]
    model: String,
    #[command(flatten)]
    text: TextOptions,
    /// The most tokens to read
    #[arg(long, value_name = "N", default_value_t = 50_000)]
    tokens: usize,
    #[command(flatten)]
    download: DownloadOptions,
    #[command(flatten)]
    compute: ComputeOptions,
}

impl OnText {
    fn open(&self) -> Result<(Model, Dictionary, Sites, Text)> {
        let model = self.compute.open(&self.model, &self.download)?;
        let dictionary = self.dictionary.open(self.download.hub(), model.placement().device)?;
        let (sites, text) = (dictionary.card.sites_in(&model)?, self.text.read(&model, self.tokens)?);
        Ok((model, dictionary, sites, text))
    }
}

impl DictionaryOptions {
    fn open(&self, hub: HubOptions, device: Device) -> Result<Dictionary> {
        let options = OpenOptions { layer: self.layer, scale: self.scale, any_model: self.any_model, hub };
        Ok(Dictionary::open(&self.path, &options, device)?)
    }
}

impl TextOptions {
    fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.text.iter().chain(&self.prompts)
    }

    /// The first `most` tokens.
    fn read(&self, model: &Model, most: usize) -> Result<Text> {
        ensure!(self.files().next().is_some(), "name a text with --text or --prompts");
        let text = match &self.prompts {
            Some(file) => Text::of_prompts(model, &PromptFile::read(file, self.encoding, model)?, most),
            None => {
                let texts: Vec<Vec<String>> =
                    self.text.iter().map(|file| read_texts(file, self.encoding)).collect::<Result<_, _>>()?;
                Text::of(model, &texts.concat(), most)?
            }
        };
        ensure!(
            !text.is_empty(),
            "the text has no token to measure; first positions and special tokens are left out"
        );
        Ok(text)
    }
}
