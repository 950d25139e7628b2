//! The `[corpus]` section of a study file.

use std::collections::BTreeMap;
use std::path::PathBuf;

use dissensus_corpus::{Columns, Encoding};
use dissensus_store::Pinned;
use serde::{Deserialize, Serialize};

/// Where the corpus is, and how to read it. Paths are relative to the study file.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CorpusSettings {
    /// Tables of passages, joined in this order.
    pub files: Vec<FileSource>,
    /// A table of judges' verdicts, which then decide the pairs.
    pub verdicts: Option<FileSource>,
    /// A table of whole works, for the plain reading.
    pub works: Option<FileSource>,
    /// A table of passages in another style or language, for the translation test.
    pub restyled: Option<FileSource>,
    /// A table of questions worded the other way round.
    pub reversed: Option<FileSource>,
    /// The encoding of all these tables.
    pub encoding: Encoding,
    /// The tables' own names for the columns.
    pub columns: Columns,
    /// New names for stance values.
    pub stances: BTreeMap<String, String>,
}

/// A local file, or a published one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a path, or { url = \"…\", sha256 = \"…\" }")]
#[allow(missing_docs)]
pub enum FileSource {
    Path(PathBuf),
    Pinned(Pinned),
}
