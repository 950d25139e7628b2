//! JSON objects, one a line or all in a list; the keys are the columns.

use std::collections::HashMap;
use std::path::Path;

use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::{Column, Grid};
use crate::{Error, Place, label};

pub(super) fn parse(file: &Path, text: &str, columns: &[Column<'_>]) -> Result<Grid, Error> {
    let wanted: Vec<String> = columns.iter().map(|column| label::key(column.name)).collect();
    let (mut header, mut positions, mut rows) = (Vec::new(), HashMap::new(), Vec::new());
    for (line, content) in records(file, text)? {
        let refuse = |problem: String| Error::Json { at: Place::line(file, line), problem };
        let object = match (serde_json::from_str::<String>(content), columns) {
            (Ok(cell), [only]) => Map::from_iter([(only.name.to_owned(), cell.into())]),
            _ => serde_json::from_str(content)
                .map_err(|error| refuse(error.to_string().replace(" at line 1 column", " at column")))?,
        };
        let mut cells: Vec<(usize, String)> = Vec::new();
        for (name, value) in object {
            let key = label::key(&name);
            let is_wanted = wanted.contains(&key);
            let position = *positions.entry(key).or_insert_with(|| {
                header.push(name.clone());
                header.len() - 1
            });
            if is_wanted && cells.iter().any(|(taken, _)| *taken == position) {
                return Err(Error::RepeatedColumn { at: Place::line(file, line), column: name });
            }
            let cell = match value {
                Value::String(text) => text.replace("\r\n", "\n"),
                Value::Number(_) | Value::Bool(_) => value.to_string(),
                Value::Array(_) | Value::Object(_) if is_wanted => {
                    return Err(refuse(format!("{name:?} is not text")));
                }
                _ => String::new(),
            };
            cells.push((position, cell));
        }
        rows.push((line, cells));
    }
    Ok(Grid { header_line: 1, header, rows })
}

/// Each record's text, with the line that it starts on.
fn records<'a>(file: &Path, text: &'a str) -> Result<Vec<(usize, &'a str)>, Error> {
    if !text.trim_start().starts_with('[') {
        return Ok((1..).zip(text.lines()).filter(|(_, content)| !content.trim().is_empty()).collect());
    }
    let list: Vec<&RawValue> = serde_json::from_str(text)
        .map_err(|error| Error::Json { at: Place::line(file, error.line()), problem: error.to_string() })?;
    let (mut line, mut counted) = (1, 0);
    let locate = |record: &'a RawValue| {
        let start = record.get().as_ptr() as usize - text.as_ptr() as usize;
        line += text[std::mem::replace(&mut counted, start)..start].matches('\n').count();
        (line, record.get())
    };
    Ok(list.into_iter().map(locate).collect())
}
