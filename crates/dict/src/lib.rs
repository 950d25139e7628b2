//! Sparse autoencoders (SAEs) and transcoders, which this crate calls dictionaries: the published formats, sparse
//! encoding in blocks, checks on a model, splicing with feature edits and gradients, and training.
//!
//! ```
//! use dissensus_dict::{Dictionary, Parameters, SparseCoder, Sparsity};
//! use tch::{Tensor, kind::FLOAT_CPU};
//!
//! // A transcoder's output bias is never taken off its input.
//! let dictionary = Dictionary::new(Parameters {
//!     encoder: Tensor::eye(2, FLOAT_CPU),
//!     encoder_bias: Tensor::zeros(2, FLOAT_CPU),
//!     decoder: Tensor::eye(2, FLOAT_CPU),
//!     decoder_bias: Tensor::from_slice(&[5.0_f32, 5.0]),
//!     sparsity: Sparsity::TopK(1),
//! })?;
//! let x = Tensor::from_slice2(&[[1.0_f32, 2.0]]);
//! let features = dictionary.encode(&x)?;
//! assert_eq!(features.to_rows()?.row(0), [(1, 2.0)]);
//! assert_eq!(dissensus_tensor::to_vec(&dictionary.decode(&features, &x)?)?, [5.0, 7.0]);
//! # Ok::<(), dissensus_dict::Error>(())
//! ```

mod card;
mod coder;
mod compare;
mod dictionary;
mod encoder;
mod error;
mod features;
mod formats;
mod normalization;
mod parts;
mod read;
mod splice;
mod train;

pub use card::{Card, Sites};
pub use coder::{Framing, SparseCoder};
pub use compare::{Atoms, Consistency, Similarity};
pub use dictionary::{Dictionary, Parameters, Sparsity};
pub use dissensus_model::Example;
pub use error::Error;
pub use features::Features;
pub use formats::OpenOptions;
pub use read::{Encoded, Tally, read};
pub use splice::{Losses, Splice, splice};
pub use train::{Architecture, Recipe, Target, Trained, Trainer, Training};
