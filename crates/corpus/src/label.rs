//! Labels that are the same however they were typed.

use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;

/// What is left of a text without its letter case, spacing and Unicode spelling.
pub(crate) fn fold(text: &str) -> String {
    text.nfkc().collect::<String>().to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ")
}

/// A label [folded](fold), and without a closing full stop. A question mark stays, since it shows doubt.
pub(crate) fn key(label: &str) -> String {
    folded_without(&['.', '。', ' '], label)
}

/// Like [`key`], and without a closing question mark either.
pub(crate) fn question_key(question: &str) -> String {
    folded_without(&['.', '。', '?', ' '], question)
}

/// A label that is nothing but `closing` marks keeps them.
fn folded_without(closing: &[char], label: &str) -> String {
    let folded = fold(label);
    match folded.trim_end_matches(closing) {
        "" => folded,
        bare => bare.to_owned(),
    }
}

/// Like [`key`], and `1`, `+1` and `1.0` are one value.
pub(crate) fn stance_key(label: &str) -> String {
    let key = key(label);
    key.replace('−', "-").replace(',', ".").parse::<f64>().map_or(key, |number| number.to_string())
}

/// Whether a cell is empty, or holds what R, pandas or a spreadsheet write for an empty or broken one.
pub(crate) fn is_missing(cell: &str) -> bool {
    ["", "NA", "<NA>", "N/A", "n/a", "NaN", "nan", "NULL", "null"].contains(&cell)
        || ["#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NULL!", "#NUM!", "#ERROR!", "#SPILL!"]
            .contains(&cell)
}

/// Whether an author's name says that the author is not known.
pub(crate) fn is_nobody(name: &str) -> bool {
    let letters: String = fold(name).chars().filter(|c| c.is_alphanumeric()).collect();
    let is_mark = letters.is_empty() && fold(name).chars().all(|c| "?-–—".contains(c));
    is_mark
        || [
            "unknown",
            "unknownauthor",
            "anonymous",
            "anon",
            "unattributed",
            "deleted",
            "佚名",
            "无名氏",
            "無名氏",
            "不详",
            "不詳",
        ]
        .contains(&letters.as_str())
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
