//! The disputes that a study sets out to describe.

use std::collections::HashSet;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use unicode_normalization::UnicodeNormalization;

use crate::{Corpus, Encoding, Error, OppositionProblem, Place, label};

/// A matter on which rivals are held to have differed, and the questions that bear on it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Opposition {
    /// Unique within a corpus.
    pub id: String,
    /// What it is called.
    pub name: String,
    /// The name in the reader's language.
    pub gloss: Option<String>,
    /// Each side's key and its position in a sentence, in the file's order.
    pub positions: Vec<(String, String)>,
    /// The wordings of its questions.
    pub questions: Vec<String>,
    /// An idea that it shares with other oppositions.
    pub concept: Option<String>,
    /// Whether yes is the answer that expresses the concept.
    pub pole_is_yes: Option<bool>,
}

impl Corpus {
    /// The oppositions, in the order given. A sample keeps them all, and so may lack their questions.
    pub fn oppositions(&self) -> &[Opposition] {
        &self.oppositions
    }

    /// Adds oppositions. Their questions, named by wording or id, must be the corpus's.
    pub fn with_oppositions(self, oppositions: Vec<Opposition>) -> Result<Self, Error> {
        self.opposing(oppositions, Place::Item)
    }

    /// Like [`with_oppositions`](Self::with_oppositions), from a JSON list of objects with `id`, `name`
    /// and `question_ids` (or `questions`), and optionally `gloss` (or `name_en`), `concept`,
    /// `pole_answer` and `note`. Any other key is a side, and holds its position.
    pub fn with_oppositions_from(self, file: &Path) -> Result<Self, Error> {
        let text: String = Encoding::default().read(file)?.nfc().collect();
        let objects: Vec<Map<String, Value>> = serde_json::from_str(&text)
            .map_err(|source| Error::NotOppositions { file: file.to_owned(), source })?;
        let place = |index: usize| Place::Entry(file.into(), index + 1);
        let read =
            |(index, object)| read(object).map_err(|problem| Error::Opposition { at: place(index), problem });
        self.opposing(objects.into_iter().enumerate().map(read).collect::<Result<_, _>>()?, place)
    }

    fn opposing(
        mut self,
        mut oppositions: Vec<Opposition>,
        place: impl Fn(usize) -> Place,
    ) -> Result<Self, Error> {
        let (wordings, mut ids) = (self.wordings(), HashSet::new());
        for (index, opposition) in oppositions.iter_mut().enumerate() {
            if !ids.insert(label::key(&opposition.id)) {
                let problem = OppositionProblem::RepeatedId { id: opposition.id.clone() };
                return Err(Error::Opposition { at: place(index), problem });
            }
            for question in &mut opposition.questions {
                let unknown = || Error::UnknownQuestion { at: place(index), question: question.clone() };
                *question = wordings.get(&label::question_key(question)).ok_or_else(unknown)?.clone();
            }
            let mut seen = HashSet::new();
            opposition.questions.retain(|question| seen.insert(question.clone()));
        }
        self.oppositions = oppositions;
        Ok(self)
    }
}

fn read(object: Map<String, Value>) -> Result<Opposition, OppositionProblem> {
    let mut opposition = Opposition::default();
    for (key, value) in object {
        let wrong = |wanted| OppositionProblem::Value { key: key.clone(), wanted };
        let text = |value: &Value| match value {
            Value::Null => Ok(None),
            Value::String(text) => Ok(Some(text.trim().to_owned()).filter(|text| !text.is_empty())),
            Value::Number(_) | Value::Bool(_) => Ok(Some(value.to_string())),
            Value::Array(_) | Value::Object(_) => Err(wrong("text")),
        };
        match label::key(&key).as_str() {
            "id" => opposition.id = text(&value)?.unwrap_or_default(),
            "name" => opposition.name = text(&value)?.unwrap_or_default(),
            "gloss" | "name_en" => opposition.gloss = text(&value)?,
            "concept" => opposition.concept = text(&value)?,
            "note" => {}
            "question_ids" | "questions" => {
                for question in value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice) {
                    opposition.questions.extend(text(question)?);
                }
            }
            "pole_answer" => {
                opposition.pole_is_yes = match text(&value)?.as_deref().map(label::key).as_deref() {
                    None => None,
                    Some("yes" | "true") => Some(true),
                    Some("no" | "false") => Some(false),
                    Some(_) => return Err(wrong("yes or no")),
                }
            }
            _ => opposition.positions.extend(text(&value)?.map(|position| (key.trim().to_owned(), position))),
        }
    }
    let lacking = [
        ("id", opposition.id.is_empty()),
        ("name", opposition.name.is_empty()),
        ("question_ids", opposition.questions.is_empty()),
        ("pole_answer", opposition.concept.is_some() && opposition.pole_is_yes.is_none()),
        ("concept", opposition.concept.is_none() && opposition.pole_is_yes.is_some()),
    ];
    match lacking.into_iter().find(|(_, lacks)| *lacks) {
        Some((key, _)) => Err(OppositionProblem::Lacks { key }),
        None => Ok(opposition),
    }
}
