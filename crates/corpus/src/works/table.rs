//! Works from a table: each row holds the text, or points to lines of a source file.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};

use super::{WorkImport, Works, path_key};
use crate::cell::{Hash, bounds, known};
use crate::table::{Column, Table};
use crate::{Error, Mismatch, Place, Work};

const COLUMNS: [&str; 12] = [
    "work",
    "id",
    "title",
    "author",
    "genre",
    "date",
    "text",
    "file",
    "first_line",
    "last_line",
    "sha256",
    "note",
];

impl WorkImport {
    /// Reads a table with a row for each work: its `work` or `id`, and either its `text`, or a `file`
    /// among `sources` with `first_line` and `last_line`, which count from 1 and may be left out.
    /// `title`, `author`, `genre`, `date` and `sha256` are optional.
    pub fn read_table(&self, file: &Path, sources: &[PathBuf]) -> Result<Works, Error> {
        let table = Table::read(file, self.encoding, COLUMNS.map(|name| Column { name, required: false }))?;
        let lacks =
            |wanted| Error::NoColumn { file: file.to_owned(), wanted, unread: table.unused_columns.clone() };
        let mut works = self.start(file);
        let mut opened: HashMap<&Path, Vec<String>> = HashMap::new();
        for ((at, cells), columns) in table.rows.into_iter().zip(table.others) {
            let [work, id, title, author, genre, date, text, source, first, last, hash, _note] = cells;
            let id = work.or(id).ok_or_else(|| lacks("\"work\" or \"id\""))?;
            let has_text = text.as_ref().is_some_and(|text| !text.is_empty());
            let (text, origin) = match source.filter(|name| !has_text && (text.is_none() || !name.is_empty()))
            {
                None => (text.ok_or_else(|| lacks("\"text\" or \"file\""))?, at.clone()),
                Some(name) => {
                    let path = find_source(&at, &id, name, sources)?;
                    let lines = match opened.entry(path) {
                        // Under a misspelt heading, every work would be the whole file.
                        Entry::Occupied(_) if first.is_none() => return Err(lacks("\"first_line\"")),
                        Entry::Occupied(lines) => lines.into_mut(),
                        Entry::Vacant(slot) => {
                            slot.insert(self.read_text(path)?.lines().map(str::to_owned).collect())
                        }
                    };
                    let whole = Place::File(path.to_owned());
                    match bounds(&at, ["first_line", "last_line"], [first, last])? {
                        None => (lines.join("\n"), whole),
                        Some([first, last]) if 1 <= first && first <= last && last <= lines.len() => {
                            (lines[first - 1..last].join("\n"), Place::line(path, first))
                        }
                        Some([first, last]) => {
                            return Err(
                                Mismatch::Lines { first, last, lines: lines.len() }.of(&at, &id, &whole)
                            );
                        }
                    }
                }
            };
            let [title, author, genre, date] = [title, author, genre, date].map(known);
            let work = Work { id, title, author, genre, date, columns, text: self.cleaning.apply(&text) };
            let hash = Hash::read(&at, hash)?;
            works.add(work, at, origin, hash)?;
        }
        Ok(Works { unused_columns: table.unused_columns, ..works })
    }
}

/// The one source whose path ends in `name`.
fn find_source<'a>(at: &Place, work: &str, name: String, sources: &'a [PathBuf]) -> Result<&'a Path, Error> {
    if name.is_empty() {
        return Err(Error::Blank { at: at.clone(), column: "file" });
    }
    let wanted = path_key(&name);
    let is_it = |source: &&PathBuf| Path::new(&path_key(&source.to_string_lossy())).ends_with(&wanted);
    match sources.iter().filter(is_it).collect::<Vec<_>>()[..] {
        [source] => Ok(source),
        ref found => {
            Err(Error::UnknownSource { at: at.clone(), work: work.to_owned(), name, count: found.len() })
        }
    }
}
