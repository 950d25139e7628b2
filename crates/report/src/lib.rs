//! Findings in, files out: one HTML page that needs no network, its figures as SVG, the results as
//! JSON, and every pair and passage as CSV.
//!
//! ```
//! assert_eq!(dissensus_report::p_value(0.0001), "p < 0.001");
//! ```

mod arrays;
mod feature_prose;
mod figures;
mod page;
mod prose;
mod tables;

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use dissensus_store::AtomicFile;
use dissensus_study::{FeaturePage, Findings, Results};
pub use feature_prose::{features_headline, features_sentence};
pub use prose::{headline, p_value, verdict_sentence};

/// What [`write()`] puts in its folder.
pub const FILES: [&str; 7] = [
    "results.json",
    "pairs.csv",
    "passages-read.csv",
    "figures/effects.svg",
    "figures/gaps.svg",
    "figures/balance.svg",
    "report.html",
];

/// What it adds for a study with dictionaries.
pub const FEATURE_FILES: [&str; 2] = ["features.safetensors", "figures/explained.svg"];

/// Why a report could not be written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum Error {
    #[error("{} exists and is not part of a dissensus report; move it, or choose another folder", file.display())]
    ForeignFile { file: PathBuf },
    #[error("cannot lay out the report")]
    Template(#[from] minijinja::Error),
    #[error(transparent)]
    Store(#[from] dissensus_store::Error),
}

/// Checks that a report, with features or without, would replace nothing in `folder` but an earlier report.
pub fn check_folder(folder: &Path, with_features: bool) -> Result<(), Error> {
    let (earlier, wanted) =
        (earlier_files(folder), FILES.iter().chain(FEATURE_FILES.iter().filter(|_| with_features)));
    let mut foreign = wanted.filter(|name| !earlier.contains(name)).map(|name| folder.join(name));
    foreign.find(|file| file.exists()).map_or(Ok(()), |file| Err(Error::ForeignFile { file }))
}

/// The files of the report that is in `folder`, if one is.
fn earlier_files(folder: &Path) -> Vec<&'static str> {
    match Results::read(&folder.join("results.json")).map(|results| results.features) {
        Ok(Some(_)) => [&FILES[..], &FEATURE_FILES].concat(),
        Ok(None) => FILES.into(),
        Err(_) => Vec::new(),
    }
}

type Content<'a> = Box<dyn Fn(&mut dyn Write) -> io::Result<()> + 'a>;

/// Writes the report into `folder`, and returns the page's path. An earlier report there is replaced
/// only once every new file is complete.
pub fn write(findings: &Findings, folder: &Path) -> Result<PathBuf, Error> {
    check_folder(folder, findings.results.features.is_some())?;
    let figures = figures::Figures::of(findings);
    let page = page::render(findings, &figures)?;
    let text = |text: String| -> Content<'_> { Box::new(move |out| out.write_all(text.as_bytes())) };
    let mut contents: Vec<Content<'_>> = vec![
        text(format!("{:#}\n", serde_json::json!(findings.results))),
        Box::new(|out| tables::pairs(findings, out)),
        Box::new(|out| tables::passages(findings, out)),
        text(figures.effects),
        text(figures.gaps),
        text(figures.balance),
        text(page),
    ];
    if let Some(explained) = figures.explained {
        contents.extend([Box::new(|out: &mut dyn Write| arrays::features(findings, out)), text(explained)]);
    }
    let mut drafts = Vec::new();
    for (name, content) in FILES.into_iter().chain(FEATURE_FILES).zip(&contents) {
        let draft = AtomicFile::create(&folder.join(name))?;
        let mut out = BufWriter::new(draft.file());
        content(&mut out)
            .and_then(|()| out.flush())
            .map_err(dissensus_store::Error::io("write", draft.path()))?;
        drop(out);
        drafts.push(draft);
    }
    // What the earlier report had beyond this one would pass for part of it.
    for stale in earlier_files(folder)
        .iter()
        .skip(drafts.len())
        .map(|name| folder.join(name))
        .filter(|file| file.exists())
    {
        std::fs::remove_file(&stale).map_err(dissensus_store::Error::io("remove", &stale))?;
    }
    drafts.into_iter().try_for_each(AtomicFile::commit)?;
    Ok(folder.join("report.html"))
}

/// Writes features' top lines as one page. `facts` is a line that says where they come from.
pub fn write_feature_pages(pages: &[FeaturePage], facts: &str, file: &Path) -> Result<(), Error> {
    Ok(dissensus_store::write_atomically(file, page::render_features(pages, facts)?.as_bytes())?)
}
