//! Where, and in what precision, to compute.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use serde::Serialize;
use tch::{Cuda, Device, Kind};

use crate::cuda::{self, prepare_libtorch};
use crate::{Dtype, Error, has_native_bf16};

/// A device as a user names it: `auto`, `cpu`, `cuda` or `cuda:N`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum DeviceChoice {
    /// The first GPU if there is one, and else the CPU. A GPU that cannot be used is an error.
    #[default]
    Auto,
    /// The CPU.
    Cpu,
    /// This GPU, or an error.
    Cuda(usize),
}

/// A device that exists, and a precision.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Placement {
    /// Where tensors lie.
    pub device: Device,
    /// What they hold.
    pub dtype: Dtype,
}

/// What the linked libtorch offers.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Libtorch {
    /// The folder that it was loaded from.
    pub folder: Option<PathBuf>,
    /// Whether its CUDA library is loaded.
    pub cuda_linked: bool,
    /// The GPUs that it can use.
    pub gpus: usize,
    /// The threads that it uses on the CPU.
    pub threads: usize,
    /// Whether attention may go to cuDNN, which dissensus prevents.
    pub cudnn_attention: bool,
}

impl Libtorch {
    /// Asks libtorch.
    pub fn probe() -> Self {
        prepare_libtorch();
        Self {
            folder: cuda::library_with(c"torch_parallel_for").and_then(|file| Some(file.parent()?.into())),
            cudnn_attention: cuda::attention_may_use_cudnn(),
            cuda_linked: tch::utils::has_cudart(),
            gpus: Cuda::device_count() as usize,
            threads: tch::get_num_threads() as usize,
        }
    }
}

impl Placement {
    /// The CPU, in f32.
    pub const CPU: Self = Self { device: Device::Cpu, dtype: Dtype::F32 };

    /// Finds the device. A GPU that is asked for and absent, or present and unusable, is an error, and never a
    /// quiet move to the CPU.
    pub fn new(choice: DeviceChoice, dtype: Dtype) -> Result<Self, Error> {
        prepare_libtorch();
        let device = match choice {
            DeviceChoice::Cpu => Device::Cpu,
            DeviceChoice::Cuda(index) => cuda::usable(index)?,
            DeviceChoice::Auto => match cuda::usable(0) {
                Err(Error::NoGpu | Error::CudaNotLinked) => Device::Cpu,
                found => found?,
            },
        };
        Ok(Self { device, dtype })
    }

    /// Settles [`Dtype::Auto`], for weights that are stored in bf16 or not.
    #[must_use]
    pub fn for_weights(self, stored_in_bf16: bool) -> Self {
        match self.dtype {
            Dtype::Auto if stored_in_bf16 && has_native_bf16(self.device) => {
                Self { dtype: Dtype::Bf16, ..self }
            }
            Dtype::Auto => Self { dtype: Dtype::F32, ..self },
            _ => self,
        }
    }

    /// The precision, as tch calls it.
    pub fn kind(self) -> Kind {
        match self.dtype {
            Dtype::Auto | Dtype::F32 => Kind::Float,
            Dtype::Bf16 => Kind::BFloat16,
        }
    }

    /// The bytes that this many values take in its precision.
    pub fn bytes(self, values: usize) -> u64 {
        (values as u64).saturating_mul(self.kind().elt_size_in_bytes() as u64)
    }

    /// The device, as a user would name it.
    pub fn device_name(self) -> String {
        match self.device {
            Device::Cuda(index) => format!("cuda:{index}"),
            other => format!("{other:?}").to_lowercase(),
        }
    }

    /// Waits until the device has finished its work, for timing.
    pub fn synchronize(self) {
        if let Device::Cuda(index) = self.device {
            Cuda::synchronize(index as i64);
        }
    }
}

impl FromStr for DeviceChoice {
    type Err = Error;

    fn from_str(given: &str) -> Result<Self, Error> {
        match given.to_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            "cuda" => Ok(Self::Cuda(0)),
            other => (other.strip_prefix("cuda:").and_then(|index| index.parse().ok()).map(Self::Cuda))
                .ok_or_else(|| Error::UnknownDevice { given: given.to_owned() }),
        }
    }
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {}", self.device_name(), self.dtype)
    }
}
