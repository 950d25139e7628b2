//! Tokens as they come, turned into whole characters and told apart as thinking or answer.

use serde::Serialize;

use super::{THINKING, Tokenizer};
use crate::Error;

/// What a token is part of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    /// The prompt, with its template.
    Prompt,
    /// `<think>` or `</think>` in the reply.
    Marker,
    /// The reply between those two.
    Thinking,
    /// The rest of the reply.
    Answer,
}

/// Decodes one sequence, a token at a time.
pub struct TextStream<'a> {
    tokenizer: &'a Tokenizer,
    /// The tokens of the last whole piece.
    context: Vec<u32>,
    waiting: Vec<u32>,
    /// `<think>` and `</think>`, if they are tokens.
    markers: [Option<u32>; 2],
    is_thinking: bool,
}

impl Tokenizer {
    /// A stream for the reply to `prompt`, and the text that each of the prompt's tokens completes.
    pub fn stream(&self, prompt: &[u32]) -> Result<(TextStream<'_>, Vec<String>), Error> {
        let markers = THINKING.map(|marker| self.inner.token_to_id(marker));
        let mut stream = TextStream {
            tokenizer: self,
            context: Vec::new(),
            waiting: Vec::new(),
            markers,
            is_thinking: false,
        };
        let texts = prompt.iter().map(|&id| Ok(stream.push(id)?.1)).collect::<Result<_, Error>>()?;
        Ok((stream, texts))
    }
}

impl TextStream<'_> {
    /// A token's part, and the characters that it completes: none, if it ends within one. Bytes that
    /// never form a character are shown as `◌`.
    pub fn push(&mut self, id: u32) -> Result<(Part, String), Error> {
        let marker = self.markers.iter().position(|&marker| marker == Some(id));
        self.is_thinking = marker.map_or(self.is_thinking, |marker| marker == 0);
        let part = match (marker, self.is_thinking) {
            (Some(_), _) => Part::Marker,
            (None, true) => Part::Thinking,
            (None, false) => Part::Answer,
        };
        self.waiting.push(id);
        Ok((part, if self.tokenizer.is_piece(&self.waiting)? { self.finish()? } else { String::new() }))
    }

    /// What is still held back, when no token will follow.
    pub fn finish(&mut self) -> Result<String, Error> {
        let text = self.tokenizer.spell(&self.context, &self.waiting)?;
        self.context = std::mem::take(&mut self.waiting);
        Ok(text)
    }
}
