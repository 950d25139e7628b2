//! Tables that readers fill in, and the tables that this software writes for spreadsheets.

mod choice;
mod features;

use std::collections::HashMap;
use std::io;
use std::path::Path;

pub use self::choice::Choice;
pub use self::features::{Category, FeatureLines, Sorting, read_feature_lines, read_sorting};
pub use crate::table::written::{FAILED, TableWriter};
use crate::table::written::{VERSION, VERSION_COLUMN};
use crate::table::{Column, Table};
use crate::{Encoding, Error, Place, label};

/// What is wrong with a row. It is the cause inside an [`Error::Io`] of the kind `InvalidData`.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum SheetError {
    #[error("line {line}: {value:?} is not an answer; use one of {allowed}, or leave the cell blank")]
    UnknownAnswer { line: usize, value: String, allowed: String },
    #[error(
        "line {line}: there is no item {item:?}. Leave that column as it was, and use the passages, the \
         sample and the seed that the sheet was written from"
    )]
    UnknownItem { line: usize, item: String },
    #[error("line {line}: {item} has another answer on line {first}; delete one")]
    SecondAnswer { line: usize, item: String, first: usize },
    #[error("line {line}: the rank {value:?} is not a whole number")]
    Rank { line: usize, value: String },
    #[error("line {line}: the format_version is {found}, and this software reads {VERSION}; upgrade it")]
    Version { line: usize, found: f64 },
}

impl SheetError {
    fn of(self, file: &Path) -> Error {
        Error::Io { file: file.to_owned(), source: io::Error::new(io::ErrorKind::InvalidData, self) }
    }
}

/// Reads a sheet with the columns `item` and `answer`, in any order of rows. Returns the answer to each
/// of `items`, which are in lower case, and `None` where its row is blank or gone.
pub fn read_sheet<T: Choice>(
    file: &Path,
    encoding: Encoding,
    items: &[&str],
) -> Result<Vec<Option<T>>, Error> {
    let index: HashMap<&str, usize> = items.iter().enumerate().map(|(at, &item)| (item, at)).collect();
    let mut answers: Vec<Option<(T, usize)>> = vec![None; items.len()];
    let columns = [Column::required("item"), Column::required("answer"), VERSION_COLUMN];
    for (at, [item, value, version]) in Table::read(file, encoding, columns)?.rows {
        check_version(file, &at, version)?;
        let (line, item, value) = (line_of(&at), item.unwrap_or_default(), value.unwrap_or_default());
        if label::is_missing(&value) {
            continue;
        }
        let Some(&position) = index.get(label::key(&item).as_str()) else {
            return Err(SheetError::UnknownItem { line, item }.of(file));
        };
        let answer = answer(file, line, value)?;
        let (earlier, first) = *answers[position].get_or_insert((answer, line));
        if earlier != answer {
            return Err(SheetError::SecondAnswer { line, item, first }.of(file));
        }
    }
    Ok(answers.into_iter().map(|answer| Some(answer?.0)).collect())
}

pub(crate) fn check_version(file: &Path, at: &Place, cell: Option<String>) -> Result<(), Error> {
    match cell.and_then(|cell| cell.parse::<f64>().ok()).filter(|&found| found > VERSION.into()) {
        Some(found) => Err(SheetError::Version { line: line_of(at), found }.of(file)),
        None => Ok(()),
    }
}

fn answer<T: Choice>(file: &Path, line: usize, value: String) -> Result<T, Error> {
    T::parse(&value).ok_or_else(|| {
        let allowed = T::ALL.iter().map(|choice| choice.spellings()[..2].join(" / "));
        SheetError::UnknownAnswer { line, value, allowed: allowed.collect::<Vec<_>>().join(", ") }.of(file)
    })
}

fn line_of(at: &Place) -> usize {
    let (Place::Line(_, line) | Place::Item(line)) = at;
    *line
}
