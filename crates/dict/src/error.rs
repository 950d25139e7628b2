use std::path::PathBuf;

use dissensus_model::Site;

/// Why a dictionary cannot be loaded, used or trained.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum Error {
    #[error(
        "no dictionary at {place}: there is no params.safetensors, params.npz or cfg.json{}",
        match layer {
            Some(layer) => format!(", and no file or folder for layer {layer}"),
            None => ". If it holds several layers, name one".into(),
        }
    )]
    NotFound { place: String, layer: Option<usize> },
    #[error("{path} is neither a folder, a file in one, nor hf://owner/repo/path")]
    NoSuchPath { path: String },
    #[error("{place} has several dictionaries for layer {layer} ({found}); name one of them")]
    Ambiguous { place: String, layer: usize, found: String },
    #[error("{name}: {what} is not supported")]
    Unsupported { name: String, what: String },
    #[error("{} is damaged ({problem}); download it again", file.display())]
    Damaged { file: PathBuf, problem: String },
    #[error("{name} has no tensor {tensor}; it holds {found}")]
    MissingTensor { name: String, tensor: String, found: String },
    #[error("{name}: {tensor} has the shape {found:?}, where the rest calls for {expected:?}")]
    Shape { name: String, tensor: String, found: Vec<i64>, expected: Vec<i64> },
    #[error(
        "{name} expects its input scaled by a factor that its files do not hold. Give the scale: it is \
         norm_scaling_factor in SAELens's pretrained_saes.yaml"
    )]
    NeedsScale { name: String },
    #[error("{name} is for layer {found}, not layer {wanted}; put {{layer}} in its path to name several")]
    WrongLayer { name: String, found: usize, wanted: usize },
    #[error("{name} cannot be used on a model: {why}")]
    UnknownSites { name: String, why: String },
    #[error(
        "{name} was made for {made_for}, not for {model}; use that model, or allow any model if you mean it"
    )]
    WrongModel { name: String, made_for: String, model: String },
    #[error("{name} has width {expected} at {site}, where {model} has {found}; it belongs to another model")]
    WrongWidth { name: String, site: Site, expected: usize, found: usize, model: String },
    #[error("the input has the shape {found:?}, and the dictionary takes [rows, {width}]")]
    InputShape { found: Vec<i64>, width: usize },
    #[error(
        "the features have {indices} indices and {values} values; there must be as many of each, and indptr \
         must rise from 0 to that number"
    )]
    NotCsr { indices: usize, values: usize },
    #[error("{what} are not finite; the input or the dictionary's weights are damaged")]
    NotFinite { what: &'static str },
    #[error(
        "over {limit} features are active in one block of tokens; this is likely the wrong site or model"
    )]
    TooDense { limit: i64 },
    #[error("{name} has the shape {found:?}, and a dictionary's directions are [features, width]")]
    NotAtoms { name: String, found: Vec<i64> },
    #[error("consistency needs two dictionaries or more")]
    NothingToCompare,
    #[error(
        "{} and {} write to different spaces, so their features cannot be compared: they have different {what}, {} and {}",
        names[0], names[1], found[0], found[1]
    )]
    DifferentSpaces { names: [String; 2], what: &'static str, found: [String; 2] },
    #[error("the training setting {name} {problem}")]
    Setting { name: &'static str, problem: &'static str },
    #[error(
        "the text has {tokens} usable tokens in {documents} documents; training needs {needed} tokens in two documents or more"
    )]
    TooLittleText { tokens: usize, documents: usize, needed: usize },
    #[error(
        "there are {inputs} inputs and {targets} targets; training needs as many of each, and at least one batch of {needed}"
    )]
    TooFewRows { inputs: i64, targets: i64, needed: usize },
    #[error("{} holds another dictionary or a changed one, and nothing was overwritten; choose another folder", folder.display())]
    Occupied { folder: PathBuf },
    #[error(transparent)]
    Model(#[from] dissensus_model::Error),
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
