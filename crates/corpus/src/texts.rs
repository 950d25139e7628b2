//! Unlabelled text.

use std::path::Path;

use unicode_normalization::UnicodeNormalization;

use crate::table::{Column, JSON_ENDINGS, Table, ends_in};
use crate::{Encoding, Error, front_matter, label};

/// The texts in a file: the `text` column of a `.csv`, `.tsv`, `.jsonl`, `.ndjson` or `.json` table, and else each line.
pub fn read_texts(file: &Path, encoding: Encoding) -> Result<Vec<String>, Error> {
    let mut texts: Vec<String> = if ends_in(file, &["csv", "tsv"]) || ends_in(file, &JSON_ENDINGS) {
        let rows = Table::read(file, encoding, [Column::required("text")])?.rows;
        rows.into_iter().filter_map(|(_, [text])| text).filter(|text| !label::is_missing(text)).collect()
    } else {
        let text = encoding.read(file)?;
        front_matter::split(file, &text)?.1.lines().map(|line| line.trim().nfc().collect()).collect()
    };
    texts.retain(|text| !text.is_empty());
    if texts.is_empty() { Err(Error::Empty { file: file.to_owned() }) } else { Ok(texts) }
}
