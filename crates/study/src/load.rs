//! From a study file, or a bare table, to a study.

use std::path::{Path, PathBuf};

use dissensus_corpus::{Cleaning, Corpus, Encoding, Import, WorkImport, Works, read_texts};
use dissensus_store::{Cache, sha256, sha256_of_file};
use serde::{Deserialize, Serialize};

use crate::{CorpusSettings, Error, FORMAT_VERSION, FileSource, Settings, Study};

/// A file or folder that a study was read from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct InputFile {
    /// Its name, without the folder.
    pub name: String,
    /// The checksum of its bytes; for a folder, of the works kept from it.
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
        let CorpusSettings {
            files,
            verdicts,
            works,
            metadata,
            sources,
            questions,
            oppositions,
            restyled,
            reversed,
            ..
        } = &mut self.corpus;
        let texts = self
            .dictionary
            .iter_mut()
            .flat_map(|dictionary| dictionary.references.iter_mut().chain(&mut dictionary.train.text));
        let single = [verdicts, works, metadata, questions, oppositions, restyled, reversed];
        files.iter_mut().chain(sources).chain(single.into_iter().flatten()).chain(texts)
    }

    fn dictionary_source(&mut self) -> Option<&mut String> {
        self.dictionary.as_mut()?.source.as_mut().filter(|source| !source.starts_with("hf://"))
    }
}

impl Study {
    /// Reads the corpus that the settings name. Published files come from `data` if that folder is
    /// given, and are otherwise downloaded into `cache`.
    pub fn load(settings: Settings, data: Option<&Path>, cache: &Cache) -> Result<Self, Error> {
        settings.validate()?;
        let mut files = Files { data, cache, used: Vec::new() };
        let (corpus, encoding) = (settings.corpus.read(&mut files)?, settings.corpus.encoding);
        let (mut references, mut training_texts) = (Vec::new(), Vec::new());
        for source in settings.dictionary.iter().flat_map(|dictionary| &dictionary.references) {
            let path = files.fetch(source)?;
            references.push((bare_name(&path), read_texts(&path, encoding)?));
        }
        for source in settings.dictionary.iter().flat_map(|dictionary| &dictionary.train.text) {
            training_texts.extend(read_texts(&files.fetch(source)?, encoding)?);
        }
        let describe = |path: PathBuf| {
            let sha256 = if path.is_dir() {
                sha256(serde_json::json!(corpus.works()).to_string().as_bytes())
            } else {
                sha256_of_file(&path)?
            };
            Ok(InputFile { name: bare_name(&path), sha256, path })
        };
        let inputs = files.used.into_iter().map(describe).collect::<Result<_, Error>>()?;
        Ok(Self { inputs, references, training_texts, ..Self::new(corpus, settings)? })
    }
}

/// Finds a study's files, and remembers them for its provenance.
struct Files<'a> {
    data: Option<&'a Path>,
    cache: &'a Cache,
    used: Vec<PathBuf>,
}

impl Files<'_> {
    fn fetch(&mut self, source: &FileSource) -> Result<PathBuf, Error> {
        let path = match source {
            FileSource::Path(path) => path.clone(),
            FileSource::Pinned(pinned) => pinned.get(self.data, self.cache)?,
        };
        self.used.push(path.clone());
        Ok(path)
    }

    fn fetch_all(&mut self, sources: &[FileSource]) -> Result<Vec<PathBuf>, Error> {
        sources.iter().map(|source| self.fetch(source)).collect()
    }
}

impl CorpusSettings {
    fn read(&self, files: &mut Files<'_>) -> Result<Corpus, Error> {
        self.validate()?;
        let (encoding, tables) = (self.encoding, files.fetch_all(&self.files)?);
        let (columns, stances) = (self.columns.clone(), self.stances.clone());
        let import = Import { columns, encoding, stances, judged: self.verdicts.is_some() };
        let mut corpus = match &self.works {
            Some(works) => import.read_citing(&tables, self.read_works(works, files)?)?,
            None => import.read(&tables)?,
        };
        if self.cited_only {
            corpus = corpus.with_cited_works_only();
        }
        if let Some(questions) = &self.questions {
            corpus = corpus.with_questions_from(&files.fetch(questions)?, encoding)?;
        }
        if let Some(verdicts) = &self.verdicts {
            corpus = corpus.with_verdicts_from(&files.fetch(verdicts)?, encoding)?;
        }
        if let Some(restyled) = &self.restyled {
            corpus = corpus.with_restyled_from(&files.fetch(restyled)?, encoding)?;
        }
        if let Some(reversed) = &self.reversed {
            corpus = corpus.with_reversed_from(&files.fetch(reversed)?, encoding)?;
        }
        if let Some(oppositions) = &self.oppositions {
            corpus = corpus.with_oppositions_from(&files.fetch(oppositions)?)?;
        }
        Ok(corpus.with_controls(&self.controls)?)
    }

    fn read_works(&self, works: &FileSource, files: &mut Files<'_>) -> Result<Works, Error> {
        let import = WorkImport {
            encoding: self.encoding,
            text_encoding: self.text_encoding.unwrap_or(self.encoding),
            cleaning: Cleaning {
                commentary: self.commentary.clone(),
                drop_marks: self.drop_marks.clone(),
                drop_spaces: self.drop_spaces,
            },
        };
        let works = files.fetch(works)?;
        Ok(match &self.metadata {
            Some(metadata) => import.read_folder(&works, Some(&files.fetch(metadata)?))?,
            None if works.is_dir() => import.read_folder(&works, None)?,
            None => import.read_table(&works, &files.fetch_all(&self.sources)?)?,
        })
    }
}
