use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A whole essay, letter or book, which passages are taken from.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Work {
    /// Unique within a corpus. A passage that cites the work has it as its `work`.
    pub id: String,
    /// What it is called.
    pub title: Option<String>,
    /// Who wrote it.
    pub author: Option<String>,
    /// The kind of writing, as given.
    pub genre: Option<String>,
    /// When it was written, as given.
    pub date: Option<String>,
    /// What its row or its front matter holds besides.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub columns: BTreeMap<String, String>,
    /// Its lines, joined by `\n`. A work read from a file has no empty ones.
    pub text: String,
}

impl Work {
    /// Its lines, in order.
    pub fn lines(&self) -> std::str::Lines<'_> {
        self.text.lines()
    }
}
