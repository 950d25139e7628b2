//! A table of questions, which lets other tables name them by id.

use std::collections::HashMap;
use std::path::Path;

use crate::cell::known;
use crate::table::{Column, Table};
use crate::{Corpus, Encoding, Error, Place, label};

const COLUMNS: [&str; 7] = ["id", "question", "gloss", "question_en", "theme", "split", "note"];

#[derive(Debug, Clone, Default)]
pub(crate) struct QuestionTable {
    rows: Vec<Question>,
    /// By the key of each id and of each wording.
    index: HashMap<String, usize>,
}

#[derive(Debug, Clone)]
struct Question {
    at: Place,
    wording: String,
    gloss: Option<String>,
    theme: Option<String>,
    /// Whether features are chosen on it, if the table says.
    choose: Option<bool>,
}

impl Corpus {
    /// Takes the questions from a table with the column `question`, and optionally `id`, `gloss`
    /// (or `question_en`), `theme` and `split`. Each passage names one, by its id or its wording.
    pub fn with_questions_from(mut self, file: &Path, encoding: Encoding) -> Result<Self, Error> {
        let table =
            Table::read(file, encoding, COLUMNS.map(|name| Column { name, required: name == "question" }))?;
        let mut questions = QuestionTable::default();
        for (at, cells) in table.rows {
            questions.add(at, cells.map(known))?;
        }
        let unsplit = questions.rows.iter().find(|question| question.choose.is_none());
        if let Some(question) = unsplit.filter(|_| questions.fixes_split()) {
            return Err(Error::Blank { at: question.at.clone(), column: "split" });
        }
        for (passage, at) in self.passages.iter_mut().zip(&self.places) {
            let Some(question) = questions.get(&passage.question) else {
                let (at, question, file) = (at.clone(), passage.question.clone(), file.to_owned());
                return Err(Error::UnlistedQuestion { at, question, file });
            };
            passage.question.clone_from(&question.wording);
        }
        self.question_table = questions;
        self.note_unused(table.unused_columns);
        Ok(self)
    }

    /// A question in the reader's language, by its wording or id.
    pub fn gloss(&self, question: &str) -> Option<&str> {
        self.question_table.get(question)?.gloss.as_deref()
    }

    /// A question's theme, by its wording or id.
    pub fn theme(&self, question: &str) -> Option<&str> {
        self.question_table.get(question)?.theme.as_deref()
    }

    /// The indices in [`questions`](Self::questions) to choose features on, if the table of questions fixes them.
    pub fn fixed_split(&self) -> Option<Vec<usize>> {
        let table = &self.question_table;
        let chosen = |question| table.get(question).is_some_and(|question| question.choose == Some(true));
        let questions = self.questions().into_iter().enumerate();
        table
            .fixes_split()
            .then(|| questions.filter(|(_, (question, _))| chosen(question)).map(|(at, _)| at).collect())
    }

    /// The wording of each question, answered or only listed, by the key of its wording and of its id.
    pub(crate) fn wordings(&self) -> HashMap<String, String> {
        let table = &self.question_table;
        let listed = table.index.iter().map(|(key, &row)| (key.clone(), table.rows[row].wording.clone()));
        let answered = self
            .questions()
            .into_iter()
            .map(|(wording, _)| (label::question_key(wording), wording.to_owned()));
        listed.chain(answered).collect()
    }
}

impl QuestionTable {
    fn get(&self, name: &str) -> Option<&Question> {
        self.index.get(&label::question_key(name)).map(|&row| &self.rows[row])
    }

    fn fixes_split(&self) -> bool {
        self.rows.iter().any(|question| question.choose.is_some())
    }

    fn add(&mut self, at: Place, cells: [Option<String>; 7]) -> Result<(), Error> {
        let [id, wording, gloss, english, theme, split, _note] = cells;
        let wording = wording.ok_or_else(|| Error::Blank { at: at.clone(), column: "question" })?;
        let choose = split.map(|value| match label::key(&value).as_str() {
            "choose" => Ok(true),
            "judge" => Ok(false),
            _ => Err(Error::Cell { at: at.clone(), column: "split", value, wanted: "choose or judge" }),
        });
        let (choose, row) = (choose.transpose()?, self.rows.len());
        for name in id.iter().chain([&wording]) {
            if let Some(first) =
                self.index.insert(label::question_key(name), row).filter(|&first| first != row)
            {
                return Err(Error::DuplicateId { at, id: name.clone(), first: self.rows[first].at.clone() });
            }
        }
        self.rows.push(Question { at, wording, gloss: gloss.or(english), theme, choose });
        Ok(())
    }
}
