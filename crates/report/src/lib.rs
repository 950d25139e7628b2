//! Findings in, files out: one HTML page that needs no network, its figures as SVG, the results as
//! JSON, and every pair and passage as CSV.
//!
//! ```
//! assert_eq!(dissensus_report::p_value(0.0001), "p < 0.001");
//! ```

mod figures;
mod page;
mod prose;
mod tables;

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use dissensus_store::AtomicFile;
use dissensus_study::{Findings, Results};
pub use prose::{headline, p_value, verdict_sentence};

/// What [`write()`] puts in its folder, the page last.
pub const FILES: [&str; 7] = [
    "results.json",
    "pairs.csv",
    "passages-read.csv",
    "figures/effects.svg",
    "figures/gaps.svg",
    "figures/balance.svg",
    "report.html",
];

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

/// Checks that writing to `folder` would replace nothing but an earlier report.
pub fn check_folder(folder: &Path) -> Result<(), Error> {
    match FILES.iter().map(|name| folder.join(name)).find(|file| file.exists()) {
        Some(file) if Results::read(&folder.join("results.json")).is_err() => {
            Err(Error::ForeignFile { file })
        }
        _ => Ok(()),
    }
}

/// Writes [`FILES`] into `folder`, and returns the page's path. An earlier report there is replaced
/// only once every new file is complete.
pub fn write(findings: &Findings, folder: &Path) -> Result<PathBuf, Error> {
    check_folder(folder)?;
    let figures = figures::Figures::of(findings);
    let page = page::render(findings, &figures)?;
    let contents: [&dyn Fn(&mut dyn Write) -> io::Result<()>; FILES.len()] = [
        &|out| {
            serde_json::to_writer_pretty(&mut *out, &findings.results)
                .map_err(io::Error::from)
                .and_then(|()| writeln!(out))
        },
        &|out| tables::pairs(findings, out),
        &|out| tables::passages(findings, out),
        &|out| out.write_all(figures.effects.as_bytes()),
        &|out| out.write_all(figures.gaps.as_bytes()),
        &|out| out.write_all(figures.balance.as_bytes()),
        &|out| out.write_all(page.as_bytes()),
    ];
    let mut drafts = Vec::new();
    for (name, content) in FILES.into_iter().zip(contents) {
        let draft = AtomicFile::create(&folder.join(name))?;
        let mut out = BufWriter::new(draft.file());
        content(&mut out)
            .and_then(|()| out.flush())
            .map_err(dissensus_store::Error::io("write", draft.path()))?;
        drop(out);
        drafts.push(draft);
    }
    drafts.into_iter().try_for_each(AtomicFile::commit)?;
    Ok(folder.join("report.html"))
}
