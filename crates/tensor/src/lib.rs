//! The edge between dissensus and libtorch: choosing a device, reading and writing the files of safetensors and
//! `torch.save`, the matrix product, the fused steps of a block, and ranks.
//!
//! ```
//! use dissensus_tensor::{DeviceChoice, Dtype, Placement, linear, tch::Tensor, to_vec};
//!
//! let placement = Placement::new("cpu".parse::<DeviceChoice>()?, Dtype::F32)?;
//! let x = Tensor::from_slice(&[1.0_f32, 2.0]).view([1, 2]).to(placement.device);
//! assert_eq!(to_vec(&linear(&x, &x, None)?)?, [5.0]);
//! # Ok::<(), dissensus_tensor::Error>(())
//! ```

mod attention;
mod cuda;
mod device;
mod error;
mod file;
mod fused;
mod kernels;
mod mapped;
mod matrix;
mod memory;
mod precision;
mod product;
mod ranks;
mod torch;
mod transfer;
mod writer;

pub use attention::{PackedAttention, Scoring, Span};
pub use cuda::{Nvrtc, Obstacle, prepare_libtorch};
pub use device::{DeviceChoice, Libtorch, Placement};
pub use error::Error;
pub use file::TensorFile;
pub use fused::{Gate, gated, rms_norm, rotate};
pub use matrix::{Matrix, weighted_sums};
pub use memory::{available_memory, reuse_freed_memory};
pub use precision::{Dtype, has_native_bf16};
pub use product::linear;
pub use ranks::count_above;
pub use tch;
pub use torch::{Saved, save_torch};
pub use transfer::{fetch, indices, send, to_vec};
pub use writer::{Element, Layout, TensorWriter};
