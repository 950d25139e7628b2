use std::path::PathBuf;

/// Why a device, a file or a computation failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A name stands for no device.
    #[error("{given:?} is not a device; use auto, cpu, cuda or cuda:N")]
    UnknownDevice {
        /// As it was given.
        given: String,
    },
    /// A name stands for neither f32 nor bf16.
    #[error(
        "{given:?} is not a supported precision; use f32 or bf16, or auto (f16 overflows in some models)"
    )]
    UnknownDtype {
        /// As it was given.
        given: String,
    },
    /// A GPU was asked for, and the program is not linked to libtorch's CUDA library.
    #[error(
        "CUDA was asked for, but this program is linked to a libtorch without it. Build it against the CUDA wheel \
         of PyTorch, with `dissensus_build::link()` in its build.rs, or use --device cpu"
    )]
    CudaNotLinked,
    /// A GPU was asked for, and CUDA is linked but sees none.
    #[error(
        "CUDA was asked for and is linked, but it finds no GPU. Check that `nvidia-smi` shows one, and \
         CUDA_VISIBLE_DEVICES; or use --device cpu"
    )]
    NoGpu,
    /// The machine has a GPU that this program cannot compute on.
    #[error("{0}; or use --device cpu")]
    UnusableGpu(Box<crate::Obstacle>),
    /// The GPU asked for is past the last one.
    #[error("cuda:{index} was asked for, but there are {count} GPUs, numbered from 0")]
    NoSuchGpu {
        /// Its number, from 0.
        index: usize,
        /// How many CUDA sees.
        count: usize,
    },
    /// A file cannot be parsed as safetensors, or shrank while it was open.
    #[error("{} is cut off, damaged or not a safetensors file ({problem}); download or write it again", file.display())]
    Damaged {
        /// Its path.
        file: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// A file holds no tensor of some name.
    #[error("{} has no tensor {name}", file.display())]
    MissingTensor {
        /// Its path.
        file: PathBuf,
        /// The one asked for.
        name: String,
    },
    /// A tensor was read as floats, and is stored as a type that cannot be.
    #[error("{}: tensor {name} holds {dtype}, and only F64, F32, F16 and BF16 can be read", file.display())]
    NotFloat {
        /// The file that holds it.
        file: PathBuf,
        /// Its name there.
        name: String,
        /// Its type, as safetensors names it.
        dtype: String,
    },
    /// A tensor was read as integers, and is not stored as 32-bit or 64-bit ones.
    #[error("{}: tensor {name} holds {dtype}, and must hold 32-bit or 64-bit integers", file.display())]
    NotInteger {
        /// The file that holds it.
        file: PathBuf,
        /// Its name there.
        name: String,
        /// Its type, as safetensors names it.
        dtype: String,
    },
    /// Rows were asked of a tensor that is not a matrix, or that has too few.
    #[error("{}: tensor {name} has the shape {shape:?}, and is no matrix with the rows asked for", file.display())]
    NoSuchRows {
        /// The file that holds it.
        file: PathBuf,
        /// Its name there.
        name: String,
        /// The shape of the whole tensor.
        shape: Vec<i64>,
    },
    /// A tensor was declared twice or never, given values that do not fit, or left incomplete.
    #[error("{}: tensor {name} was not written as declared", file.display())]
    Misfit {
        /// The file that was being written.
        file: PathBuf,
        /// The tensor's name.
        name: String,
    },
    /// A file cannot be read or written.
    #[error(transparent)]
    Store(#[from] dissensus_store::Error),
    /// An operation of libtorch failed. The message keeps its first line, without the C++ backtrace.
    #[error("libtorch failed: {}", .0.to_string().lines().next().unwrap_or_default())]
    Torch(tch::TchError),
}

impl From<tch::TchError> for Error {
    fn from(error: tch::TchError) -> Self {
        Self::Torch(error)
    }
}
