//! The works that passages are quoted from.

use std::collections::HashMap;
use std::path::Path;

use crate::table::{Column, Table};
use crate::{Corpus, Encoding, Error, label};

impl Corpus {
    /// Fills each passage's `context` from a table of whole works with the columns `work` and `text`.
    /// A passage that names a work must occur in it exactly once.
    pub fn with_works_from(mut self, file: &Path, encoding: Encoding) -> Result<Self, Error> {
        let mut works = HashMap::new();
        for (at, cells) in Table::read(file, encoding, ["work", "text"].map(Column::required))?.rows {
            let [id, text] = cells.map(Option::unwrap_or_default);
            if let Some((first, _)) = works.insert(label::key(&id), (at.clone(), text)) {
                return Err(Error::DuplicateId { at, id, first });
            }
        }
        for (passage, at) in self.passages.iter_mut().zip(&self.places) {
            let Some(work) = passage.work.clone() else { continue };
            let Some((_, text)) = works.get(&label::key(&work)) else {
                return Err(Error::UnknownWork { at: at.clone(), work, file: file.to_owned() });
            };
            match text.match_indices(&passage.text).collect::<Vec<_>>()[..] {
                [(start, _)] => passage.context = text[..start].to_owned(),
                ref found => return Err(Error::NotInWork { at: at.clone(), work, count: found.len() }),
            }
        }
        Ok(self)
    }
}
