use std::path::PathBuf;

/// Why a pair cannot be loaded, used or trained.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum Error {
    #[error("{place} has no nla_meta.yaml, so it is not part of a natural language autoencoder")]
    NoSidecar { place: String },
    #[error("{place} has no reconstructor in ar/, and its name does not end in -av; name the reconstructor")]
    NoReconstructor { place: String },
    #[error("{} cannot be parsed", file.display())]
    Yaml { file: PathBuf, source: serde_yaml_ng::Error },
    #[error("{}: {key} must be {expected}", file.display())]
    Key { file: PathBuf, key: &'static str, expected: &'static str },
    #[error(
        "the verbalizer's marker {marker:?} {problem}; its sidecar and its tokenizer or template do not belong together"
    )]
    Marker { marker: String, problem: String },
    #[error(
        "the reconstructor's prompt ends in the tokens {found:?}, and its sidecar calls for {expected:?}"
    )]
    Suffix { found: Vec<u32>, expected: Vec<u32> },
    #[error("{what} has the wrong width: {found}, where the pair's is {expected}")]
    Width { what: String, found: String, expected: usize },
    #[error("{what} is of the wrong layer: {found}, where the pair reads the output of block {expected}")]
    Layer { what: String, found: String, expected: usize },
    #[error("the pair's sidecars do not say which block it reads; give the layer")]
    UnknownLayer,
    #[error("the pair was trained for {expected}, and not for {found}")]
    OtherTarget { expected: String, found: String },
    #[error("{what} {row} is {problem}, so it has no direction")]
    BadVector { what: &'static str, row: usize, problem: &'static str },
    #[error("the description is empty")]
    EmptyDescription,
    #[error("no rare character is a token of its own in this model, so none can mark the activation's place")]
    NoMarker,
    #[error("training needs {needed} lessons or more, and there are {found}")]
    TooFewLessons { found: usize, needed: usize },
    #[error("the training setting {name} must be above 0")]
    Setting { name: &'static str },
    #[error("{what} diverged at step {step}; lower the learning rate")]
    Diverged { what: String, step: usize },
    #[error("{} is not empty, and nothing was overwritten; choose another folder", folder.display())]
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
