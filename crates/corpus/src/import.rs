//! From tables to a corpus.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::cell::known;
use crate::pointer::Pointer;
use crate::table::{Column, Table};
use crate::{Corpus, Encoding, Error, Passage, Place, Works, citations, label};

/// The table's own names for the columns, where they differ from ours. A column named here must exist.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Columns {
    /// The column for [`Passage::id`].
    pub id: Option<String>,
    /// The column for [`Passage::question`].
    pub question: Option<String>,
    /// The column for [`Passage::stance`].
    pub stance: Option<String>,
    /// The column for [`Passage::text`].
    pub text: Option<String>,
    /// The column for [`Passage::author`].
    pub author: Option<String>,
    /// The column for [`Passage::work`].
    pub work: Option<String>,
    /// The column for [`Passage::genre`].
    pub genre: Option<String>,
    /// The column for [`Passage::date`].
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
        let mut rows = Rows::default();
        for file in files {
            let table = Table::read(file.as_ref(), self.encoding, self.layout(true))?;
            rows.unused_columns.extend(table.unused_columns);
            table.rows.into_iter().for_each(|(at, cells)| self.add(&mut rows, at, cells));
        }
        rows.into_corpus()
    }

    /// Like [`read`](Self::read), for passages that point into `works`: by quoting them as in
    /// [`Corpus::with_works`], or by the columns `start` and `end`, which count characters from 0.
    /// The column `emend` lists repairs as `from-to=text`, and `sha256` checks the repaired passage.
    pub fn read_citing(&self, files: &[impl AsRef<Path>], works: Works) -> Result<Corpus, Error> {
        let (own, pointing) =
            (self.layout(false), Pointer::COLUMNS.map(|name| Column { name, required: false }));
        let layout: [_; 12] =
            std::array::from_fn(|at| if at < own.len() { own[at] } else { pointing[at - own.len()] });
        let (mut rows, mut pointers, mut unchecked_offsets) = (Rows::default(), Vec::new(), 0);
        for file in files {
            let table = Table::read(file.as_ref(), self.encoding, layout)?;
            rows.unused_columns.extend(table.unused_columns);
            for (at, [cells @ .., start, end, emend, hash]) in table.rows {
                pointers.push(Pointer::read(&at, [start, end, emend, hash])?);
                self.add(&mut rows, at, cells);
            }
        }
        for (passage, pointer) in rows.passages.iter_mut().zip(&pointers).filter(|(_, p)| p.offsets.is_some())
        {
            if label::is_missing(&passage.text) {
                passage.text.clear();
                unchecked_offsets += usize::from(pointer.hash.is_none());
            }
        }
        citations::resolve(&mut rows.passages, &rows.places, &pointers, &works)?;
        Ok(Corpus { unchecked_offsets, ..rows.into_corpus()? }.keeping(works))
    }

    fn add(&self, rows: &mut Rows, at: Place, cells: [Option<String>; 8]) {
        let [id, question, stance, text, author, work, genre, date] = cells;
        let id = id.unwrap_or_else(|| format!("p{}", rows.passages.len() + 1));
        rows.passages.push(Passage {
            stance: known(stance).map(|stance| self.rename(stance)),
            author: known(author),
            work: known(work),
            genre: known(genre),
            date: known(date),
            ..Passage::new(id, question.unwrap_or_default(), text.unwrap_or_default())
        });
        rows.places.push(at);
    }

    fn layout(&self, needs_text: bool) -> [Column<'_>; 8] {
        let columns = &self.columns;
        [
            (&columns.id, "id", false),
            (&columns.question, "question", true),
            (&columns.stance, "stance", !self.judged),
            (&columns.text, "text", needs_text),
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

/// Passages on their way to a corpus.
#[derive(Default)]
struct Rows {
    passages: Vec<Passage>,
    places: Vec<Place>,
    unused_columns: Vec<String>,
}

impl Rows {
    fn into_corpus(self) -> Result<Corpus, Error> {
        let mut corpus = Corpus::with_places(self.passages, self.places)?;
        corpus.note_unused(self.unused_columns);
        Ok(corpus)
    }
}
