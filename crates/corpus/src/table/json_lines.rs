//! One JSON object a line; the keys are the columns.

use std::collections::HashMap;
use std::path::Path;

use serde_json::{Map, Value};

use super::{Column, Grid};
use crate::{Error, Place, label};

pub(super) fn parse(file: &Path, text: &str, columns: &[Column<'_>]) -> Result<Grid, Error> {
    let wanted: Vec<String> = columns.iter().map(|column| label::key(column.name)).collect();
    // Wanted keys come first, so that a row's size does not depend on how many others there are.
    let mut header = vec![String::new(); wanted.len()];
    let mut others = HashMap::new();
    let mut rows = Vec::new();
    for (line, content) in (1..).zip(text.lines()).filter(|(_, content)| !content.trim().is_empty()) {
        let refuse = |problem: String| Error::Json { at: Place::line(file, line), problem };
        let object: Map<String, Value> = serde_json::from_str(content)
            .map_err(|error| refuse(error.to_string().replace(" at line 1 column", " at column")))?;
        let mut cells = vec![None; wanted.len()];
        for (name, value) in object {
            let key = label::key(&name);
            let Some(position) = wanted.iter().position(|wanted| *wanted == key) else {
                others.entry(key).or_insert(name);
                continue;
            };
            let cell = match value {
                Value::Null => String::new(),
                Value::String(text) => text.replace("\r\n", "\n"),
                Value::Number(_) | Value::Bool(_) => value.to_string(),
                Value::Array(_) | Value::Object(_) => return Err(refuse(format!("{name:?} is not text"))),
            };
            if cells[position].replace(cell).is_some() {
                return Err(Error::RepeatedColumn { at: Place::line(file, line), column: name });
            }
            header[position] = name;
        }
        rows.push((line, cells.into_iter().map(Option::unwrap_or_default).collect()));
    }
    let mut others: Vec<String> = others.into_values().collect();
    others.sort();
    header.extend(others);
    Ok(Grid { header_line: 1, header, rows })
}
