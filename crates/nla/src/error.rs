use std::path::PathBuf;

/// Why a pair cannot be loaded, used or trained.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A verbalizer or reconstructor lacks its `nla_meta.yaml`.
    #[error("{place} has no nla_meta.yaml, so it is not part of a natural language autoencoder")]
    NoSidecar {
        /// Its folder or repository.
        place: String,
    },
    /// No reconstructor was named, and none can be found from the verbalizer's place.
    #[error("{place} has no reconstructor in ar/, and its name does not end in -av; name the reconstructor")]
    NoReconstructor {
        /// The verbalizer's folder or repository.
        place: String,
    },
    /// A sidecar cannot be read or written as YAML.
    #[error("{} cannot be parsed", file.display())]
    Yaml {
        /// Its path.
        file: PathBuf,
        /// Where and why that failed.
        source: serde_yaml_ng::Error,
    },
    /// A sidecar lacks a key, or has a value that cannot be used.
    #[error("{}: {key} must be {expected}", file.display())]
    Key {
        /// Its path.
        file: PathBuf,
        /// With dots between its levels.
        key: &'static str,
        /// What is allowed, worded to follow "must be".
        expected: &'static str,
    },
    /// The token that an activation goes into is not what or where the sidecar says.
    #[error(
        "the verbalizer's marker {marker:?} {problem}; its sidecar and its tokenizer or template do not belong together"
    )]
    Marker {
        /// Its text.
        marker: String,
        /// How it differs.
        problem: String,
    },
    /// The reconstructor's prompt does not end as its sidecar says.
    #[error(
        "the reconstructor's prompt ends in the tokens {found:?}, and its sidecar calls for {expected:?}"
    )]
    Suffix {
        /// The prompt's last token ids.
        found: Vec<u32>,
        /// The ids that the sidecar lists.
        expected: Vec<u32>,
    },
    /// A model, the reconstructor's head or an input does not have the pair's width.
    #[error("{what} has the wrong width: {found}, where the pair's is {expected}")]
    Width {
        /// Which of them.
        what: String,
        /// Its width or shape, as text.
        found: String,
        /// The pair's width.
        expected: usize,
    },
    /// The reconstructor, the layer given or some activations are of another block than the pair's.
    #[error("{what} is of the wrong layer: {found}, where the pair reads the output of block {expected}")]
    Layer {
        /// Which of them.
        what: String,
        /// Its block or site, as text.
        found: String,
        /// The block whose output the pair reads, from 0.
        expected: usize,
    },
    /// The pair's block is needed, and neither its sidecars nor the options give it.
    #[error("the pair's sidecars do not say which block it reads; give the layer")]
    UnknownLayer,
    /// A model differs from the pair's target in family, depth or weights.
    #[error("the pair was trained for {expected}, and not for {found}")]
    OtherTarget {
        /// The target, in words.
        expected: String,
        /// The name of the model given.
        found: String,
    },
    /// A vector cannot be scaled to length 1.
    #[error("{what} {row} is {problem}, so it has no direction")]
    BadVector {
        /// Which kind, such as "activation" or "reconstruction".
        what: &'static str,
        /// Its index, from 0.
        row: usize,
        /// Either "zero" or "not finite".
        problem: &'static str,
    },
    /// The reconstructor was given a blank text.
    #[error("the description is empty")]
    EmptyDescription,
    /// Training found no character to stand for the activation in the verbalizer's prompt.
    #[error("no rare character is a token of its own in this model, so none can mark the activation's place")]
    NoMarker,
    /// There is too little to train on.
    #[error("training needs {needed} lessons or more, and there are {found}")]
    TooFewLessons {
        /// The lessons given.
        found: usize,
        /// The fewest that could do.
        needed: usize,
    },
    /// A setting of training is not positive.
    #[error("the training setting {name} must be above 0")]
    Setting {
        /// Its key.
        name: &'static str,
    },
    /// A gradient in training became NaN or infinite.
    #[error("{what} diverged at step {step}; lower the learning rate")]
    Diverged {
        /// The stage of training, in words.
        what: String,
        /// The step within that stage, from 0.
        step: usize,
    },
    /// Training would write where something already lies.
    #[error("{} is not empty, and nothing was overwritten; choose another folder", folder.display())]
    Occupied {
        /// Where the pair was to be saved.
        folder: PathBuf,
    },
    /// The model cannot be loaded or run.
    #[error(transparent)]
    Model(#[from] dissensus_model::Error),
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
