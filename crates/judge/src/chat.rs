//! What judging needs of a model.

use serde::{Deserialize, Serialize};

use crate::Error;

/// A model that replies to one message at a time.
pub trait ChatModel {
    /// Says what this model is.
    fn describe(&self) -> Result<ChatCard, Error>;

    /// Hands each request's outcome to `sink`, with the request's index, as soon as it is known and in
    /// any order. An error, from the model or the sink, ends the run.
    fn reply(&self, requests: &[Request], sink: &mut Sink<'_>) -> Result<(), Error>;
}

/// Where a [`ChatModel`] puts its replies.
pub type Sink<'a> = dyn FnMut(usize, Result<Reply, Failure>) -> Result<(), Error> + Send + 'a;

/// A chat model's identity.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ChatCard {
    /// What tables give as the source of its answers.
    pub source: String,
    /// Cached replies are reused while this stays the same, so it must change whenever they would.
    pub fingerprint: String,
    /// How often to ask before an unusable reply becomes a failure.
    pub attempts: usize,
}

/// One message to a model.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Request {
    /// The user's message.
    pub prompt: String,
    /// The allowed replies, each with its spellings, or none where the reply is free text. A model that
    /// can score them should reply with the likeliest.
    pub choices: Vec<Vec<String>>,
    /// The most tokens to generate.
    pub max_tokens: usize,
}

/// What a model sent back. All three kinds are paid for, and so all are cached.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    /// A reply that the model itself ended.
    Text(String),
    /// One that ran into the limit on tokens.
    CutOff,
    /// The model declined, or a filter stopped it.
    Declined,
}

/// Why one item has no answer.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum Failure {
    #[error("left blank")]
    Blank,
    #[error("the reply was cut off")]
    CutOff,
    #[error("the model declined")]
    Declined,
    #[error("the reply was not one of the answers")]
    Unparseable,
    #[error("the reply was empty")]
    Empty,
    #[error("the reply repeated the passage")]
    Unchanged,
    #[error("the reply repeated the instructions")]
    Echo,
    #[error("the prompt was not taken: {reason}")]
    Rejected { reason: String },
    #[error("timed out")]
    Timeout,
    #[error("rate limited")]
    RateLimited,
    #[error("the server failed with status {status}")]
    Server { status: u16 },
    #[error("the connection broke")]
    Connection,
    #[error("the response was not a whole chat completion")]
    Malformed,
    #[error("the response was over {limit} bytes")]
    TooLarge { limit: u64 },
    #[error("the reply held the key")]
    HeldKey,
    #[error("not asked, since the server kept failing")]
    NotAsked,
}
