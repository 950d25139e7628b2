//! The files of a report, and how they replace an earlier report's.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use dissensus_store::AtomicFile;
use dissensus_study::{Findings, Results, Settings};

use crate::figures::Figures;
use crate::{Error, arrays, page, tables};

type Content = fn(&Made<'_>, &mut dyn Write) -> io::Result<()>;

struct Made<'a> {
    findings: &'a Findings,
    figures: Figures,
    page: String,
}

#[derive(PartialEq)]
enum Needs {
    Nothing,
    Features,
    Lens,
}

/// The page is last, so that it appears only with the rest.
const FILES: [(&str, Needs, Content); 12] = [
    ("results.json", Needs::Nothing, |made, out| writeln!(out, "{:#}", results_json(&made.findings.results))),
    ("pairs.csv", Needs::Nothing, |made, out| tables::pairs(made.findings, out)),
    ("passages-read.csv", Needs::Nothing, |made, out| tables::passages(made.findings, out)),
    ("figures/effects.svg", Needs::Nothing, |made, out| write!(out, "{}", made.figures.effects)),
    ("figures/gaps.svg", Needs::Nothing, |made, out| write!(out, "{}", made.figures.gaps)),
    ("figures/balance.svg", Needs::Nothing, |made, out| write!(out, "{}", made.figures.balance)),
    ("features.safetensors", Needs::Features, |made, out| arrays::features(made.findings, out)),
    ("feature_lines.csv", Needs::Features, |made, out| tables::feature_lines(made.findings, out)),
    ("works-read.csv", Needs::Features, |made, out| tables::works(made.findings, out)),
    ("figures/explained.svg", Needs::Features, |made, out| write!(out, "{}", made.figures.explained)),
    ("figures/lens.svg", Needs::Lens, |made, out| write!(out, "{}", made.figures.lens)),
    ("report.html", Needs::Nothing, |made, out| write!(out, "{}", made.page)),
];

/// What `results.json` holds: the results, and the claims that follow from them.
#[must_use]
pub fn results_json(results: &Results) -> serde_json::Value {
    let mut json = serde_json::json!(results);
    json["claims"] = serde_json::json!(results.claims());
    json
}

fn names(features: bool, lens: bool) -> Vec<&'static str> {
    let is_wanted =
        |needs: &Needs| (features || *needs != Needs::Features) && (lens || *needs != Needs::Lens);
    FILES.iter().filter(|(_, needs, _)| is_wanted(needs)).map(|(name, ..)| *name).collect()
}

fn names_of(results: &Results) -> Vec<&'static str> {
    names(results.features.is_some(), results.lens.is_some())
}

/// The files of the report that is in `folder`, if one is.
fn earlier_files(folder: &Path) -> Vec<&'static str> {
    Results::read(&folder.join("results.json")).map(|results| names_of(&results)).unwrap_or_default()
}

/// What [`write()`] puts in its folder once a study with these settings has run every stage.
pub fn files(settings: &Settings) -> Vec<&'static str> {
    names(settings.dictionary.is_some(), settings.lens.is_some())
}

/// Checks that these files would replace nothing in `folder` but an earlier report.
pub fn check_folder(folder: &Path, files: &[&str]) -> Result<(), Error> {
    let earlier = earlier_files(folder);
    let mut foreign = files.iter().filter(|name| !earlier.contains(name)).map(|name| folder.join(name));
    foreign.find(|file| file.exists()).map_or(Ok(()), |file| Err(Error::ForeignFile { file }))
}

/// Writes the report into `folder`, and returns the page's path. An earlier report there is replaced
/// only once every new file is complete.
pub fn write(findings: &Findings, folder: &Path) -> Result<PathBuf, Error> {
    let (names, figures) = (names_of(&findings.results), Figures::of(findings));
    check_folder(folder, &names)?;
    let made = Made { findings, page: page::render(findings, &figures)?, figures };
    let mut drafts = Vec::new();
    for (name, _, content) in FILES.iter().filter(|(name, ..)| names.contains(name)) {
        let draft = AtomicFile::create(&folder.join(name))?;
        let mut out = BufWriter::new(draft.file());
        content(&made, &mut out)
            .and_then(|()| out.flush())
            .map_err(dissensus_store::Error::io("write", draft.path()))?;
        drop(out);
        drafts.push(draft);
    }
    // What the earlier report had beyond this one would pass for part of it.
    let stale = earlier_files(folder).into_iter().filter(|name| !names.contains(name));
    for file in stale.map(|name| folder.join(name)).filter(|file| file.exists()) {
        std::fs::remove_file(&file).map_err(dissensus_store::Error::io("remove", &file))?;
    }
    drafts.into_iter().try_for_each(AtomicFile::commit)?;
    Ok(folder.join("report.html"))
}
