use std::path::PathBuf;

/// Why a study cannot be set up, run or read back.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum Error {
    #[error("{} is not a valid study file; `dissensus init` writes one with every setting", file.display())]
    Toml { file: PathBuf, source: Box<toml::de::Error> },
    #[error("{} is not a results file", file.display())]
    Json { file: PathBuf, source: serde_json::Error },
    #[error("{} has format version {found}, and this release reads version {known}; upgrade dissensus", file.display())]
    Version { file: PathBuf, found: u64, known: u32 },
    #[error("the setting {name} {problem}")]
    Setting { name: &'static str, problem: String },
    #[error("{given:?} is not a reading; use plain, asked, claim or forced")]
    UnknownReading { given: String },
    #[error("cannot study {tables}")]
    Design { tables: String, source: dissensus_stats::Error },
    #[error("no reading could run: {reasons}")]
    NothingRan { reasons: String },
    #[error("cannot read {what}")]
    Source { what: String, source: Box<dyn std::error::Error + Send + Sync> },
    #[error("the replication {name:?} was not made on this study's passages and pairs")]
    OtherPassages { name: String },
    #[error("cannot store a stage's results")]
    Encode(#[from] postcard::Error),
    #[error("the source returned {found} {what}, not {expected}")]
    SourceShape { what: &'static str, found: usize, expected: usize },
    #[error("{name} has {found} rows for {expected} passages; it needs one for each, in the table's order")]
    StateRows { name: String, found: usize, expected: usize },
    #[error("{name}: row {row}, the state of {passage}, {problem}; compute the states again, in f32")]
    BadState { name: String, row: usize, passage: String, problem: &'static str },
    #[error(transparent)]
    Corpus(#[from] dissensus_corpus::Error),
    #[error(transparent)]
    Stats(#[from] dissensus_stats::Error),
    #[error(transparent)]
    Store(#[from] dissensus_store::Error),
}
