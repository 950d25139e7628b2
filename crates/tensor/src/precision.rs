//! The precision of weights and their products, and which devices are fast in bf16.

use std::str::FromStr;
use std::{env, fmt};

use tch::Device;

use crate::Error;
use crate::cuda::Driver;

/// The precision of weights and their products. States, norms, logits and the first block are f32 in any case.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Dtype {
    /// bf16 for weights that are stored so, on a device that multiplies it natively, and otherwise f32.
    /// A model settles this when it opens.
    #[default]
    Auto,
    /// The reference, and the faster on a processor without bf16. There, weights that are stored in bf16 stay so, and
    /// are widened as they are used.
    F32,
    /// Half the memory, and the faster on a device that has it.
    Bf16,
}

/// Whether a device multiplies bf16 in hardware. `DISSENSUS_NATIVE_BF16`, as 0 or 1, overrides the answer.
pub fn has_native_bf16(device: Device) -> bool {
    match (env::var("DISSENSUS_NATIVE_BF16").as_deref(), device) {
        (Ok("0"), _) => false,
        (Ok("1"), _) => true,
        (_, Device::Cuda(index)) => Driver::has_ampere(index),
        _ => {
            processor_has_bf16()
                && env::var("ONEDNN_MAX_CPU_ISA").ok().is_none_or(|limit| allows_bf16(&limit))
        }
    }
}

#[cfg(target_arch = "x86_64")]
fn processor_has_bf16() -> bool {
    // Every processor with AMX has this too.
    std::arch::is_x86_feature_detected!("avx512bf16")
}

#[cfg(not(target_arch = "x86_64"))]
fn processor_has_bf16() -> bool {
    false
}

/// Whether the processor has Intel's matrix unit for bf16.
pub(crate) fn has_amx() -> bool {
    #[cfg(target_arch = "x86_64")]
    static FOUND: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
        processor_has_bf16() && std::arch::x86_64::__cpuid_count(7, 0).edx & (1 << 22) != 0
    });
    #[cfg(not(target_arch = "x86_64"))]
    static FOUND: &bool = &false;
    *FOUND
}

/// libtorch's bf16 products are oneDNN's, which can be held to older instructions.
fn allows_bf16(limit: &str) -> bool {
    let limit = limit.to_uppercase();
    !(limit.starts_with("AVX2")
        || ["SSE41", "AVX", "AVX512_CORE", "AVX512_CORE_VNNI"].contains(&limit.as_str()))
}

impl FromStr for Dtype {
    type Err = Error;

    fn from_str(given: &str) -> Result<Self, Error> {
        match given.to_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "f32" | "fp32" | "float32" => Ok(Self::F32),
            "bf16" | "bfloat16" => Ok(Self::Bf16),
            _ => Err(Error::UnknownDtype { given: given.to_owned() }),
        }
    }
}

impl fmt::Display for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Auto => "auto",
            Self::F32 => "f32",
            Self::Bf16 => "bf16",
        })
    }
}
