use std::path::PathBuf;

use dissensus_corpus::Place;

/// Why a file of prompts or states cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum Error {
    #[error(
        "{at}: {problem}; a line holds one of {{\"text\": \"…\"}}, {{\"ids\": […]}} and \
         {{\"messages\": [{{\"role\": \"user\", \"content\": \"…\"}}]}}"
    )]
    BadPrompt { at: Place, problem: String },
    #[error("{at}")]
    Prompt { at: Place, source: Box<dissensus_model::Error> },
    #[error("{} holds no {what}", file.display())]
    Empty { file: PathBuf, what: &'static str },
    #[error("{} has a row for each token; capture it again with --pool mean or --pool last", file.display())]
    NotPooled { file: PathBuf },
    #[error("{}: tensor {name} has the shape {shape:?}, and states are [passages, width]", file.display())]
    NotStates { file: PathBuf, name: String, shape: Vec<i64> },
    #[error("cannot use {}", file.display())]
    States { file: PathBuf, source: Box<dissensus_study::Error> },
    #[error(transparent)]
    Corpus(#[from] dissensus_corpus::Error),
    #[error(transparent)]
    Model(#[from] dissensus_model::Error),
    #[error(transparent)]
    Study(#[from] dissensus_study::Error),
    #[error(transparent)]
    Tensor(#[from] dissensus_tensor::Error),
}

impl From<dissensus_tensor::tch::TchError> for Error {
    fn from(error: dissensus_tensor::tch::TchError) -> Self {
        Self::Tensor(error.into())
    }
}
