//! The count of analyses that have been judged on each held-out question.

use dissensus_store::{Cache, sha256, write_atomically};

use crate::Error;

/// Notes an analysis against each held-out question, and returns the most that any has seen. Counting
/// by question means that a new seed or split does not start the count afresh.
pub(super) fn record_use<'a>(
    cache: &Cache,
    mut questions: impl Iterator<Item = &'a str>,
    analysis: &str,
) -> Result<usize, Error> {
    questions.try_fold(0, |most, question| {
        let folder = cache.folder().join("held-out").join(sha256(question.as_bytes()));
        write_atomically(&folder.join(sha256(analysis.as_bytes())), analysis.as_bytes())?;
        let entries =
            std::fs::read_dir(&folder).map_err(dissensus_store::Error::io("read the folder", &folder))?;
        Ok(entries
            .flatten()
            .filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'))
            .count()
            .max(most))
    })
}
