//! What `judge` and `restyle` read and write.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use dissensus::corpus::{Corpus, Encoding, Import, Language};
use dissensus::store::{Cache, write_atomically};
use dissensus::study::{CorpusSettings, FileSource, Settings};

use crate::commands::Outcome;
use crate::options::{named, refuse_to_overwrite};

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

#[derive(clap::Args)]
pub(crate) struct OutputOptions {
    /// Replace the file at --out
    #[arg(long)]
    overwrite: bool,
    /// Exit with 0 even if some items failed
    #[arg(long)]
    allow_failures: bool,
}

pub(crate) struct Passages {
    pub corpus: Corpus,
    pub seed: u64,
    pub language: Language,
    pub files: Vec<PathBuf>,
}

impl InputOptions {
    /// The study's sample of passages. They need no stances, and the verdicts and translations that the
    /// study names are not read, since they are what is about to be made.
    pub(crate) fn passages(&self, input: &Path) -> Result<Passages> {
        let settings = Settings::read(input)?;
        let CorpusSettings { files, encoding, columns, stances, .. } = settings.corpus;
        ensure!(!files.is_empty(), "{} lists no passages under [corpus] files", input.display());
        let fetch = |source| match source {
            FileSource::Path(path) => Ok(path),
            FileSource::Pinned(pinned) => pinned.get(self.data.as_deref(), &Cache::standard()?),
        };
        let mut files: Vec<PathBuf> = files.into_iter().map(fetch).collect::<Result<_, _>>()?;
        let (encoding, seed) = (self.encoding.unwrap_or(encoding), self.seed.unwrap_or(settings.seed));
        let corpus =
            Import { columns, encoding, stances, judged: true }.read(&files)?.sample(settings.sample, seed);
        let language = self.language.or(settings.language).unwrap_or_else(|| corpus.language());
        files.push(input.to_owned());
        Ok(Passages { corpus, seed, language, files })
    }
}

impl OutputOptions {
    pub(crate) fn check(&self, out: &Path, inputs: &[PathBuf]) -> Result<()> {
        refuse_to_overwrite(out, inputs)?;
        ensure!(!out.is_dir(), "{} is a folder; --out takes a file", out.display());
        ensure!(
            self.overwrite || !out.exists(),
            "{} exists; choose another --out, or add --overwrite",
            out.display()
        );
        Ok(())
    }

    /// Writes the table, unless it would hold nothing but failures.
    pub(crate) fn finish(
        &self,
        out: &Path,
        table: &str,
        [failed, asked]: [usize; 2],
        mut outcome: Outcome,
    ) -> Result<Outcome> {
        outcome.json["failed"] = failed.into();
        if failed == asked {
            outcome.failure = Some(anyhow!("all {asked} failed, so {} was not written", out.display()));
            return Ok(outcome);
        }
        // Again, since hours may have passed.
        self.check(out, &[])?;
        write_atomically(out, table.as_bytes())?;
        outcome.lines.push(format!("\nWrote {}", out.display()));
        outcome.json["out"] = out.to_string_lossy().into();
        outcome.failure = (failed > 0 && !self.allow_failures).then(|| {
            anyhow!(
                "{failed} of {asked} failed, and the table says so. Run again with --overwrite to ask for what \
                 never came, or accept them with --allow-failures"
            )
        });
        Ok(outcome)
    }
}
