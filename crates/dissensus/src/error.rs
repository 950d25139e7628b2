use std::path::PathBuf;

use dissensus_corpus::Place;
use dissensus_store::readable;

/// Why a file cannot be used, or a model and its dictionaries cannot serve a study.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A line of a file of prompts cannot be parsed, or does not hold exactly one prompt.
    #[error(
        "{at}: {problem}; a line holds one of {{\"text\": \"…\"}}, {{\"ids\": […]}} and \
         {{\"messages\": [{{\"role\": \"user\", \"content\": \"…\"}}]}}"
    )]
    BadPrompt {
        /// The line.
        at: Place,
        /// What is wrong with it.
        problem: String,
    },
    /// The model cannot encode or run one prompt of a file.
    #[error("{at}")]
    Prompt {
        /// The prompt's line.
        at: Place,
        /// Why it cannot.
        source: Box<dissensus_model::Error>,
    },
    /// A file has nothing in it to work on.
    #[error("{} holds no {what}", file.display())]
    Empty {
        /// Its path.
        file: PathBuf,
        /// What it should hold: "prompts" or "tensors".
        what: &'static str,
    },
    /// A file of states has a row for each token, where one for each passage is needed.
    #[error("{} has a row for each token; capture it again with --pool mean or --pool last", file.display())]
    NotPooled {
        /// Its path.
        file: PathBuf,
    },
    /// A tensor in a file of states is not a matrix with at least one column.
    #[error("{}: tensor {name} has the shape {shape:?}, and states are [passages, width]", file.display())]
    NotStates {
        /// The file that holds it.
        file: PathBuf,
        /// Its name there.
        name: String,
        /// The shape that it has.
        shape: Vec<i64>,
    },
    /// The states in a file cannot be compared on the study's passages.
    #[error("cannot use {}", file.display())]
    States {
        /// Its path.
        file: PathBuf,
        /// What is wrong with them.
        source: Box<dissensus_study::Error>,
    },
    /// A file's tensor `x` is not a matrix of the dictionary's width.
    #[error("{}: tensor x has the shape {found:?}, and the dictionary takes [rows, {width}]", file.display())]
    NotInput {
        /// Its path.
        file: PathBuf,
        /// The tensor's shape.
        found: Vec<i64>,
        /// The width of the dictionary's input.
        width: usize,
    },
    /// A feature's number is past the dictionary's last.
    #[error("there is no feature {feature}: the dictionary's {features} are numbered from 0")]
    NoSuchFeature {
        /// The one asked for, from 0.
        feature: u32,
        /// How many the dictionary has.
        features: usize,
    },
    /// A study's dictionary belongs to no block, or to the same one as another.
    #[error("{name} does not read a block of its own; a study takes one dictionary for each block")]
    NoOwnLayer {
        /// The dictionary's name.
        name: String,
    },
    /// `dictionary.train.recipe` has an unknown key, or a value of the wrong type.
    #[error("the setting dictionary.train.recipe is not valid")]
    Recipe(#[source] serde_json::Error),
    /// Training was to use the text that the study leaves out, and there is none.
    #[error("dictionary.train.unsampled is set, but no passage or work is left out; name other text")]
    NothingUnsampled,
    /// Every text that was sampled from a model came out empty.
    #[error("{model} ends every text at once, so none can be sampled from it; name a file of text")]
    NothingSampled {
        /// The model's name.
        model: String,
    },
    /// `lens.fit` has an unknown key, or a value of the wrong type.
    #[error("the setting lens.fit is not valid")]
    LensFit(#[source] serde_json::Error),
    /// No single token spells a word, with a space before it or without.
    #[error(
        "{word:?} is not one token in this model, but {tokens:?}; choose another word, or give one of those as id:N"
    )]
    NotOneToken {
        /// As it was given.
        word: String,
        /// The ids that it is split into.
        tokens: Vec<u32>,
    },
    /// A lens page would be too large to write.
    #[error(
        "the page would have {cells} cells, one for each token and layer, and the limit is {most}; use fewer of either"
    )]
    PageTooLarge {
        /// The layers times the tokens of all prompts.
        cells: usize,
        /// The limit, which falls when each cell lists many words.
        most: usize,
    },
    /// A saved structure does not record a model that its series came from.
    #[error("{} was not fitted on a model, so its latents have no text or site; fit with --model", file.display())]
    NotOnModel {
        /// Its path.
        file: PathBuf,
    },
    /// The model or dictionary given is not the one that a structure was fitted with.
    #[error("the structure was fitted with another {what} ({fitted}); use the same")]
    OtherOrigin {
        /// Either "model" or "dictionary".
        what: &'static str,
        /// The name of the one that it was fitted with, or "none".
        fitted: String,
    },
    /// No feature fires often enough on the text to be part of a series.
    #[error("no feature fires on {fewest} tokens or more; give more text")]
    NoActiveFeature {
        /// The tokens that one must fire on.
        fewest: usize,
    },
    /// A text's activations would take over a third of the available memory.
    #[error("the text has {tokens} tokens, and this machine's memory holds a series of {most}; read fewer")]
    SeriesTooLarge {
        /// The text's length.
        tokens: usize,
        /// The most tokens that would fit.
        most: usize,
    },
    /// A prompt and its reply could be too long to trace.
    #[error(
        "the trace could reach {tokens} tokens, and the limit is {most}; shorten the prompt or ask for fewer tokens"
    )]
    TraceTooLong {
        /// The prompt's length plus the most that may be generated, up to the model's context.
        tokens: usize,
        /// The most tokens that a trace may have.
        most: usize,
    },
    /// A study was refused before it began, since it would not fit in memory.
    #[error(
        "too little memory: the passages' states take {} and training {}, which leaves {} for a model that needs {}; \
         use fewer layers, passages or features, or bf16, or raise --memory",
        readable(*states), readable(*training), readable(*budget), readable(*model)
    )]
    StudyTooLarge {
        /// The bytes of the machine's own memory that the passages' states and the pairs' gaps take.
        states: u64,
        /// The bytes of the device that training a dictionary takes.
        training: u64,
        /// The fewest bytes that the model could do with.
        model: u64,
        /// The bytes that are left for the model.
        budget: u64,
    },
    /// A prompt that is used as a lesson has no explanation, or a blank one.
    #[error("{at}: a lesson needs an \"explanation\" that is not empty")]
    NoExplanation {
        /// Its line.
        at: Place,
    },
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
