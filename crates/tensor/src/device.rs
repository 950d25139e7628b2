//! Where, and in what precision, to compute.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;
use tch::{Cuda, Device, Kind};

use crate::Error;

/// A device as a user names it: `auto`, `cpu`, `cuda` or `cuda:N`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum DeviceChoice {
    /// The first GPU if there is one, and else the CPU.
    #[default]
    Auto,
    /// The CPU.
    Cpu,
    /// This GPU, or an error.
    Cuda(usize),
}

/// The precision of weights and activations.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Dtype {
    /// The default on every device: bf16 rounds away the small gaps of early layers.
    #[default]
    F32,
    /// Half the memory, and fast on a GPU.
    Bf16,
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
    /// Whether its CUDA library is loaded.
    pub cuda_linked: bool,
    /// The GPUs that it can use.
    pub gpus: usize,
    /// The threads that it uses on the CPU.
    pub threads: usize,
}

impl Libtorch {
    /// Asks libtorch.
    pub fn probe() -> Self {
        Self {
            cuda_linked: tch::utils::has_cudart(),
            gpus: Cuda::device_count() as usize,
            threads: tch::get_num_threads() as usize,
        }
    }
}

impl Placement {
    /// The CPU, in f32.
    pub const CPU: Self = Self { device: Device::Cpu, dtype: Dtype::F32 };

    /// Finds the device. Asking for a GPU that is not there is an error, never a quiet move to the CPU.
    pub fn new(choice: DeviceChoice, dtype: Dtype) -> Result<Self, Error> {
        let device = match choice {
            DeviceChoice::Auto => Device::cuda_if_available(),
            DeviceChoice::Cpu => Device::Cpu,
            DeviceChoice::Cuda(index) => match Libtorch::probe() {
                Libtorch { gpus, .. } if index < gpus => Device::Cuda(index),
                Libtorch { cuda_linked: false, .. } => return Err(Error::CudaNotLinked),
                Libtorch { gpus: 0, .. } => return Err(Error::NoGpu),
                Libtorch { gpus, .. } => return Err(Error::NoSuchGpu { index, count: gpus }),
            },
        };
        Ok(Self { device, dtype })
    }

    /// The precision, as tch calls it.
    pub fn kind(self) -> Kind {
        match self.dtype {
            Dtype::F32 => Kind::Float,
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

impl FromStr for Dtype {
    type Err = Error;

    fn from_str(given: &str) -> Result<Self, Error> {
        match given.to_lowercase().as_str() {
            "f32" | "fp32" | "float32" => Ok(Self::F32),
            "bf16" | "bfloat16" => Ok(Self::Bf16),
            _ => Err(Error::UnknownDtype { given: given.to_owned() }),
        }
    }
}

impl fmt::Display for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::F32 => "f32",
            Self::Bf16 => "bf16",
        })
    }
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {}", self.device_name(), self.dtype)
    }
}
