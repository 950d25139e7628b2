//! From a study file, or a bare table, to a study.

use std::path::{Path, PathBuf};

use dissensus_corpus::{Cleaning, Corpus, Encoding, Import, WorkImport, Works, read_sorting, read_texts};
use dissensus_store::{Cache, public_name, sha256, sha256_of_file};
use serde::{Deserialize, Serialize};

use crate::{
    CorpusSettings, DictionarySettings, Error, FORMAT_VERSION, FileSource, LensSettings, Reference, Settings,
    Study,
};

/// A file or folder that a study was read from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct InputFile {
    /// Its name, without the folder.
    pub name: String,
    /// The checksum of its bytes; for a folder, of its works.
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
        let Paths { files, models, artefacts } = settings.paths();
        files.into_iter().for_each(|path| *path = folder.join(&*path));
        let local_models = models.into_iter().filter(|model| folder.join(model).is_dir());
        local_models
            .chain(artefacts)
            .for_each(|path| *path = folder.join(&*path).to_string_lossy().into_owned());
        Ok(settings)
    }

    /// These settings with each local file called by its bare name.
    pub(crate) fn without_folders(mut self) -> Self {
        let Paths { files, models, artefacts } = self.paths();
        files.into_iter().for_each(|path| *path = bare_name(path).into());
        models.into_iter().for_each(|model| *model = public_name(model));
        artefacts.into_iter().for_each(|path| *path = bare_name(Path::new(path)));
        self
    }

    fn paths(&mut self) -> Paths<'_> {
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
        let single = [verdicts, works, metadata, questions, oppositions, restyled, reversed];
        let mut files: Vec<&mut FileSource> =
            files.iter_mut().chain(sources).chain(single.into_iter().flatten()).collect();
        let (mut models, mut artefacts) = (Vec::new(), Vec::new());
        let others = self
            .replications
            .iter_mut()
            .map(|other| (other.model.as_mut(), &mut other.dictionary, &mut other.lens));
        for (model, dictionary, lens) in
            others.chain([(Some(&mut self.model), &mut self.dictionary, &mut self.lens)])
        {
            models.extend(model);
            if let Some(DictionarySettings { source, references, train, sorting, .. }) = dictionary {
                artefacts.extend(source);
                files.extend(
                    references.iter_mut().filter_map(Reference::file).chain(&mut train.text).chain(sorting),
                );
            }
            if let Some(LensSettings { source, text, .. }) = lens {
                artefacts.extend(source);
                files.extend(text);
            }
        }
        artefacts.retain(|source| !source.starts_with("hf://"));
        let local = files
            .into_iter()
            .filter_map(|file| if let FileSource::Path(path) = file { Some(path) } else { None });
        Paths { files: local.collect(), models, artefacts }
    }
}

/// All in the settings that is, or may be, a local path.
struct Paths<'a> {
    files: Vec<&'a mut PathBuf>,
    /// Hub ids or folders.
    models: Vec<&'a mut String>,
    /// Dictionaries and lenses.
    artefacts: Vec<&'a mut String>,
}

fn bare_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

impl Study {
    /// Reads the corpus that the settings name. Published files come from `data` if that folder is
    /// given, and are otherwise downloaded into `cache`.
    pub fn load(settings: Settings, data: Option<&Path>, cache: &Cache) -> Result<Self, Error> {
        settings.validate()?;
        let mut files = Files { data, cache, used: Vec::new() };
        let (corpus, encoding) = (settings.corpus.read(&mut files)?, settings.corpus.encoding);
        let (mut dictionary, lens) =
            (settings.dictionary.clone().unwrap_or_default(), settings.lens.as_ref());
        let mut references = Vec::new();
        for source in dictionary.references.iter_mut().filter_map(Reference::file) {
            let path = files.fetch(source)?;
            references.push((bare_name(&path), read_texts(&path, encoding)?));
        }
        let mut texts_in = |sources: &[FileSource]| -> Result<Vec<String>, Error> {
            let texts = files.fetch_all(sources)?.into_iter().map(|path| read_texts(&path, encoding));
            Ok(texts.collect::<Result<Vec<_>, _>>()?.concat())
        };
        let (training_texts, lens_texts) =
            (texts_in(&dictionary.train.text)?, texts_in(lens.map_or(&[], |lens| &lens.text))?);
        let sorting = dictionary.sorting.as_ref().map(|source| files.fetch(source)).transpose()?;
        let sorting = sorting.map(|path| read_sorting(&path, encoding)).transpose()?.unwrap_or_default();
        let describe = |path: PathBuf| {
            let sha256 = if path.is_dir() {
                sha256(serde_json::json!(corpus.works()).to_string().as_bytes())
            } else {
                sha256_of_file(&path)?
            };
            Ok(InputFile { name: bare_name(&path), sha256, path })
        };
        let inputs = files.used.into_iter().map(describe).collect::<Result<_, Error>>()?;
        Ok(Self { inputs, references, training_texts, lens_texts, sorting, ..Self::new(corpus, settings)? })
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
        if !self.used.contains(&path) {
            self.used.push(path.clone());
        }
        Ok(path)
    }

    fn fetch_all(&mut self, sources: &[FileSource]) -> Result<Vec<PathBuf>, Error> {
        sources.iter().map(|source| self.fetch(source)).collect()
    }
}

impl CorpusSettings {
    /// The passages with their works and questions, for judging or restyling, and the files that they
    /// come from. It needs no stances, and reads no verdicts or translations, which are yet to be made.
    pub fn read_unjudged(&self, data: Option<&Path>, cache: &Cache) -> Result<(Corpus, Vec<PathBuf>), Error> {
        let mut files = Files { data, cache, used: Vec::new() };
        Ok((self.read_passages(&mut files, true)?, files.used))
    }

    fn read_passages(&self, files: &mut Files<'_>, judged: bool) -> Result<Corpus, Error> {
        self.validate()?;
        let (encoding, tables) = (self.encoding, files.fetch_all(&self.files)?);
        let import =
            Import { columns: self.columns.clone(), encoding, stances: self.stances.clone(), judged };
        let corpus = match &self.works {
            Some(works) => import.read_citing(&tables, self.read_works(works, files)?)?,
            None => import.read(&tables)?,
        };
        Ok(match &self.questions {
            Some(questions) => corpus.with_questions_from(&files.fetch(questions)?, encoding)?,
            None => corpus,
        })
    }

    fn read(&self, files: &mut Files<'_>) -> Result<Corpus, Error> {
        let (mut corpus, encoding) = (self.read_passages(files, self.verdicts.is_some())?, self.encoding);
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
        Ok(corpus)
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
