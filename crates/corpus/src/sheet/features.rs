//! Features' top lines, and how readers sorted them.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Choice, answer};
use crate::table::written::{FAILED, VERSION_COLUMN, check_version, unguarded};
use crate::table::{Column, Table};
use crate::{Encoding, Error, Language, label};

/// What a feature's top lines have in common.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Category {
    /// Punctuation, layout or a place in the text.
    Format,
    /// One word, character or set phrase, whatever it is used for.
    Word,
    /// A tone, style or genre.
    Register,
    /// A topic, whichever side is taken.
    Subject,
    /// A side that is taken.
    Position,
}

/// One reader's category for one feature.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sorting {
    /// The feature's label.
    pub feature: String,
    /// Who sorted it.
    pub judge: String,
    /// What they said.
    pub category: Category,
}

/// What there is to read of one feature.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FeatureLines {
    /// Its label, which readers do not see.
    pub feature: String,
    /// The lines where it fires most, strongest first.
    pub lines: Vec<String>,
    /// The lens's words where it fires; there may be none.
    pub lens_words: Vec<String>,
}

impl Choice for Category {
    const ALL: &'static [Self] = &[Self::Format, Self::Word, Self::Register, Self::Subject, Self::Position];
    const LISTED: &'static str = "format, word, register, subject or position (格式, 字词, 语体, 主题, 立场)";

    fn spellings(self) -> &'static [&'static str] {
        match self {
            Self::Format => &["format", "格式"],
            Self::Word => &["word", "字词", "字詞", "词语", "詞語", "词汇", "詞彙", "词", "詞"],
            Self::Register => &["register", "语体", "語體", "语域", "語域", "文体", "文體"],
            Self::Subject => &["subject", "主题", "主題", "题材", "題材", "话题", "話題"],
            Self::Position => &["position", "立场", "立場"],
        }
    }
}

impl fmt::Display for Category {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.word(Language::English))
    }
}

/// Reads a table with the columns `feature`, `judge` and `category`. Failures and blanks are left out.
pub fn read_sorting(file: &Path, encoding: Encoding) -> Result<Vec<Sorting>, Error> {
    let [feature, judge, category] = ["feature", "judge", "category"].map(Column::required);
    let (mut sortings, mut seen, mut judges) = (Vec::new(), HashSet::new(), label::Spellings::by(label::key));
    for (at, cells) in Table::read(file, encoding, [feature, judge, category, VERSION_COLUMN])?.rows {
        let [feature, judge, value, version] = cells;
        check_version(&at, version)?;
        let [feature, mut judge, value] = [feature, judge, value].map(Option::unwrap_or_default);
        if label::is_missing(&value) || label::key(&value) == FAILED {
            continue;
        }
        if feature.is_empty() || judge.is_empty() {
            return Err(Error::Blank { at, column: if feature.is_empty() { "feature" } else { "judge" } });
        }
        judges.unify(&mut judge);
        if !seen.insert((feature.clone(), judge.clone())) {
            let wanted = "sorted once by each judge; delete one row";
            return Err(Error::Cell { at, column: "feature", value: feature, wanted });
        }
        sortings.push(Sorting { feature, judge, category: answer(&at, "category", &value)? });
    }
    Ok(sortings)
}

/// Reads a table with the columns `feature`, `rank`, `text` and optionally `lens_words`. Features come
/// in order of first appearance.
pub fn read_feature_lines(file: &Path, encoding: Encoding) -> Result<Vec<FeatureLines>, Error> {
    let [feature, rank, text] = ["feature", "rank", "text"].map(Column::required);
    let columns = [feature, rank, text, Column { name: "lens_words", required: false }];
    let (mut rows, mut index, mut features) = (Vec::new(), HashMap::new(), Vec::new());
    for (at, cells) in Table::read(file, encoding, columns)?.rows {
        let [feature, value, text, words] = cells.map(|cell| unguarded(&cell.unwrap_or_default()).to_owned());
        if feature.is_empty() {
            return Err(Error::Blank { at, column: "feature" });
        }
        let Ok(rank) = label::stance_key(&value).parse::<i64>() else {
            return Err(Error::Cell { at, column: "rank", value, wanted: "a whole number" });
        };
        let position = *index.entry(feature.clone()).or_insert_with(|| {
            features.push(FeatureLines { feature, lines: Vec::new(), lens_words: Vec::new() });
            features.len() - 1
        });
        rows.push((rank, text, words, position));
    }
    rows.sort();
    for (_, text, words, position) in rows {
        let FeatureLines { lines, lens_words, .. } = &mut features[position];
        lines.extend(Some(text).filter(|text| !text.is_empty()));
        if !label::is_missing(&words) && !lens_words.contains(&words) {
            lens_words.push(words);
        }
    }
    Ok(features)
}
