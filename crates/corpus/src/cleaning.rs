//! From an edition's text to the author's lines.

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use crate::Error;

/// What to leave out of works. The default takes only empty lines and the space around each line.
///
/// ```
/// use dissensus_corpus::Cleaning;
///
/// let cleaning = Cleaning { commentary: vec!["[]".parse()?], ..Cleaning::default() };
/// assert_eq!(cleaning.apply("  Tea (hot) [1] is good [sic].\n\nYes."), "Tea (hot) is good.\nYes.");
/// # Ok::<(), dissensus_corpus::Error>(())
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Cleaning {
    /// Brackets that go with all that they hold, where they open and close on one line.
    pub commentary: Vec<Brackets>,
    /// Characters that go wherever they stand.
    pub drop_marks: String,
    /// Whether all white space within lines goes, as suits Chinese.
    pub drop_spaces: bool,
}

/// An opening and a closing character, written as in `"[]"`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Brackets {
    open: char,
    close: char,
}

impl Cleaning {
    /// The lines that are left, in Unicode NFC and joined by `\n`.
    pub fn apply(&self, text: &str) -> String {
        let lines = text.split(['\n', '\r']).map(|line| {
            let mut line = self.without_commentary(line);
            line.retain(|c| !(self.drop_marks.contains(c) || self.drop_spaces && c.is_whitespace()));
            line.trim().nfc().collect::<String>()
        });
        lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
    }

    fn without_commentary(&self, line: &str) -> String {
        let mut kept = String::with_capacity(line.len());
        // For each kind of bracket, where in `kept` the unclosed ones stand.
        let mut unclosed = vec![Vec::new(); self.commentary.len()];
        let mut after_cut = false;
        for c in line.nfc() {
            let closed = self.commentary.iter().position(|brackets| brackets.close == c);
            if let Some(start) = closed.and_then(|kind| unclosed[kind].pop()) {
                kept.truncate(start);
                unclosed.iter_mut().for_each(|open| open.truncate(open.partition_point(|&at| at < start)));
                after_cut = true;
                continue;
            }
            // The space that led up to a comment would be left doubled, or before a stop.
            if std::mem::take(&mut after_cut) && " .,;:!?".contains(c) && kept.ends_with(' ') {
                kept.pop();
            }
            if let Some(kind) = self.commentary.iter().position(|brackets| brackets.open == c) {
                unclosed[kind].push(kept.len());
            }
            kept.push(c);
        }
        kept
    }
}

impl std::str::FromStr for Brackets {
    type Err = Error;

    fn from_str(given: &str) -> Result<Self, Error> {
        match given.nfc().filter(|c| !c.is_whitespace()).collect::<Vec<_>>()[..] {
            [open, close] => Ok(Self { open, close }),
            _ => Err(Error::NotBrackets { given: given.to_owned() }),
        }
    }
}

impl TryFrom<String> for Brackets {
    type Error = Error;

    fn try_from(given: String) -> Result<Self, Error> {
        given.parse()
    }
}

impl From<Brackets> for String {
    fn from(brackets: Brackets) -> Self {
        [brackets.open, brackets.close].into_iter().collect()
    }
}
