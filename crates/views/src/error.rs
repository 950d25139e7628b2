use std::path::PathBuf;

use dissensus_corpus::Place;
use dissensus_store::ErrorKind;

/// Why a file cannot be used, or a view cannot be made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages show what most fields are")]
pub enum Error {
    /// A line of a file of prompts cannot be parsed, or does not hold exactly one prompt.
    #[error(
        "{at}: {problem}; a line holds one of {{\"text\": \"…\"}}, {{\"ids\": […]}} and \
         {{\"messages\": [{{\"role\": \"user\", \"content\": \"…\"}}]}}"
    )]
    BadPrompt { at: Place, problem: String },
    /// The model cannot encode or run one prompt of a file.
    #[error("{at}")]
    Prompt { at: Place, source: Box<dissensus_model::Error> },
    /// A file has nothing in it to work on.
    #[error("{} holds no {what}", file.display())]
    Empty { file: PathBuf, what: &'static str },
    /// A file of states has a row for each token, where one for each passage is needed.
    #[error("{} has a row for each token; capture it again, pooled to the mean or the last position", file.display())]
    NotPooled { file: PathBuf },
    /// A tensor of states is not a matrix with at least one column.
    #[error("tensor {name} has the shape {shape:?}, and states are [passages, width]")]
    NotStates { name: String, shape: Vec<i64> },
    /// The states in a file cannot be compared on the study's passages.
    #[error("cannot use {}", file.display())]
    States { file: PathBuf, source: Box<Error> },
    /// A file's tensor `x` is not a matrix of the dictionary's width.
    #[error("{}: tensor x has the shape {found:?}, and the dictionary takes [rows, {width}]", file.display())]
    NotInput { file: PathBuf, found: Vec<i64>, width: usize },
    /// A lens page would be too large to write.
    #[error(
        "the page would have {cells} cells, one for each token and layer, and the limit is {most}; use fewer of either"
    )]
    PageTooLarge { cells: usize, most: usize },
    /// A saved structure does not record a model that its series came from.
    #[error("{} was not fitted on a model, so its latents have no text or site; fit it on a model's activations", file.display())]
    NotOnModel { file: PathBuf },
    /// The model or dictionary given is not the one that a structure was fitted with.
    #[error("the structure was fitted with another {what} ({fitted}); use the same")]
    OtherOrigin { what: &'static str, fitted: String },
    /// No feature fires often enough on the text to be part of a series.
    #[error("no feature fires on {fewest} tokens or more; give more text")]
    NoActiveFeature { fewest: usize },
    /// A text's activations would take over a third of the available memory.
    #[error("the text has {tokens} tokens, and this machine's memory holds a series of {most}; read fewer")]
    SeriesTooLarge { tokens: usize, most: usize },
    /// A prompt and its reply could be too long to trace.
    #[error(
        "the trace could reach {tokens} tokens, and the limit is {most}; shorten the prompt or ask for fewer tokens"
    )]
    TraceTooLong { tokens: usize, most: usize },
    /// A trace is to be added to with another model than its own.
    #[error("the trace was made with other weights, those of {model}")]
    OtherTrace { model: String },
    /// No row of a table of names is about a feature of the dictionary in use.
    #[error(
        "none of the names is for a feature of {dictionary}; give those of the study that used it, or numbers as labels"
    )]
    OtherNames { dictionary: String },
    /// A word cannot be read as a token.
    #[error(transparent)]
    Pipeline(#[from] dissensus_pipeline::Error),
    /// A prompt that is used as a lesson has no explanation, or a blank one.
    #[error("{at}: a lesson needs an \"explanation\" that is not empty")]
    NoExplanation { at: Place },
    /// A natural language autoencoder cannot be loaded, used or trained.
    #[error(transparent)]
    Nla(#[from] dissensus_nla::Error),
    /// A series cannot be fitted, or a relation tested.
    #[error(transparent)]
    Causal(#[from] dissensus_causal::Error),
    /// A lens cannot be fitted, opened, saved or used.
    #[error(transparent)]
    Lens(#[from] dissensus_lens::Error),
    /// A dictionary cannot be loaded, used or trained.
    #[error(transparent)]
    Dict(#[from] dissensus_dict::Error),
    /// A file cannot be fetched, read or written.
    #[error(transparent)]
    Store(#[from] dissensus_store::Error),
    /// A table or a file of text cannot be used.
    #[error(transparent)]
    Corpus(#[from] dissensus_corpus::Error),
    /// The model cannot be loaded or run.
    #[error(transparent)]
    Model(#[from] dissensus_model::Error),
    /// A study cannot be set up, run or read back.
    #[error(transparent)]
    Study(#[from] dissensus_study::Error),
    /// A device is not available, a file of tensors is bad, or libtorch failed.
    #[error(transparent)]
    Tensor(#[from] dissensus_tensor::Error),
}

impl From<dissensus_tensor::tch::TchError> for Error {
    fn from(error: dissensus_tensor::tch::TchError) -> Self {
        Self::Tensor(error.into())
    }
}

impl Error {
    /// What sort of failure it is.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Prompt { source, .. } => source.kind(),
            Self::Pipeline(error) => error.kind(),
            Self::Nla(error) => error.kind(),
            Self::Causal(error) => error.kind(),
            Self::Lens(error) => error.kind(),
            Self::Dict(error) => error.kind(),
            Self::Store(error) => error.kind(),
            Self::Corpus(dissensus_corpus::Error::Undecodable { .. }) => ErrorKind::Encoding,
            Self::Model(error) => error.kind(),
            Self::Study(error) => error.kind(),
            Self::Tensor(error) => error.kind(),
            _ => ErrorKind::Invalid,
        }
    }
}
