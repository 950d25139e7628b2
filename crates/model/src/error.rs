use std::path::PathBuf;

use dissensus_store::readable;

use crate::{Point, Site};

/// Why a model cannot be loaded or run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// One of the model's JSON files is malformed.
    #[error("{} cannot be parsed; download it again", file.display())]
    Parse {
        /// Its path.
        file: PathBuf,
        /// What the parser reported.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
    /// A config names an architecture that is not implemented.
    #[error(
        "{}: the model_type {found:?} is not a supported family; use a model of type gemma3, gemma3_text, gemma2, \
         qwen3, qwen2, llama, smollm3 or gpt2", file.display()
    )]
    UnknownFamily {
        /// The config.
        file: PathBuf,
        /// Its `model_type`.
        found: String,
    },
    /// A config lacks a setting, or has a value that is not supported.
    #[error("{}: {key} is {found}, and must be {expected}", file.display())]
    Setting {
        /// The config.
        file: PathBuf,
        /// The setting's name there.
        key: String,
        /// The start of its value as JSON, or "absent".
        found: String,
        /// What is allowed, worded to follow "must be".
        expected: String,
    },
    /// A name fits none of the published models whose sizes are built in.
    #[error("{given:?} is not a known shape; use one of {known}")]
    UnknownShape {
        /// As it was given.
        given: String,
        /// The names that would do, joined by commas.
        known: String,
    },
    /// A folder or repository has no weights in safetensors.
    #[error("{model} has neither model.safetensors nor its index; convert its weights to safetensors")]
    NoWeights {
        /// The model's name.
        model: String,
    },
    /// The weights lack a tensor that the config calls for.
    #[error("{model} has no tensor {name}; its weights are incomplete, or do not belong to its config.json")]
    MissingWeight {
        /// The model's name.
        model: String,
        /// The tensor's name, without the prefix that a checkpoint may add.
        name: String,
    },
    /// A tensor of the weights does not fit the config.
    #[error(
        "{}: tensor {name} has the shape {found:?}, but config.json calls for {expected:?}; use the config \
         that belongs to these weights", file.display()
    )]
    WeightShape {
        /// The file that holds it.
        file: PathBuf,
        /// Its name there.
        name: String,
        /// The shape that the config calls for.
        expected: Vec<i64>,
        /// Its shape.
        found: Vec<i64>,
    },
    /// Some work was refused before it began, since it would not fit in memory.
    #[error(
        "{work} needs {} of memory, and may take {}; use bf16 or fewer or shorter prompts, or raise --memory",
        readable(*needed), readable(*budget)
    )]
    TooLarge {
        /// What was asked, in words.
        work: String,
        /// The fewest bytes that it could do with.
        needed: u64,
        /// The bytes that it may take.
        budget: u64,
    },
    /// The tokenizer was asked of a model that came without one.
    #[error(
        "{model} has no tokenizer.json, nor vocab.json and merges.txt; save its tokenizer with Transformers, or give prompts as token ids"
    )]
    NoTokenizer {
        /// The model's name.
        model: String,
    },
    /// The tokenizer cannot be set up, or cannot encode or decode something.
    #[error("the tokenizer failed")]
    Tokenizer(#[source] tokenizers::Error),
    /// Messages were given to a model that has no template for them.
    #[error("the model has no chat template; use an instruction-tuned model, or plain text")]
    NoChatTemplate,
    /// The chat template is malformed, or refuses the conversation.
    #[error("the model's chat template failed on these messages")]
    ChatTemplate(#[from] minijinja::Error),
    /// A conversation is empty, or one of its messages lacks a part.
    #[error("{problem}")]
    BadConversation {
        /// Which message, and which part.
        problem: String,
    },
    /// A text is not the name of a site.
    #[error(
        "{given:?} is not a site; use hook_embed, logits, or blocks.N. followed by one of {}",
        Point::ALL.map(Point::name).join(", ")
    )]
    UnknownSite {
        /// As it was given.
        given: String,
    },
    /// A site lies past the model's last block.
    #[error("the model has no {site}: its {blocks} blocks are numbered from 0")]
    NoSuchBlock {
        /// The one asked for.
        site: Site,
        /// How many the model has.
        blocks: usize,
    },
    /// An attention pattern was named where a row for each token is needed.
    #[error("{site} has no row for each token, so it cannot be captured; read it with Model::run")]
    NotCapturable {
        /// The pattern's site.
        site: Site,
    },
    /// A prompt is empty, or longer than the model's context.
    #[error("prompt {prompt} has {tokens} tokens, and this model takes 1 to {context}")]
    PromptLength {
        /// Its index, from 0.
        prompt: usize,
        /// Its length.
        tokens: usize,
        /// The most tokens that the model takes.
        context: usize,
    },
    /// A prompt holds an id past the end of the vocabulary.
    #[error("prompt {prompt} has the token id {id}, and this model has only {vocabulary} tokens")]
    UnknownToken {
        /// Its index, from 0.
        prompt: usize,
        /// The first such id.
        id: u32,
        /// How many tokens the model has.
        vocabulary: usize,
    },
    /// An id that is not part of a prompt is past the end of the vocabulary.
    #[error("there is no token {id}: this model's {vocabulary} are numbered from 0")]
    NoSuchToken {
        /// The first such id.
        id: u32,
        /// How many tokens the model has.
        vocabulary: usize,
    },
    /// A position to read or edit lies outside its prompt.
    #[error("prompt {prompt} has {tokens} tokens, and so no position {position}")]
    NoSuchPosition {
        /// The prompt's index, from 0.
        prompt: usize,
        /// From 0, or back from the end if negative.
        position: i64,
        /// The prompt's length, with any tokens that may yet be generated.
        tokens: usize,
    },
    /// None of a prompt's positions is chosen to be read.
    #[error(
        "prompt {prompt} has no position to keep; a mean needs a token past the first that is not special"
    )]
    NothingToPool {
        /// Its index, from 0.
        prompt: usize,
    },
    /// A setting for sampling is out of its range.
    #[error("{name} is {found}, and must be {expected}")]
    Sampling {
        /// The setting, in words.
        name: &'static str,
        /// As it was given.
        found: f64,
        /// Its range, worded to follow "must be".
        expected: &'static str,
    },
    /// The model's settings for generating ask for something that is not implemented, or are malformed.
    #[error("{}: {problem}; to generate all the same, use --no-model-rules", file.display())]
    GenerationRule {
        /// The file that has them.
        file: PathBuf,
        /// Which setting, and what is wrong with it.
        problem: String,
    },
    /// An edit or a look-up names a prompt past the last.
    #[error("there is no prompt {prompt} among {prompts}")]
    NoSuchPrompt {
        /// The index asked for, from 0.
        prompt: usize,
        /// How many there are.
        prompts: usize,
    },
    /// A run was started without a prompt, or without a site to read.
    #[error("the run has no prompt or reads no site, so there is nothing to compute")]
    NothingToRun,
    /// A trace was asked for a site that its run did not keep.
    #[error("{site} was not read in this run; ask for it with Run::read")]
    NotRead {
        /// The one asked for.
        site: Site,
    },
    /// Gradients were asked of a trace whose run did not keep them.
    #[error("this run kept no gradients; ask for them with Run::with_gradients")]
    NoGradients,
    /// A gradient was asked at a site that the objective was not computed from.
    #[error("the objective does not depend on {site}; compute it from a deeper site of the same trace")]
    NotUpstream {
        /// The one asked for.
        site: Site,
    },
    /// An edit lies past the deepest site that is read, or has an empty list of positions.
    #[error(
        "the edit at {site} would change nothing that is read: it lies past the deepest site, or has no position"
    )]
    IdleEdit {
        /// Where it would act.
        site: Site,
    },
    /// The tensor of an edit or a nudge does not fit the activations.
    #[error(
        "the edit at {site} has the shape {found:?}, which does not fit the {expected:?} that it changes"
    )]
    EditShape {
        /// Where it acts.
        site: Site,
        /// The activations' shape.
        expected: Vec<i64>,
        /// The tensor's shape.
        found: Vec<i64>,
    },
    /// Activations or logits hold NaN or an infinity.
    #[error(
        "{site} is not finite for prompt {prompt}; the weights may be damaged, or overflow in this precision"
    )]
    NotFinite {
        /// Where that was seen, which may be past where it arose.
        site: Site,
        /// The prompt's index, from 0.
        prompt: usize,
    },
    /// A file cannot be fetched, read or written.
    #[error(transparent)]
    Store(#[from] dissensus_store::Error),
    /// A file of tensors is bad, or libtorch failed.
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
