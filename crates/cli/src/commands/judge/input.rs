//! Reading the passages for `judge` or `restyle`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use dissensus::corpus::{Corpus, Encoding, Language};
use dissensus::store::Cache;
use dissensus::study::Settings;

use crate::options::named;

#[derive(clap::Args)]
pub(crate) struct InputOptions {
    /// The tables' encoding, such as gbk or windows-1252 [default: utf-8]
    #[arg(long)]
    pub encoding: Option<Encoding>,
    /// A folder that stands in for the study's pinned downloads
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Seeds the sample, and the order in which judges see things [default: the study's, or 0]
    #[arg(long)]
    pub seed: Option<u64>,
    /// The language of the instructions: en or zh [default: the study's, or that of the texts]
    #[arg(long, value_parser = named::<Language>)]
    pub language: Option<Language>,
}

pub(crate) struct Passages {
    /// The study's sample.
    pub corpus: Corpus,
    /// Of the whole corpus and its works.
    pub authors: Vec<String>,
    pub seed: u64,
    pub language: Language,
    pub files: Vec<PathBuf>,
}

impl InputOptions {
    pub(crate) fn passages(&self, input: &Path) -> Result<Passages> {
        let mut settings = Settings::read(input)?;
        settings.corpus.encoding = self.encoding.unwrap_or(settings.corpus.encoding);
        let (whole, mut files) = settings.corpus.read_unjudged(self.data.as_deref(), &Cache::standard()?)?;
        files.push(input.to_owned());
        let authors = whole.passages().iter().map(|passage| &passage.author);
        let authors =
            authors.chain(whole.works().iter().map(|work| &work.author)).flatten().cloned().collect();
        let seed = self.seed.unwrap_or(settings.seed);
        let corpus = whole.sample(settings.sample, seed);
        let language = self.language.or(settings.language).unwrap_or_else(|| corpus.language());
        Ok(Passages { corpus, authors, seed, language, files })
    }
}
