//! Options that name a text, prompts, words or a dictionary, for several commands.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use dissensus::corpus::{Encoding, read_texts};
use dissensus::dict::{Dictionary, OpenOptions, SparseCoder};
use dissensus::model::{HubOptions, Model};
use dissensus::pipeline::Text;
use dissensus::tch::Device;
use dissensus::tokens_for_word;
use dissensus::views::PromptFile;

use crate::options::{ComputeOptions, DownloadOptions};

#[derive(clap::Args)]
pub(crate) struct DictionaryChoice {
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
pub(crate) struct TextOptions {
    /// Text: one a line, or the text column of a .csv, .tsv, .jsonl or .json table
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with = "prompts")]
    text: Vec<PathBuf>,
    /// Prompts as for `capture`, each read whole
    #[arg(long, value_name = "P.jsonl")]
    prompts: Option<PathBuf>,
    /// The files' encoding
    #[arg(long, default_value = "utf-8")]
    pub encoding: Encoding,
}

impl DictionaryChoice {
    pub(crate) fn open(&self, path: &str, hub: HubOptions, device: Device) -> Result<Dictionary> {
        Ok(Dictionary::open(path, &self.options(hub), device)?)
    }

    pub(crate) fn open_beside(&self, path: &str, hub: HubOptions, model: &Model) -> Result<Dictionary> {
        Ok(Dictionary::open_beside(path, &self.options(hub), model)?)
    }

    fn options(&self, hub: HubOptions) -> OpenOptions {
        OpenOptions { layer: self.layer, scale: self.scale, any_model: self.any_model, hub }
    }
}

impl TextOptions {
    pub(crate) fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.text.iter().chain(&self.prompts)
    }

    /// All of it, or a sample of `most` tokens, laid out as any dictionary's training text was.
    pub(crate) fn read_for(
        &self,
        dictionary: Option<&Dictionary>,
        model: &Model,
        most: usize,
    ) -> Result<Text> {
        ensure!(self.files().next().is_some(), "name a text with --text or --prompts");
        let text = match &self.prompts {
            Some(file) => PromptFile::read(file, self.encoding, model)?.text(model, most),
            None => {
                let texts: Vec<Vec<String>> =
                    self.text.iter().map(|file| read_texts(file, self.encoding)).collect::<Result<_, _>>()?;
                Text::sample(
                    dictionary.map(SparseCoder::framing).unwrap_or_default(),
                    model,
                    &texts.concat(),
                    most,
                )?
            }
        };
        ensure!(
            !text.is_empty(),
            "the text has no token to measure; first positions and special tokens are left out"
        );
        Ok(text)
    }
}

/// A model and a file of prompts.
#[derive(clap::Args)]
pub(crate) struct OnPrompts {
    /// A Hub id or a folder
    #[arg(long)]
    model: String,
    /// JSON Lines, each line {"text": …}, {"messages": […]} or {"ids": […]}
    #[arg(long, value_name = "P.jsonl")]
    pub prompts: PathBuf,
    /// The prompts' encoding
    #[arg(long, default_value = "utf-8")]
    encoding: Encoding,
    #[command(flatten)]
    pub download: DownloadOptions,
    #[command(flatten)]
    compute: ComputeOptions,
}

impl OnPrompts {
    pub(crate) fn open(&self) -> Result<(Model, PromptFile)> {
        let model = self.compute.open(&self.model, &self.download)?;
        let prompts = PromptFile::read(&self.prompts, self.encoding, &model)?;
        Ok((model, prompts))
    }
}

/// Every single token that spells one of the words.
pub(crate) fn tokens_for_words(model: &Model, words: &[String]) -> Result<Vec<u32>> {
    Ok(words.iter().map(|word| tokens_for_word(model, word)).collect::<Result<Vec<_>, _>>()?.concat())
}
