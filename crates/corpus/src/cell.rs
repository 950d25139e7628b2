//! Cells that hold something other than free text.

use sha2::{Digest, Sha256};

use crate::{Error, Place, label};

/// A cell that is there and filled in.
pub(crate) fn known(cell: Option<String>) -> Option<String> {
    cell.filter(|cell| !label::is_missing(cell))
}

/// Two whole numbers that are given together or not at all.
pub(crate) fn bounds(
    at: &Place,
    columns: [&'static str; 2],
    cells: [Option<String>; 2],
) -> Result<Option<[usize; 2]>, Error> {
    let number = |column, cell: Option<String>| {
        let value = cell.ok_or_else(|| Error::Blank { at: at.clone(), column })?;
        // pandas writes 86.0 in a column that has blanks. 86.000 could be thousands.
        let digits = [".0", ",0", ".00", ",00"].iter().find_map(|zero| value.strip_suffix(zero));
        let parsed = label::fold(digits.unwrap_or(&value)).parse();
        parsed.map_err(|_| Error::Cell {
            at: at.clone(),
            column,
            value,
            wanted: "a whole number in plain digits",
        })
    };
    match cells.map(known) {
        [None, None] => Ok(None),
        [first, last] => Ok(Some([number(columns[0], first)?, number(columns[1], last)?])),
    }
}

/// The leading digits of a text's SHA-256.
#[derive(Debug, Clone)]
pub(crate) struct Hash(String);

impl Hash {
    pub(crate) fn read(at: &Place, cell: Option<String>) -> Result<Option<Self>, Error> {
        let Some(value) = known(cell) else { return Ok(None) };
        if (8..=64).contains(&value.len()) && value.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(Some(Self(value.to_lowercase())));
        }
        let wanted = "8 to 64 hexadecimal digits, in a column that a spreadsheet keeps as text";
        Err(Error::Cell { at: at.clone(), column: "sha256", value, wanted })
    }

    pub(crate) fn check(&self, text: &str) -> Result<(), crate::Mismatch> {
        let mut found: String = Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect();
        found.truncate(self.0.len());
        if found == self.0 {
            Ok(())
        } else {
            Err(crate::Mismatch::Changed { expected: self.0.clone(), found })
        }
    }
}
