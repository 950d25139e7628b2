//! The one place that reads users' tables.

mod delimited;
mod json_lines;
pub(crate) mod written;

use std::path::Path;

use unicode_normalization::UnicodeNormalization;

use crate::{Encoding, Error, Place, label};

/// A column to read.
#[derive(Clone, Copy)]
pub(crate) struct Column<'a> {
    pub name: &'a str,
    pub required: bool,
}

/// The wanted cells of each row, trimmed and with accents composed. A cell is `None` only if its column is absent.
pub(crate) struct Table<const N: usize> {
    pub rows: Vec<(Place, [Option<String>; N])>,
    pub unused_columns: Vec<String>,
}

/// A table's cells before columns are chosen.
struct Grid {
    header_line: usize,
    header: Vec<String>,
    rows: Vec<(usize, Vec<String>)>,
}

impl<'a> Column<'a> {
    pub(crate) fn required(name: &'a str) -> Self {
        Self { name, required: true }
    }
}

impl<const N: usize> Table<N> {
    pub(crate) fn read(file: &Path, encoding: Encoding, columns: [Column<'_>; N]) -> Result<Self, Error> {
        let text = encoding.read(file)?;
        let grid = if text.trim_start().starts_with(['{', '[']) && text.trim_end().ends_with(['}', ']'])
            || file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("jsonl"))
        {
            json_lines::parse(file, &text, &columns)?
        } else {
            delimited::parse(file, &text, &columns)?
        };
        if grid.rows.is_empty() {
            return Err(Error::Empty { file: file.to_owned() });
        }
        Self::select(file, grid, &columns)
    }

    fn select(file: &Path, grid: Grid, columns: &[Column<'_>; N]) -> Result<Self, Error> {
        require(file, &grid.header, columns)?;
        let mut positions = [None; N];
        for (position, column) in positions.iter_mut().zip(columns) {
            let mut found = positions_of(column, &grid.header);
            *position = found.next();
            if found.next().is_some() {
                let at = Place::line(file, grid.header_line);
                return Err(Error::RepeatedColumn { at, column: column.name.to_owned() });
            }
        }
        let unused = grid
            .header
            .iter()
            .enumerate()
            .filter(|(at, name)| !name.is_empty() && !positions.contains(&Some(*at)));
        let unused_columns = unused.map(|(_, name)| name.clone()).collect();
        // In anyone else's table, a leading apostrophe is part of the text.
        let is_ours = positions_of(&written::VERSION_COLUMN, &grid.header).next().is_some();
        let rows = grid.rows.into_iter().map(|(line, cells)| {
            let cell = |at: usize| {
                let cell = cells.get(at).map_or("", |cell| cell.trim());
                if is_ours { written::unguarded(cell) } else { cell }.nfc().collect::<String>()
            };
            (Place::line(file, line), positions.map(|position| position.map(cell)))
        });
        Ok(Self { rows: rows.collect(), unused_columns })
    }
}

fn positions_of<'a>(column: &Column<'_>, header: &'a [String]) -> impl Iterator<Item = usize> + use<'a> {
    let wanted = label::key(column.name);
    (0..header.len()).filter(move |&at| label::key(&header[at]) == wanted)
}

fn require(file: &Path, header: &[String], columns: &[Column<'_>]) -> Result<(), Error> {
    let absent =
        columns.iter().filter(|column| column.required && positions_of(column, header).next().is_none());
    let missing: Vec<String> = absent.map(|column| format!("{:?}", column.name)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let found = header.iter().take(20).map(|name| format!("{:?}", name.chars().take(60).collect::<String>()));
    Err(Error::MissingColumns { file: file.to_owned(), missing, found: found.collect() })
}
