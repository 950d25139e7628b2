use std::path::PathBuf;

/// Why a device, a file or a computation failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum Error {
    #[error("{given:?} is not a device; use auto, cpu, cuda or cuda:N")]
    UnknownDevice { given: String },
    #[error("{given:?} is not a supported precision; use f32 or bf16 (f16 overflows in some models)")]
    UnknownDtype { given: String },
    #[error(
        "CUDA was asked for, but this program is linked to a libtorch without it. Build it against the CUDA wheel \
         of PyTorch, with `dissensus_build::link()` in its build.rs, or use --device cpu"
    )]
    CudaNotLinked,
    #[error(
        "CUDA was asked for and is linked, but it finds no GPU. Check that `nvidia-smi` shows one, that its driver \
         is new enough for this libtorch, and CUDA_VISIBLE_DEVICES; or use --device cpu"
    )]
    NoGpu,
    #[error("cuda:{index} was asked for, but there are {count} GPUs, numbered from 0")]
    NoSuchGpu { index: usize, count: usize },
    #[error("{} is cut off, damaged or not a safetensors file ({problem}); download or write it again", file.display())]
    Damaged { file: PathBuf, problem: String },
    #[error("{} has no tensor {name}", file.display())]
    MissingTensor { file: PathBuf, name: String },
    #[error("{}: tensor {name} holds {dtype}, and only F64, F32, F16 and BF16 can be read", file.display())]
    NotFloat { file: PathBuf, name: String, dtype: String },
    #[error("{}: tensor {name} holds {dtype}, and must hold 32-bit or 64-bit integers", file.display())]
    NotInteger { file: PathBuf, name: String, dtype: String },
    #[error("{}: tensor {name} has the shape {shape:?}, and is no matrix with the rows asked for", file.display())]
    NoSuchRows { file: PathBuf, name: String, shape: Vec<i64> },
    #[error("{}: tensor {name} was not written as declared", file.display())]
    Misfit { file: PathBuf, name: String },
    #[error(transparent)]
    Store(#[from] dissensus_store::Error),
    /// Its message is the first line; libtorch puts a C++ backtrace under that.
    #[error("libtorch failed: {}", .0.to_string().lines().next().unwrap_or_default())]
    Torch(tch::TchError),
}

impl From<tch::TchError> for Error {
    fn from(error: tch::TchError) -> Self {
        Self::Torch(error)
    }
}
