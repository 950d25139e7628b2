//! The dictionaries and the lens that were made for a study, which its folder keeps beyond the cache's life.

use std::fs::{self, File};
use std::path::{Component, Path};

use dissensus_store::AtomicFile;
use dissensus_study::{FORMAT_VERSION, Findings, MADE_DICTIONARIES, MADE_LENS};

use crate::Error;

/// It lists them, so that a later report replaces nothing else.
pub(crate) const LIST: &str = "made.json";

/// The files that the report in `folder` made.
pub(crate) fn earlier(folder: &Path) -> Vec<String> {
    let list = fs::read(folder.join(LIST)).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
    let names = list
        .and_then(|mut list: serde_json::Value| serde_json::from_value(list.get_mut("files")?.take()).ok());
    let mut names: Vec<String> = names.unwrap_or_default();
    // A folder may come from anyone, and these names get deleted.
    names.retain(|name| {
        Path::new(name).components().all(|part| matches!(part, Component::Normal(_)))
            && [MADE_DICTIONARIES, MADE_LENS].iter().any(|own| Path::new(name).starts_with(own))
    });
    names
}

/// Those of the findings. An earlier report's stay if this one was given its own, which may be those very files.
pub(crate) fn names(findings: &Findings, folder: &Path) -> Vec<String> {
    let stages = [
        (MADE_DICTIONARIES, findings.results.features.is_some()),
        (MADE_LENS, findings.results.lens.is_some()),
    ];
    let is_given = |stage: &str| !findings.made.keys().any(|name| name.starts_with(stage));
    let stays =
        |name: &String| stages.iter().any(|(stage, ran)| *ran && is_given(stage) && name.starts_with(stage));
    findings.made.keys().cloned().chain(earlier(folder).into_iter().filter(stays)).collect()
}

/// The list of `names` if there are any, and then copies of the findings' files.
pub(crate) fn drafts(findings: &Findings, names: &[String], folder: &Path) -> Result<Vec<AtomicFile>, Error> {
    let mut drafts = Vec::new();
    if !names.is_empty() {
        let draft = AtomicFile::create(&folder.join(LIST))?;
        serde_json::to_writer_pretty(
            draft.file(),
            &serde_json::json!({"format_version": FORMAT_VERSION, "files": names}),
        )
        .map_err(|error| dissensus_store::Error::io("write", draft.path())(error.into()))?;
        drafts.push(draft);
    }
    for (name, source) in &findings.made {
        let draft = AtomicFile::create(&folder.join(name))?;
        let mut source = File::open(source).map_err(dissensus_store::Error::io("read", source))?;
        std::io::copy(&mut source, &mut draft.file())
            .map_err(dissensus_store::Error::io("write", draft.path()))?;
        drafts.push(draft);
    }
    Ok(drafts)
}
