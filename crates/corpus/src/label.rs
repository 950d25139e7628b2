//! Labels that are the same however they were typed.

use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;

/// What is left of a label without its letter case, spacing and Unicode spelling.
pub(crate) fn key(label: &str) -> String {
    label.nfkc().collect::<String>().to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Like [`key`], and `1`, `+1` and `1.0` are one value.
pub(crate) fn stance_key(label: &str) -> String {
    let key = key(label);
    key.replace('−', "-").replace(',', ".").parse::<f64>().map_or(key, |number| number.to_string())
}

/// Whether a cell is empty, or holds what R, pandas or a spreadsheet write for an empty one.
pub(crate) fn is_missing(cell: &str) -> bool {
    ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"].contains(&cell)
}

/// Gives every spelling of a label the first spelling seen.
pub(crate) struct Spellings {
    key: fn(&str) -> String,
    first: HashMap<String, String>,
}

impl Spellings {
    pub(crate) fn by(key: fn(&str) -> String) -> Self {
        Self { key, first: HashMap::new() }
    }

    pub(crate) fn unify(&mut self, label: &mut String) {
        label.clone_from(self.first.entry((self.key)(label)).or_insert_with(|| label.trim().to_owned()));
    }
}
