//! From tables to a corpus.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::table::{Column, Table};
use crate::{Corpus, Encoding, Error, Passage, label};

/// The table's own names for the columns, where they differ from ours. A column named here must exist.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs, reason = "the fields are those of `Passage`")]
pub struct Columns {
    pub id: Option<String>,
    pub question: Option<String>,
    pub stance: Option<String>,
    pub text: Option<String>,
    pub author: Option<String>,
    pub work: Option<String>,
    pub genre: Option<String>,
    pub date: Option<String>,
}

/// How to read tables of passages: CSV, TSV or JSON Lines.
#[derive(Debug, Clone, Default)]
pub struct Import {
    /// The tables' names for the columns.
    pub columns: Columns,
    /// The tables' encoding.
    pub encoding: Encoding,
    /// New names for stance values, to join tables that label their sides differently.
    pub stances: BTreeMap<String, String>,
    /// Verdicts will follow, so the tables need no stance column.
    pub judged: bool,
}

impl Import {
    /// Reads the tables one after another into one corpus. Where a table has no `id` column, its
    /// passages are called `p1`, `p2`, … by their place in that corpus.
    pub fn read(&self, files: &[impl AsRef<Path>]) -> Result<Corpus, Error> {
        let (mut passages, mut places, mut unused_columns) = (Vec::new(), Vec::new(), Vec::new());
        for file in files {
            let table = Table::read(file.as_ref(), self.encoding, self.layout())?;
            unused_columns.extend(table.unused_columns);
            for (place, [id, question, stance, text, author, work, genre, date]) in table.rows {
                let known = |cell: Option<String>| cell.filter(|cell| !label::is_missing(cell));
                let id = id.unwrap_or_else(|| format!("p{}", passages.len() + 1));
                passages.push(Passage {
                    stance: known(stance).map(|stance| self.rename(stance)),
                    author: known(author),
                    work: known(work),
                    genre: known(genre),
                    date: known(date),
                    ..Passage::new(id, question.unwrap_or_default(), text.unwrap_or_default())
                });
                places.push(place);
            }
        }
        unused_columns.sort();
        unused_columns.dedup();
        Ok(Corpus { unused_columns, ..Corpus::with_places(passages, places)? })
    }

    fn layout(&self) -> [Column<'_>; 8] {
        let columns = &self.columns;
        [
            (&columns.id, "id", false),
            (&columns.question, "question", true),
            (&columns.stance, "stance", !self.judged),
            (&columns.text, "text", true),
            (&columns.author, "author", false),
            (&columns.work, "work", false),
            (&columns.genre, "genre", false),
            (&columns.date, "date", false),
        ]
        .map(|(theirs, ours, required)| Column {
            name: theirs.as_deref().unwrap_or(ours),
            required: required || theirs.is_some(),
        })
    }

    fn rename(&self, stance: String) -> String {
        let is_it = |from: &str| label::stance_key(from) == label::stance_key(&stance);
        self.stances.iter().find(|(from, _)| is_it(from)).map_or(stance.clone(), |(_, to)| to.clone())
    }
}
