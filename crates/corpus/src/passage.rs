use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// What one author wrote on one question.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Passage {
    /// Unique within a corpus.
    pub id: String,
    /// The question, worded so that yes or no answers it.
    pub question: String,
    /// The passage itself.
    pub text: String,
    /// The side it takes: one of any two labels.
    pub stance: Option<String>,
    /// Who wrote it. Passages by one author are never paired.
    pub author: Option<String>,
    /// The work it comes from. Passages from one work are never paired, and pairs that join the same two count once.
    pub work: Option<String>,
    /// The kind of writing, as given.
    pub genre: Option<String>,
    /// When it was written, as given.
    pub date: Option<String>,
    /// What its row, or else its work's, holds in any further columns. Results do not store them.
    #[serde(skip)]
    pub columns: BTreeMap<String, String>,
    /// The text of its work up to where it starts, if that is known. Results do not store it.
    #[serde(skip)]
    pub context: String,
    /// The same stance in another style or language, for the translation test.
    #[serde(skip)]
    pub restyled: Option<String>,
    /// Its question, worded so that yes and no swap.
    #[serde(skip)]
    pub reversed_question: Option<String>,
}

impl Passage {
    /// A passage with nothing but what every passage needs.
    pub fn new(id: impl Into<String>, question: impl Into<String>, text: impl Into<String>) -> Self {
        Self {
            id: id.into(),
            question: question.into(),
            text: text.into(),
            stance: None,
            author: None,
            work: None,
            genre: None,
            date: None,
            columns: BTreeMap::new(),
            context: String::new(),
            restyled: None,
            reversed_question: None,
        }
    }

    /// The first year that its date names, negative if BC. `None` if it has no date, or one that
    /// could mean several years, such as `3/2/69`.
    ///
    /// ```
    /// # use dissensus_corpus::Passage;
    /// let dated = |date: &str| Passage { date: Some(date.into()), ..Passage::new("a", "Milk?", "No.") };
    /// assert_eq!(dated("c. 1069-71").year(), Some(1069));
    /// assert_eq!(dated("11th century").year(), None);
    /// ```
    pub fn year(&self) -> Option<i32> {
        crate::date::year(self.date.as_ref()?)
    }
}
