use std::path::PathBuf;

use dissensus_store::readable;

use crate::{Point, Site};

/// Why a model cannot be loaded or run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum Error {
    #[error("{} cannot be parsed; download it again", file.display())]
    Parse { file: PathBuf, source: Box<dyn std::error::Error + Send + Sync> },
    #[error(
        "{}: the model_type {found:?} is not a supported family; use a model of type gemma3, gemma3_text, gemma2, \
         qwen3, qwen2, llama or gpt2", file.display()
    )]
    UnknownFamily { file: PathBuf, found: String },
    #[error("{}: {key} is {found}, and must be {expected}", file.display())]
    Setting { file: PathBuf, key: String, found: String, expected: String },
    #[error("{given:?} is not a known shape; use one of {known}")]
    UnknownShape { given: String, known: String },
    #[error("{model} has neither model.safetensors nor its index; convert its weights to safetensors")]
    NoWeights { model: String },
    #[error("{model} has no tensor {name}; its weights are incomplete, or do not belong to its config.json")]
    MissingWeight { model: String, name: String },
    #[error(
        "{}: tensor {name} has the shape {found:?}, but config.json calls for {expected:?}; use the config \
         that belongs to these weights", file.display()
    )]
    WeightShape { file: PathBuf, name: String, expected: Vec<i64>, found: Vec<i64> },
    #[error(
        "{work} needs {} of memory, and may take {}; use bf16 or fewer or shorter prompts, or raise --memory",
        readable(*needed), readable(*budget)
    )]
    TooLarge { work: String, needed: u64, budget: u64 },
    #[error("{model} has no tokenizer.json; add one, or give prompts as token ids")]
    NoTokenizer { model: String },
    #[error("the tokenizer failed")]
    Tokenizer(#[source] tokenizers::Error),
    #[error("the model has no chat template; use an instruction-tuned model, or plain text")]
    NoChatTemplate,
    #[error("the model's chat template failed on these messages")]
    ChatTemplate(#[from] minijinja::Error),
    #[error(
        "{given:?} is not a site; use hook_embed, logits, or blocks.N. followed by one of {}",
        Point::ALL.map(Point::name).join(", ")
    )]
    UnknownSite { given: String },
    #[error("the model has no {site}: its {blocks} blocks are numbered from 0")]
    NoSuchBlock { site: Site, blocks: usize },
    #[error("{site} has no row for each token, so it cannot be captured; read it with Model::run")]
    NotCapturable { site: Site },
    #[error("prompt {prompt} has {tokens} tokens, and this model takes 1 to {context}")]
    PromptLength { prompt: usize, tokens: usize, context: usize },
    #[error("prompt {prompt} has the token id {id}, and this model has only {vocabulary} tokens")]
    UnknownToken { prompt: usize, id: u32, vocabulary: usize },
    #[error("there is no token {id}: this model's {vocabulary} are numbered from 0")]
    NoSuchToken { id: u32, vocabulary: usize },
    #[error("prompt {prompt} has {tokens} tokens, and so no position {position}")]
    NoSuchPosition { prompt: usize, position: i64, tokens: usize },
    #[error(
        "prompt {prompt} has no position to keep; a mean needs a token past the first that is not special"
    )]
    NothingToPool { prompt: usize },
    #[error("the temperature is {temperature}, and must be zero or more")]
    Temperature { temperature: f64 },
    #[error("top_p is {top_p}, and must be above 0 and at most 1")]
    TopP { top_p: f64 },
    #[error("there is no prompt {prompt} among {prompts}")]
    NoSuchPrompt { prompt: usize, prompts: usize },
    #[error("the run has no prompt or reads no site, so there is nothing to compute")]
    NothingToRun,
    #[error("{site} was not read in this run; ask for it with Run::read")]
    NotRead { site: Site },
    #[error("this run kept no gradients; ask for them with Run::with_gradients")]
    NoGradients,
    #[error("the objective does not depend on {site}; compute it from a deeper site of the same trace")]
    NotUpstream { site: Site },
    #[error(
        "the edit at {site} would change nothing that is read: it lies past the deepest site, or has no position"
    )]
    IdleEdit { site: Site },
    #[error(
        "the edit at {site} has the shape {found:?}, which does not fit the {expected:?} that it changes"
    )]
    EditShape { site: Site, expected: Vec<i64>, found: Vec<i64> },
    #[error(
        "{site} is not finite for prompt {prompt}; the weights may be damaged, or overflow in this precision"
    )]
    NotFinite { site: Site, prompt: usize },
    #[error(transparent)]
    Store(#[from] dissensus_store::Error),
    #[error(transparent)]
    Tensor(#[from] dissensus_tensor::Error),
}

impl From<tch::TchError> for Error {
    fn from(error: tch::TchError) -> Self {
        Self::Tensor(error.into())
    }
}

impl Error {
    /// The index of the prompt at fault, if one is.
    pub fn prompt(&self) -> Option<usize> {
        match *self {
            Self::PromptLength { prompt, .. }
            | Self::UnknownToken { prompt, .. }
            | Self::NoSuchPosition { prompt, .. }
            | Self::NothingToPool { prompt }
            | Self::NotFinite { prompt, .. } => Some(prompt),
            _ => None,
        }
    }
}

pub(crate) fn read_json<T: serde::de::DeserializeOwned>(file: &std::path::Path) -> Result<T, Error> {
    let bytes = std::fs::read(file).map_err(dissensus_store::Error::io("read", file))?;
    serde_json::from_slice(&bytes)
        .map_err(|error| Error::Parse { file: file.to_owned(), source: error.into() })
}
