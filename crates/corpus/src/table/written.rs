//! Tables that this software writes, and later reads back.

use super::Column;
use crate::{Error, Place};

/// What stands in a table where a judge was asked and gave no answer.
pub const FAILED: &str = "failed";
pub(crate) const VERSION: u32 = 1;
/// It marks a table as ours.
pub(crate) const VERSION_COLUMN: Column<'static> = Column { name: "format_version", required: false };

/// It says who or what made a row.
pub(crate) const SOURCE_COLUMN: Column<'static> = Column { name: "source", required: false };

/// Makes CSV that spreadsheets open safely: no cell is a formula, and each row ends in the format's version.
#[derive(Debug)]
pub struct TableWriter(String);

impl TableWriter {
    /// Starts a table, with any lines of instructions above its header.
    pub fn new(instructions: &[&str], header: &[&str]) -> Self {
        // Excel needs the mark to read UTF-8, and so does a study whose other tables are in another encoding.
        let mut table = Self("\u{feff}".into());
        instructions.iter().for_each(|&line| table.line([line].into_iter()));
        table.line(header.iter().copied().chain([VERSION_COLUMN.name]));
        table
    }

    /// Adds a row, with a cell for each column of the header.
    pub fn row(&mut self, cells: &[&str]) {
        self.line(cells.iter().copied().chain([VERSION.to_string().as_str()]));
    }

    /// The file's text.
    pub fn finish(self) -> String {
        self.0
    }

    fn line<'a>(&mut self, cells: impl Iterator<Item = &'a str>) {
        let written = |cell: &str| {
            let guarded = as_text(cell);
            // Any separator is quoted, since a spreadsheet may split at its own.
            let needs_quotes = cell.contains([',', ';', '\t', '|', '"', '\n', '\r']);
            if needs_quotes { format!("\"{}\"", guarded.replace('"', "\"\"")) } else { guarded }
        };
        self.0 += &cells.map(written).collect::<Vec<_>>().join(",");
        self.0.push('\n');
    }
}

/// A spreadsheet would run a cell that starts like a formula; an apostrophe keeps it text.
///
/// ```
/// let cells = ["=1+1", "\t@x", "-2+3", "-1", "a=b"].map(dissensus_corpus::as_text);
/// assert_eq!(cells, ["'=1+1", "'\t@x", "'-2+3", "-1", "a=b"]);
/// ```
pub fn as_text(cell: &str) -> String {
    if is_formula(cell) { format!("'{cell}") } else { cell.to_owned() }
}

pub(crate) fn check_version(at: &Place, cell: Option<String>) -> Result<(), Error> {
    match cell.filter(|cell| cell.parse::<f64>().is_ok_and(|found| found > VERSION.into())) {
        Some(value) => {
            let wanted = "one that this software knows; upgrade it";
            Err(Error::Cell { at: at.clone(), column: VERSION_COLUMN.name, value, wanted })
        }
        None => Ok(()),
    }
}

/// The cell without the apostrophe that kept it from being a formula.
pub fn unguarded(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| is_formula(rest)).unwrap_or(cell)
}

fn is_formula(cell: &str) -> bool {
    cell.trim_start().starts_with(['=', '+', '-', '@']) && !cell.parse::<f64>().is_ok_and(f64::is_finite)
}
