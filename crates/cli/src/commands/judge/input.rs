//! Reading the passages for `judge` or `restyle`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use dissensus::corpus::{Cleaning, Corpus, Encoding, Import, Language, WorkImport};
use dissensus::store::Cache;
use dissensus::study::{CorpusSettings, FileSource, Settings};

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
        ensure!(
            !settings.corpus.files.is_empty(),
            "{} lists no passages under [corpus] files",
            input.display()
        );
        settings.corpus.encoding = self.encoding.unwrap_or(settings.corpus.encoding);
        let mut files = vec![input.to_owned()];
        let whole = read(&settings.corpus, |source| {
            let path = match source {
                FileSource::Path(path) => path.clone(),
                FileSource::Pinned(pinned) => pinned.get(self.data.as_deref(), &Cache::standard()?)?,
            };
            files.push(path.clone());
            Ok(path)
        })?;
        let authors = whole.passages().iter().map(|passage| &passage.author);
        let authors =
            authors.chain(whole.works().iter().map(|work| &work.author)).flatten().cloned().collect();
        let seed = self.seed.unwrap_or(settings.seed);
        let corpus = whole.sample(settings.sample, seed);
        let language = self.language.or(settings.language).unwrap_or_else(|| corpus.language());
        Ok(Passages { corpus, authors, seed, language, files })
    }
}

/// Unlike a study, this needs no stances, and reads no verdicts or translations, which are yet to be made.
fn read(settings: &CorpusSettings, mut fetch: impl FnMut(&FileSource) -> Result<PathBuf>) -> Result<Corpus> {
    let CorpusSettings { encoding, columns, stances, commentary, drop_marks, drop_spaces, .. } =
        settings.clone();
    let tables: Vec<PathBuf> = settings.files.iter().map(&mut fetch).collect::<Result<_>>()?;
    let import = Import { columns, encoding, stances, judged: true };
    let corpus = match settings.works.as_ref().map(&mut fetch).transpose()? {
        None => import.read(&tables)?,
        Some(works) => {
            let text_encoding = settings.text_encoding.unwrap_or(encoding);
            let reader = WorkImport {
                encoding,
                text_encoding,
                cleaning: Cleaning { commentary, drop_marks, drop_spaces },
            };
            let metadata = settings.metadata.as_ref().map(&mut fetch).transpose()?;
            let sources: Vec<PathBuf> = settings.sources.iter().map(&mut fetch).collect::<Result<_>>()?;
            let works = if works.is_dir() {
                reader.read_folder(&works, metadata.as_deref())?
            } else {
                reader.read_table(&works, &sources)?
            };
            import.read_citing(&tables, works)?
        }
    };
    Ok(match &settings.questions {
        Some(questions) => corpus.with_questions_from(&fetch(questions)?, encoding)?,
        None => corpus,
    })
}
