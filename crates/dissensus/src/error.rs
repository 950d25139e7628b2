use std::path::PathBuf;

use dissensus_corpus::Place;
use dissensus_store::readable;

/// Why a file cannot be used, or a model and its dictionaries cannot serve a study.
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
    #[error("{}: tensor x has the shape {found:?}, and the dictionary takes [rows, {width}]", file.display())]
    NotInput { file: PathBuf, found: Vec<i64>, width: usize },
    #[error("there is no feature {feature}: the dictionary's {features} are numbered from 0")]
    NoSuchFeature { feature: u32, features: usize },
    #[error("{name} does not read a block of its own; a study takes one dictionary for each block")]
    NoOwnLayer { name: String },
    #[error("the setting dictionary.train.recipe is not valid")]
    Recipe(#[source] serde_json::Error),
    #[error("dictionary.train.unsampled is set, but no passage or work is left out; name other text")]
    NothingUnsampled,
    #[error("{model} ends every text at once, so none can be sampled from it; name a file of text")]
    NothingSampled { model: String },
    #[error("the setting lens.fit is not valid")]
    LensFit(#[source] serde_json::Error),
    #[error(
        "{word:?} is not one token in this model, but {tokens:?}; choose another word, or give one of those as id:N"
    )]
    NotOneToken { word: String, tokens: Vec<u32> },
    #[error(
        "the page would have {cells} cells, one for each token and layer, and the limit is {most}; use fewer of either"
    )]
    PageTooLarge { cells: usize, most: usize },
    #[error("{} was not fitted on a model, so its latents have no text or site; fit with --model", file.display())]
    NotOnModel { file: PathBuf },
    #[error("the structure was fitted with another {what} ({fitted}); use the same")]
    OtherOrigin { what: &'static str, fitted: String },
    #[error("no feature fires on {fewest} tokens or more; give more text")]
    NoActiveFeature { fewest: usize },
    #[error("the text has {tokens} tokens, and this machine's memory holds a series of {most}; read fewer")]
    SeriesTooLarge { tokens: usize, most: usize },
    #[error(
        "the trace could reach {tokens} tokens, and the limit is {most}; shorten the prompt or ask for fewer tokens"
    )]
    TraceTooLong { tokens: usize, most: usize },
    #[error(
        "too little memory: the passages' states take {} and training {}, which leaves {} for a model that needs {}; \
         use fewer layers, passages or features, or bf16, or raise --memory",
        readable(*states), readable(*training), readable(*budget), readable(*model)
    )]
    StudyTooLarge { states: u64, training: u64, model: u64, budget: u64 },
    #[error("{at}: a lesson needs an \"explanation\" that is not empty")]
    NoExplanation { at: Place },
    #[error(transparent)]
    Nla(#[from] dissensus_nla::Error),
    #[error(transparent)]
    Causal(#[from] dissensus_causal::Error),
    #[error(transparent)]
    Lens(#[from] dissensus_lens::Error),
    #[error(transparent)]
    Dict(#[from] dissensus_dict::Error),
    #[error(transparent)]
    Store(#[from] dissensus_store::Error),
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
