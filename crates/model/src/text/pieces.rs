//! Tokens as a reader can be shown them, although a token may hold only part of a character.

use super::Tokenizer;
use crate::Error;

/// Stands for part of a character.
const FRAGMENT: &str = "◌";
/// Bytes that never form a character end a run at this length.
pub(super) const LONGEST_RUN: usize = 12;

/// The shortest run of tokens that spells whole characters.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Piece {
    /// How many tokens it has.
    pub tokens: usize,
    /// What they spell.
    pub text: String,
}

impl Tokenizer {
    /// Cuts a prompt into pieces.
    pub fn pieces(&self, ids: &[u32]) -> Result<Vec<Piece>, Error> {
        let (mut pieces, mut start) = (Vec::new(), 0);
        for end in 1..=ids.len() {
            let text = self.decode(&ids[start..end])?;
            if !text.ends_with(char::REPLACEMENT_CHARACTER) || end - start == LONGEST_RUN || end == ids.len()
            {
                pieces.push(Piece { tokens: end - start, text: mark_fragments(&text) });
                start = end;
            }
        }
        Ok(pieces)
    }

    /// A token as text, with `◌` for any part of a character. `unfinished` is the start of a piece
    /// that the token would follow, which it may complete.
    pub fn label(&self, unfinished: &[u32], id: u32) -> Result<String, Error> {
        let is_whole = |text: &str| !text.contains(char::REPLACEMENT_CHARACTER);
        let alone = self.decode(&[id])?;
        // The head may have more rows than the tokenizer has tokens.
        if self.inner.id_to_token(id).is_none() {
            return Ok(format!("<unused {id}>"));
        }
        if is_whole(&alone) {
            return Ok(alone);
        }
        let joined = self.decode(&[unfinished, &[id]].concat())?;
        Ok(if is_whole(&joined) { joined } else { mark_fragments(&alone) })
    }

    /// The token that spells exactly this text, if there is one.
    pub fn single_token(&self, text: &str) -> Result<Option<u32>, Error> {
        Ok(match self.encode_continuation(text)?[..] {
            [id] if self.decode(&[id])?.trim() == text.trim() => Some(id),
            _ => None,
        })
    }
}

pub(super) fn mark_fragments(text: &str) -> String {
    let mut characters: Vec<char> = text.chars().collect();
    characters.dedup_by(|a, b| a == b && *a == char::REPLACEMENT_CHARACTER);
    String::from_iter(characters).replace(char::REPLACEMENT_CHARACTER, FRAGMENT)
}
