use dissensus_store::ErrorKind;
use std::path::PathBuf;

/// Why a study cannot be set up, run or read back.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages show what most fields are")]
pub enum Error {
    /// A study file is not TOML, or has an unknown setting or a value of the wrong type.
    #[error("{} is not a valid study file; `dissensus init` writes one with every setting", file.display())]
    Toml { file: PathBuf, source: Box<toml::de::Error> },
    /// A file is not JSON, or not in the form of a `results.json`.
    #[error("{} is not a results file", file.display())]
    Json { file: PathBuf, source: serde_json::Error },
    /// A study file or results file is of a later release.
    #[error("{} has format version {found}, and this release reads version {known}; upgrade dissensus", file.display())]
    Version { file: PathBuf, found: u64, known: u32 },
    /// A setting is not allowed, or does not fit the corpus or the model.
    #[error("the setting {name} {problem}")]
    Setting {
        name: &'static str,
        /// What is wrong with it, worded to follow the key.
        problem: String,
    },
    /// A name stands for no reading.
    #[error("{given:?} is not a reading; use plain, asked, claim or forced")]
    UnknownReading { given: String },
    /// A control leaves nothing of which pairs disagree.
    #[error(
        "cannot study {tables}: the control {control:?} cannot be told from the stance, since it already tells which \
         pairs disagree. Add passages in which the two part. If the column only restates the stance, leave it out"
    )]
    ControlIsStance { tables: String, control: String },
    /// The corpus's pairs do not allow the comparison.
    #[error("cannot study {tables}")]
    Design {
        /// The paths of the study's inputs, joined by commas, or "this corpus".
        tables: String,
        source: dissensus_stats::Error,
    },
    /// Every reading that was asked for had to be left out.
    #[error("no reading could run: {reasons}")]
    NothingRan {
        /// Each reading with its reason, joined by semicolons.
        reasons: String,
    },
    /// The model, its dictionaries or its lens failed.
    #[error("cannot read {what}")]
    Source {
        /// What was being read, in words; the passage, if one is at fault.
        what: String,
        source: Box<dyn std::error::Error + Send + Sync>,
    },
    /// A replication differs from the study in its questions, its texts or its number of pairs.
    #[error("the replication {name:?} was not made on this study's passages and pairs")]
    OtherPassages { name: String },
    /// A file is not an axis that a study saved.
    #[error("{} is not the axis.safetensors of a study: {problem}", file.display())]
    NotAnAxis { file: PathBuf, problem: String },
    /// An axis was fitted in the states of other weights.
    #[error(
        "this axis was made for the model {} (fingerprint {:.12}), and {} is another (fingerprint {:.12}); its \
         direction means nothing there",
        made_for.name, made_for.fingerprint, model.name, model.fingerprint
    )]
    OtherModel { made_for: Box<crate::ModelCard>, model: Box<crate::ModelCard> },
    /// An axis names a model that is not on the Hub, and no folder was given for it.
    #[error("the axis was made with a local model called {name:?}; give its folder as the model")]
    LocalModel { name: String },
    /// The cache lost or damaged states twice in a row.
    #[error("states that were just written to {} could not be read back; check that disk, and run again", folder.display())]
    CacheUnreliable { folder: PathBuf },
    /// A source returned more or less than it was asked for.
    #[error("the source returned {found} {what}, not {expected}")]
    SourceShape { what: &'static str, found: usize, expected: usize },
    /// A table of states does not have one row for each passage.
    #[error("{name} has {found} rows for {expected} passages; it needs one for each, in the table's order")]
    StateRows { name: String, found: usize, expected: usize },
    /// A passage's state is all zeros, or is not finite.
    #[error("{name}: row {row}, the state of {passage}, {problem}; compute the states again, in f32")]
    BadState {
        name: String,
        /// Its row there, from 0.
        row: usize,
        /// The passage's id and where it came from, in words.
        passage: String,
        problem: &'static str,
    },
    /// The passages, or a table that goes with them, cannot be used.
    #[error(transparent)]
    Corpus(#[from] dissensus_corpus::Error),
    /// A comparison cannot be made, or one of its settings is out of range.
    #[error(transparent)]
    Stats(#[from] dissensus_stats::Error),
    /// A file cannot be fetched, read or written.
    #[error(transparent)]
    Store(#[from] dissensus_store::Error),
}

impl Error {
    /// What sort of failure it is.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Store(error) => error.kind(),
            Self::Corpus(dissensus_corpus::Error::Undecodable { .. }) => ErrorKind::Encoding,
            Self::CacheUnreliable { .. } => ErrorKind::Damaged,
            Self::Source { source, .. } => {
                source.downcast_ref().map_or(ErrorKind::Other, dissensus_store::Error::kind)
            }
            _ => ErrorKind::Invalid,
        }
    }
}
