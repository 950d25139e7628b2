//! From a study file, or a bare table, to a study.

use std::path::{Path, PathBuf};

use dissensus_corpus::{Encoding, Import, read_texts};
use dissensus_store::{Cache, sha256_of_file};
use serde::{Deserialize, Serialize};

use crate::{CorpusSettings, Error, FORMAT_VERSION, FileSource, Settings, Study};

/// A table that a study was read from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct InputFile {
    /// Its name, without the folder.
    pub name: String,
    /// The checksum of its bytes.
    pub sha256: String,
    /// Where it lay. Results do not store it, so that they can be published as they are.
    #[serde(skip)]
    pub path: PathBuf,
}

impl Settings {
    /// Reads a study file, if the name ends in `.toml`. Any other file is taken for a table of
    /// passages, to be studied with the default settings.
    pub fn read(file: &Path) -> Result<Self, Error> {
        if !file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")) {
            let corpus = CorpusSettings {
                files: vec![FileSource::Path(file.to_owned())],
                ..CorpusSettings::default()
            };
            return Ok(Self { corpus, ..Self::default() });
        }
        let text = Encoding::default().read(file)?;
        let invalid = |source| Error::Toml { file: file.to_owned(), source: Box::new(source) };
        // Looked at first, since a later format's new settings would be refused as misspelt.
        let version = text
            .parse::<toml::Table>()
            .map_err(invalid)?
            .get("format_version")
            .and_then(toml::Value::as_integer);
        if let Some(found) = version.filter(|&version| version > FORMAT_VERSION.into()) {
            return Err(Error::Version { file: file.to_owned(), found: found as u64, known: FORMAT_VERSION });
        }
        let mut settings: Self = toml::from_str(&text).map_err(invalid)?;

        let folder = file.parent().unwrap_or(Path::new(""));
        for source in settings.sources() {
            if let FileSource::Path(path) = source {
                *path = folder.join(&*path);
            }
        }
        if folder.join(&settings.model).is_dir() {
            settings.model = folder.join(&settings.model).to_string_lossy().into_owned();
        }
        if let Some(source) = settings.dictionary_source() {
            *source = folder.join(&*source).to_string_lossy().into_owned();
        }
        Ok(settings)
    }

    /// These settings with each local table called by its bare name.
    pub(crate) fn without_folders(mut self) -> Self {
        for source in self.sources() {
            if let FileSource::Path(path) = source {
                *path = bare_name(path).into();
            }
        }
        if let Some(source) = self.dictionary_source() {
            *source = bare_name(Path::new(source));
        }
        self.model = bare_model_name(&self.model);
        self
    }
}

/// A Hub id as it is, and a folder without the path to it.
pub(crate) fn bare_model_name(model: &str) -> String {
    Path::new(model).canonicalize().map_or_else(|_| model.to_owned(), |folder| bare_name(&folder))
}

fn bare_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

impl Settings {
    fn sources(&mut self) -> impl Iterator<Item = &mut FileSource> {
        let CorpusSettings { files, verdicts, works, restyled, reversed, .. } = &mut self.corpus;
        let texts = self
            .dictionary
            .iter_mut()
            .flat_map(|dictionary| dictionary.references.iter_mut().chain(&mut dictionary.train.text));
        files.iter_mut().chain(verdicts).chain(works).chain(restyled).chain(reversed).chain(texts)
    }

    fn dictionary_source(&mut self) -> Option<&mut String> {
        self.dictionary.as_mut()?.source.as_mut().filter(|source| !source.starts_with("hf://"))
    }
}

impl Study {
    /// Reads the corpus that the settings name. Published tables come from `data` if that folder is
    /// given, and are otherwise downloaded into `cache`.
    pub fn load(settings: Settings, data: Option<&Path>, cache: &Cache) -> Result<Self, Error> {
        settings.validate()?;
        let CorpusSettings { files, verdicts, works, restyled, reversed, encoding, columns, stances } =
            settings.corpus.clone();
        if files.is_empty() {
            let problem =
                "is empty; list the tables of passages under [corpus], as in files = [\"passages.csv\"]";
            return Err(Error::Setting { name: "corpus.files", problem: problem.into() });
        }
        let mut inputs = Vec::new();
        let mut fetch = |source: &FileSource| -> Result<PathBuf, Error> {
            let path = match source {
                FileSource::Path(path) => path.clone(),
                FileSource::Pinned(pinned) => pinned.get(data, cache)?,
            };
            inputs.push(path.clone());
            Ok(path)
        };
        let files: Vec<PathBuf> = files.iter().map(&mut fetch).collect::<Result<_, _>>()?;
        let mut corpus = Import { columns, encoding, stances, judged: verdicts.is_some() }.read(&files)?;
        if let Some(verdicts) = &verdicts {
            corpus = corpus.with_verdicts_from(&fetch(verdicts)?, encoding)?;
        }
        if let Some(works) = &works {
            corpus = corpus.with_works_from(&fetch(works)?, encoding)?;
        }
        if let Some(restyled) = &restyled {
            corpus = corpus.with_restyled_from(&fetch(restyled)?, encoding)?;
        }
        if let Some(reversed) = &reversed {
            corpus = corpus.with_reversed_from(&fetch(reversed)?, encoding)?;
        }
        let (mut references, mut training_texts) = (Vec::new(), Vec::new());
        for source in settings.dictionary.iter().flat_map(|dictionary| &dictionary.references) {
            let path = fetch(source)?;
            references.push((bare_name(&path), read_texts(&path, encoding)?));
        }
        for source in settings.dictionary.iter().flat_map(|dictionary| &dictionary.train.text) {
            training_texts.extend(read_texts(&fetch(source)?, encoding)?);
        }
        let describe =
            |path: PathBuf| Ok(InputFile { name: bare_name(&path), sha256: sha256_of_file(&path)?, path });
        let inputs = inputs.into_iter().map(describe).collect::<Result<_, Error>>()?;
        Ok(Self { inputs, references, training_texts, ..Self::new(corpus, settings)? })
    }
}
