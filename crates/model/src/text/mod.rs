//! From text and conversations to tokens, and back.

mod chat;
mod literal;
mod pieces;
mod stream;

use std::collections::HashSet;
use std::ops::Range;
use std::path::PathBuf;

pub use chat::{ChatOptions, Message};
use dissensus_store::Repository;
pub use pieces::Piece;
pub use stream::{Part, TextStream};

use self::chat::ChatTemplate;
use self::literal::Breaks;
use crate::Error;

/// A model's own tokenizer and chat template.
pub struct Tokenizer {
    inner: tokenizers::Tokenizer,
    special: HashSet<u32>,
    /// The spellings of tokens that give a prompt its structure, which users' text must not produce.
    controls: Vec<String>,
    template: Option<ChatTemplate>,
}

/// A tokenised prompt.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tokens {
    /// The text that was tokenised; for a conversation, as the template rendered it.
    pub text: String,
    /// The tokens.
    pub ids: Vec<u32>,
    /// Each token's bytes in `text`, widened to whole characters. So the tokens of one Chinese
    /// character share a span, and a token that the tokenizer added has an empty one.
    pub spans: Vec<Range<usize>>,
}

impl Tokenizer {
    /// `None` if the repository has no tokenizer. The files read are added to `files`.
    pub(crate) fn open(repository: &Repository, files: &mut Vec<PathBuf>) -> Result<Option<Self>, Error> {
        let Some(file) = repository.optional_file("tokenizer.json")? else { return Ok(None) };
        let mut inner = tokenizers::Tokenizer::from_file(&file)
            .map_err(|source| Error::Parse { file: file.clone(), source })?;
        // A file saved after training may still say to cut or pad.
        inner.with_padding(None).with_truncation(None).map_err(Error::Tokenizer)?;
        files.push(file);
        let template = ChatTemplate::open(repository, files)?;

        let added = inner.get_added_tokens_decoder();
        let special = added.iter().filter(|(_, token)| token.special).map(|(&id, _)| id).collect();
        // Qwen's <think> is not marked special, and steers the model all the same.
        let steers = |spelling: &str| {
            spelling.starts_with('<') && template.as_ref().is_some_and(|t| t.mentions(spelling))
        };
        let controls = added.into_values().filter(|token| token.special || steers(&token.content));
        let controls = controls.map(|token| token.content).collect();
        Ok(Some(Self { inner, special, controls, template }))
    }

    /// Tokenises as the tokenizer does by default: it adds what it always adds, such as Gemma's
    /// `<bos>`, and takes the spelling of a special token for that token.
    pub fn encode(&self, text: &str) -> Result<Tokens, Error> {
        self.encode_pieces(&[text], true)
    }

    /// Like [`encode`](Self::encode), for text that must stay text even if it spells a special token.
    pub fn encode_literal(&self, text: &str) -> Result<Tokens, Error> {
        self.encode_around("", text, "")
    }

    /// Like [`encode_literal`](Self::encode_literal), between two parts of a template whose special tokens are meant.
    pub fn encode_around(&self, before: &str, text: &str, after: &str) -> Result<Tokens, Error> {
        let breaks = Breaks::new(&self.controls, [before, text, after]);
        self.encode_pieces(&breaks.split(&[before, &breaks.mark(text), after].concat()), true)
    }

    /// The ids of text that continues a prompt, with nothing added.
    pub fn encode_continuation(&self, text: &str) -> Result<Vec<u32>, Error> {
        Ok(self.encode_pieces(&[text], false)?.ids)
    }

    /// Puts a conversation through the chat template, which alone supplies the special tokens. The
    /// messages stay text. Unless the assistant spoke last, the prompt ends where its reply begins.
    pub fn encode_chat(&self, messages: &[Message], options: ChatOptions) -> Result<Tokens, Error> {
        let template = self.template.as_ref().ok_or(Error::NoChatTemplate)?;
        let breaks = Breaks::new(&self.controls, messages.iter().flat_map(|m| [m.role.as_str(), &m.content]));
        let mark = |message: &Message| Message {
            role: breaks.mark(&message.role),
            content: breaks.mark(&message.content),
        };
        let rendered = template.render(&messages.iter().map(mark).collect::<Vec<_>>(), options)?;
        self.encode_pieces(&breaks.split(&rendered), false)
    }

    /// Like [`encode_chat`](Self::encode_chat), for messages from the model's publisher, whose special tokens are meant.
    pub fn encode_trusted_chat(&self, messages: &[Message], options: ChatOptions) -> Result<Tokens, Error> {
        self.encode_pieces(
            &[&self.template.as_ref().ok_or(Error::NoChatTemplate)?.render(messages, options)?],
            false,
        )
    }

    /// Whether the model came with a chat template.
    pub fn has_chat_template(&self) -> bool {
        self.template.is_some()
    }

    /// The text of some tokens, special ones included. Decode runs of tokens, since one alone may be
    /// part of a character.
    pub fn decode(&self, ids: &[u32]) -> Result<String, Error> {
        self.inner.decode(ids, false).map_err(Error::Tokenizer)
    }

    /// Whether the tokenizer marks this token as special.
    pub fn is_special(&self, id: u32) -> bool {
        self.special.contains(&id)
    }

    /// The positions that enter a mean: not the first, whose state is a huge outlier, and no special token.
    pub fn mean_positions(&self, ids: &[u32]) -> Vec<usize> {
        (1..ids.len()).filter(|&position| !self.is_special(ids[position])).collect()
    }

    /// The tokens with which the chat template opens a user's first message, such as a default system
    /// prompt. Their states never vary. Empty if there is no template.
    pub fn chat_opening(&self) -> Vec<u32> {
        let chat = |content| {
            self.encode_chat(&[Message::user(content)], ChatOptions::default()).map(|tokens| tokens.ids)
        };
        let [a, b] = ["A", "b"].map(|content| chat(content).unwrap_or_default());
        a[..crate::common_prefix(&a, &b)].to_vec()
    }

    /// No token crosses from one piece into the next.
    fn encode_pieces(&self, pieces: &[&str], add_special: bool) -> Result<Tokens, Error> {
        let encoding = self.inner.encode(pieces, add_special).map_err(Error::Tokenizer)?;
        let starts: Vec<usize> =
            pieces.iter().scan(0, |end, piece| Some(std::mem::replace(end, *end + piece.len()))).collect();
        let span = |(&(start, end), piece): (&(usize, usize), &Option<u32>)| match piece {
            Some(piece) => starts[*piece as usize] + start..starts[*piece as usize] + end,
            None => 0..0,
        };
        let spans = encoding.get_offsets().iter().zip(encoding.get_word_ids()).map(span).collect();
        Ok(Tokens { text: pieces.concat(), ids: encoding.get_ids().to_vec(), spans })
    }
}
