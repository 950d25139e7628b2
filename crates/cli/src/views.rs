//! Options that name a pair, and the views of `think` and `serve`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use dissensus::corpus::read_feature_names;
use dissensus::lens::Lens;
use dissensus::model::{ChatOptions, HubOptions, Sampling};
use dissensus::nla::{Injection, Pair, PairOptions};
use dissensus::study::SavedAxis;
use dissensus::views::{Thinker, Views};

use crate::inputs::{DictionaryChoice, TextOptions};
use crate::options::{ComputeOptions, DownloadOptions, named};
use crate::progress::meter;
use crate::sampling::SamplingOptions;

/// The most of a text that is read for top lines.
const TOKENS_FOR_LINES: usize = 50_000;

#[derive(clap::Args)]
pub(crate) struct PairChoice {
    /// The reconstructor, if it is neither in the pair's ar/ nor named with -ar for -av
    #[arg(long, value_name = "DIR", requires = "pair")]
    reconstructor: Option<String>,
    /// How a vector enters the verbalizer: replace, or add as in nanoNLA and EasyNLA
    #[arg(long, default_value = "replace", value_parser = named::<Injection>)]
    injection: Injection,
}

impl PairChoice {
    pub(crate) fn open(
        &self,
        name: &str,
        layer: Option<usize>,
        hub: HubOptions,
        compute: &ComputeOptions,
    ) -> Result<Pair> {
        let options =
            PairOptions { reconstructor: self.reconstructor.clone(), layer, injection: self.injection, hub };
        let pair = Pair::open(name, &options, compute.placement()?)?;
        let pair = compute.memory().into_iter().fold(pair, Pair::with_memory);
        if pair.is_toy() {
            note!("{name} is a toy, and says nothing of real models");
        }
        Ok(pair)
    }
}

#[derive(clap::Args)]
pub(crate) struct ViewOptions {
    /// A Hub id or a folder
    #[arg(long)]
    model: Option<String>,
    /// A natural language autoencoder for it: a Hub id or a folder
    #[arg(long, value_name = "DIR")]
    pair: Option<String>,
    #[command(flatten)]
    pair_choice: PairChoice,
    /// The block to capture [default: the pair's, the dictionary's, or the one two thirds deep]
    #[arg(long, value_name = "N")]
    block: Option<usize>,
    /// A Jacobian lens: a path or hf://owner/repo/path [default: the logit lens]
    #[arg(long)]
    lens: Option<String>,
    /// A dictionary. Its features' top lines are sought in --text or --prompts, or else in the trace itself
    #[arg(long, value_name = "DICT")]
    dict: Option<String>,
    #[command(flatten)]
    choice: DictionaryChoice,
    #[command(flatten)]
    text: TextOptions,
    /// Its features' names: a table from `judge --features --name`
    #[arg(long, value_name = "CSV", requires = "dict")]
    names: Option<PathBuf>,
    /// Place the reply on a study's axis: its axis.safetensors, or its output folder
    #[arg(long, value_name = "F")]
    axis: Option<PathBuf>,
    /// The question to place it on [default: the prompt]
    #[arg(long, value_name = "TEXT", requires = "axis")]
    question: Option<String>,
    /// Ask a model that can think aloud not to
    #[arg(long)]
    no_thinking: bool,
    #[command(flatten)]
    sampling: SamplingOptions,
    #[command(flatten)]
    download: DownloadOptions,
    #[command(flatten)]
    compute: ComputeOptions,
}

/// A model with its views, how it generates, and the files that they are read from.
pub(crate) struct Opened {
    pub thinker: Thinker,
    pub options: ChatOptions,
    pub sampling: Sampling,
    pub files: Vec<PathBuf>,
}

impl ViewOptions {
    pub(crate) fn open(&self) -> Result<Opened> {
        let model =
            self.compute.open(self.model.as_ref().context("name a model with --model")?, &self.download)?;
        // The revision is the model's.
        let hub = || HubOptions { revision: None, ..self.download.hub() };
        let sampling = self.sampling.for_model(&model)?;
        let pair = self
            .pair
            .as_ref()
            .map(|name| self.pair_choice.open(name, self.block, hub(), &self.compute))
            .transpose()?;
        let lens = self.lens.as_ref().map(|name| Lens::open(name, &hub())).transpose()?;
        let dictionary =
            self.dict.as_ref().map(|path| self.choice.open_beside(path, hub(), &model)).transpose()?;
        let mut files = [
            &model.files()[..],
            pair.as_ref().map_or(&[], Pair::files),
            dictionary.as_ref().map_or(&[], |own| own.files()),
        ]
        .concat();
        files.extend(lens.as_ref().and_then(Lens::file).map(PathBuf::from));
        let axis = self.axis.as_deref().map(SavedAxis::file_at);
        files.extend(self.text.files().chain(&self.names).chain(&axis).cloned());
        let has_text = self.text.files().next().is_some();
        ensure!(
            !has_text || dictionary.is_some(),
            "a text is for a dictionary's top lines; name one with --dict"
        );
        let names = self.names.as_ref().map(|file| read_feature_names(file, self.text.encoding));
        let views = Views {
            text: has_text
                .then(|| self.text.read_for(dictionary.as_ref(), &model, TOKENS_FOR_LINES))
                .transpose()?,
            names: names.transpose()?.unwrap_or_default(),
            axis: axis.as_deref().map(SavedAxis::read).transpose()?,
            question: self.question.clone(),
            pair,
            lens: self.lens.clone().zip(lens.map(|lens| Box::new(lens) as _)),
            dictionary: dictionary.map(|dictionary| Box::new(dictionary) as _),
            block: self.block,
        };
        Ok(Opened {
            thinker: Thinker::new(model, views, meter())?,
            options: ChatOptions { thinking: self.no_thinking.then_some(false) },
            sampling,
            files,
        })
    }
}
