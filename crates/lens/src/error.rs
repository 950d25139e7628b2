use std::path::PathBuf;

/// Why a lens cannot be fitted, opened, saved or used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum Error {
    #[error("{} is not named as a lens is; use a name that ends in .safetensors or .pt", file.display())]
    UnknownFormat { file: PathBuf },
    #[error("{} is not a lens that can be read: {problem}", file.display())]
    Unreadable { file: PathBuf, problem: String },
    #[error("{} has format version {found}, and this release reads version {known}; upgrade dissensus", file.display())]
    Version { file: PathBuf, found: String, known: u32 },
    #[error(
        "{lens}: the matrix of block {layer} is not finite; download or fit it again, in f32 if it overflowed"
    )]
    NotFinite { lens: String, layer: usize },
    #[error("the matrix of block {layer} holds {value:e}, which {precision} cannot; save it in f32")]
    TooLargeToStore { layer: usize, value: f64, precision: crate::Precision },
    #[error("{given:?} is not a precision for a lens; use f32, bf16 or f16")]
    UnknownPrecision { given: String },
    #[error("{} would hold f32; only a .pt file can be saved in {precision}", file.display())]
    OnlyF32 { file: PathBuf, precision: crate::Precision },
    #[error("{lens} does not fit {model}: {problem}")]
    Misfit { lens: String, model: String, problem: String },
    #[error("{lens} has no matrix for block {layer}")]
    NoSuchLayer { lens: String, layer: usize },
    #[error("the lens setting {name} {problem}")]
    Setting { name: &'static str, problem: String },
    #[error(
        "no prompt has the {needed} tokens that a fit needs: it leaves out the first {skip} and the last"
    )]
    NoUsablePrompt { needed: usize, skip: usize },
    #[error("{first} and {second} cannot be merged: {problem}")]
    Unmergeable { first: String, second: String, problem: String },
    #[error("there is no lens to merge")]
    NothingToMerge,
    #[error(
        "the two words point the same way at block {layer} (cosine {cosine:.4}), so they cannot be swapped"
    )]
    ParallelWords { layer: usize, cosine: f64 },
    #[error("the intervention {problem}")]
    Intervention { problem: &'static str },
    #[error("the lens's logits at block {layer} are not finite; the lens may belong to another model")]
    BadLogits { layer: usize },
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
