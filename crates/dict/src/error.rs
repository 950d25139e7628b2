use std::path::PathBuf;

use dissensus_store::readable;

use dissensus_model::Site;

/// Why a dictionary cannot be loaded, used or trained.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A folder holds no known layout.
    #[error(
        "no dictionary at {place}: there is no params.safetensors, params.npz or cfg.json{}",
        match layer {
            Some(layer) => format!(", and no file or folder for layer {layer}"),
            None => ". If it holds several layers, name one".into(),
        }
    )]
    NotFound {
        /// The folder.
        place: String,
        /// The layer asked for.
        layer: Option<usize>,
    },
    /// A path leads nowhere.
    #[error("{path} is neither a folder, a file in one, nor hf://owner/repo/path")]
    NoSuchPath {
        /// As it was given.
        path: String,
    },
    /// Several folders of a set fit one layer.
    #[error("{place} has several dictionaries for layer {layer} ({found}); name one of them")]
    Ambiguous {
        /// The set.
        place: String,
        /// The layer asked for.
        layer: usize,
        /// The folders' names.
        found: String,
    },
    /// A dictionary uses something that is not implemented.
    #[error("{name}: {what} is not supported")]
    Unsupported {
        /// The dictionary's name.
        name: String,
        /// What it uses.
        what: String,
    },
    /// A file cannot be parsed, or holds NaN.
    #[error("{} is damaged ({problem}); download it again", file.display())]
    Damaged {
        /// Its path.
        file: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// A dictionary that was saved here no longer has its checksum.
    #[error(
        "{name} has changed since it was saved, and may be damaged. Restore it or train it again; if the change \
         is meant, delete \"checksum\" from its cfg.json"
    )]
    Changed {
        /// The dictionary's name.
        name: String,
    },
    /// A file lacks a tensor that its layout or config calls for.
    #[error("{name} has no tensor {tensor}; it holds {found}")]
    MissingTensor {
        /// The dictionary's name.
        name: String,
        /// The one that is missing.
        tensor: String,
        /// The names of those that are there.
        found: String,
    },
    /// A dictionary's parts do not fit one another.
    #[error("{name}: {tensor} has the shape {found:?}, where the rest calls for {expected:?}")]
    Shape {
        /// The dictionary's name.
        name: String,
        /// The first part that does not fit.
        tensor: String,
        /// Its shape.
        found: Vec<i64>,
        /// The shape that would fit.
        expected: Vec<i64>,
    },
    /// [`OpenOptions::scale`](crate::OpenOptions::scale) is needed, and is absent or not positive.
    #[error(
        "{name} expects its input scaled by a factor that its files do not hold. Give the scale: it is \
         norm_scaling_factor in SAELens's pretrained_saes.yaml"
    )]
    NeedsScale {
        /// The dictionary's name.
        name: String,
    },
    /// A path names the dictionary of another layer.
    #[error("{name} is for layer {found}, not layer {wanted}; put {{layer}} in its path to name several")]
    WrongLayer {
        /// The dictionary's name.
        name: String,
        /// Its layer.
        found: usize,
        /// The layer asked for.
        wanted: usize,
    },
    /// A dictionary's sites are unknown, or in an impossible order. It can still encode and decode.
    #[error("{name} cannot be used on a model: {why}")]
    UnknownSites {
        /// The dictionary's name.
        name: String,
        /// What is wrong with its sites.
        why: String,
    },
    /// A dictionary names another model. [`OpenOptions::any_model`](crate::OpenOptions::any_model) lifts this.
    #[error(
        "{name} was made for {made_for}, not for {model}; use that model, or allow any model if you mean it"
    )]
    WrongModel {
        /// The dictionary's name.
        name: String,
        /// The model that it names.
        made_for: String,
        /// The model given.
        model: String,
    },
    /// A dictionary's input or output does not fit the model.
    #[error("{name} has width {expected} at {site}, where {model} has {found}; it belongs to another model")]
    WrongWidth {
        /// The dictionary's name.
        name: String,
        /// Where they differ.
        site: Site,
        /// The dictionary's width.
        expected: usize,
        /// The model's width.
        found: usize,
        /// The model given.
        model: String,
    },
    /// Rows do not have the dictionary's width.
    #[error("the input has the shape {found:?}, and the dictionary takes [rows, {width}]")]
    InputShape {
        /// Their shape.
        found: Vec<i64>,
        /// The dictionary's width.
        width: usize,
    },
    /// The parts of some [`Features`](crate::Features) do not fit one another.
    #[error(
        "the features have {indices} indices and {values} values; there must be as many of each, and indptr \
         must rise from 0 to that number"
    )]
    NotCsr {
        /// The number of indices.
        indices: usize,
        /// The number of values.
        values: usize,
    },
    /// A dictionary's features do not fit its input or its card.
    #[error(
        "the dictionary must give one row of features for each of {rows} inputs, numbered below {features}"
    )]
    StrayFeatures {
        /// The inputs.
        rows: usize,
        /// The features that its card declares.
        features: usize,
    },
    /// A result holds NaN or an infinity.
    #[error("{what} are not finite; the input or the dictionary's weights are damaged")]
    NotFinite {
        /// Which result.
        what: &'static str,
    },
    /// Encoding was stopped before its active features filled the memory.
    #[error(
        "over {limit} features are active in one block of tokens; this is likely the wrong site or model"
    )]
    TooDense {
        /// The most that one block of tokens may have.
        limit: i64,
    },
    /// A tensor of directions is empty, or not a matrix.
    #[error("{name} has the shape {found:?}, and a dictionary's directions are [features, width]")]
    NotAtoms {
        /// What the directions are called.
        name: String,
        /// The tensor's shape.
        found: Vec<i64>,
    },
    /// Consistency was asked of fewer than two dictionaries.
    #[error("consistency needs two dictionaries or more")]
    NothingToCompare,
    /// Cosines between two dictionaries would mean nothing.
    #[error(
        "{} and {} write to different spaces, so their features cannot be compared: they have different {what}, {} and {}",
        names[0], names[1], found[0], found[1]
    )]
    DifferentSpaces {
        /// The dictionaries' names.
        names: [String; 2],
        /// What differs, such as their widths or sites.
        what: &'static str,
        /// Its value in each.
        found: [String; 2],
    },
    /// A setting of a [`Recipe`](crate::Recipe) cannot be used.
    #[error("the training setting {name} {problem}")]
    Setting {
        /// Its key.
        name: &'static str,
        /// The rule that it breaks.
        problem: &'static str,
    },
    /// Less than a batch is left once some documents are held out.
    #[error(
        "the text has {tokens} usable tokens in {documents} documents. With whole documents held out, {left} are left, and \
         training needs a batch of {needed}; give more text, or cut it into more documents"
    )]
    TooLittleText {
        /// The usable tokens.
        tokens: usize,
        /// The documents that have any.
        documents: usize,
        /// The tokens that are not held out.
        left: usize,
        /// The tokens in a batch.
        needed: usize,
    },
    /// The rows to train on do not pair up, or do not fill a batch.
    #[error(
        "there are {inputs} inputs and {targets} targets; training needs as many of each, and at least one batch of {needed}"
    )]
    TooFewRows {
        /// The rows of inputs.
        inputs: i64,
        /// The rows of targets.
        targets: i64,
        /// The rows in a batch.
        needed: usize,
    },
    /// Training would take more memory than is free.
    #[error("training needs {} of memory, and {} is free; ask for fewer features", readable(*needed), readable(*free))]
    TooLarge {
        /// The bytes for the weights and the optimiser.
        needed: u64,
        /// The bytes available on the device.
        free: u64,
    },
    /// Training would write over a dictionary that is not its own.
    #[error("{} holds another dictionary or a changed one, and nothing was overwritten; choose another folder", folder.display())]
    Occupied {
        /// Where that dictionary lies.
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
