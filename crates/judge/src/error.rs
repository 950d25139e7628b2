use std::path::PathBuf;

/// Why judging cannot start or go on. One item's trouble is a [`Failure`](crate::Failure) instead.
///
/// No message repeats a value from an endpoint's settings that was refused, since it may be a key.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum Error {
    #[error("there is nothing to judge: no question has passages by two authors")]
    NoPairs,
    #[error("there is nothing to sort: no feature has a line")]
    NoFeatures,
    #[error("a judge's name is blank")]
    BlankJudge,
    #[error("two judges are called {name:?}; rename one sheet, or give an endpoint its own name=")]
    RepeatedJudge { name: String },
    #[error("{} has no answers; fill in its column \"answer\"", file.display())]
    EmptySheet { file: PathBuf },
    #[error("say what to restyle the passages into, such as \"modern Chinese\"")]
    BlankStyle,
    #[error("part {part} of the endpoint is not NAME=VALUE with one of the names {known}")]
    UnknownSetting { part: usize, known: String },
    #[error("the endpoint's {name} {problem}")]
    Setting { name: &'static str, problem: &'static str },
    #[error("the environment variable {variable} {problem}")]
    Key { variable: String, problem: &'static str },
    #[error("cannot reach {url}; check the address, and that the server is running")]
    Unreachable { url: String, source: Box<dyn std::error::Error + Send + Sync> },
    #[error("{url} answered with status {status}; {remedy}")]
    Refused { url: String, status: u16, remedy: &'static str },
    #[error("the chat model failed")]
    Model(#[source] Box<dyn std::error::Error + Send + Sync>),
    #[error(transparent)]
    Corpus(#[from] dissensus_corpus::Error),
    #[error(transparent)]
    Store(#[from] dissensus_store::Error),
}
