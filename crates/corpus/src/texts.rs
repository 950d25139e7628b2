//! Unlabelled text.

use std::path::Path;

use unicode_normalization::UnicodeNormalization;

use crate::table::{Column, Table};
use crate::{Encoding, Error};

/// The texts in a file: the `text` column of a `.csv`, `.tsv` or `.jsonl` table, and else each line.
pub fn read_texts(file: &Path, encoding: Encoding) -> Result<Vec<String>, Error> {
    let is_table = ["csv", "tsv", "jsonl"]
        .iter()
        .any(|ending| file.extension().is_some_and(|found| found.eq_ignore_ascii_case(ending)));
    let mut texts: Vec<String> = if is_table {
        Table::read(file, encoding, [Column::required("text")])?
            .rows
            .into_iter()
            .filter_map(|(_, [text])| text)
            .collect()
    } else {
        encoding.read(file)?.lines().map(|line| line.trim().nfc().collect()).collect()
    };
    texts.retain(|text| !text.is_empty());
    if texts.is_empty() { Err(Error::Empty { file: file.to_owned() }) } else { Ok(texts) }
}
