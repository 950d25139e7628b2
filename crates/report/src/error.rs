use std::path::PathBuf;

/// Why a report could not be written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A report would write over a file that no earlier report left there.
    #[error("{} exists and is not part of a dissensus report; move it, or choose another folder", file.display())]
    ForeignFile {
        /// The first such file.
        file: PathBuf,
    },
    /// A file cannot be parsed as a trace, or is of a later release.
    #[error("{} is not a trace that this release can open: {problem}", file.display())]
    NotTrace {
        /// Its path.
        file: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// A page's template cannot be filled in.
    #[error("cannot lay out the report")]
    Template(#[from] minijinja::Error),
    /// A file cannot be read, written or removed.
    #[error(transparent)]
    Store(#[from] dissensus_store::Error),
}
