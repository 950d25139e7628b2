//! One decoder for Gemma-3, Gemma-2, Qwen3, Qwen2.5, Llama, SmolLM3 and GPT-2, whose activations can be read
//! and changed at named [`Site`]s. Weights are used as published, and no token is added unasked.
//!
//! [`Model::run`] takes one batch, with edits and gradients. [`Model::capture`] streams pooled
//! states from any number of prompts, and computes a shared prefix once. Weights that do not
//! fit [the memory](Model::with_memory) are streamed.
//!
//! ```
//! use dissensus_model::{Config, Edit, Family, Model, Placement, Point, Site};
//!
//! let model = Model::random(Config::tiny(Family::Qwen3), 0, Placement::CPU);
//! let [before, after] = [Point::ResidMid, Point::ResidPost].map(|point| Site::Block(1, point));
//! let silence = Edit::with(|x, _prompt| x.f_zeros_like());
//! let trace = model
//!     .run(&[[5, 8, 13]])
//!     .edit(Site::Block(1, Point::MlpOut), silence)
//!     .read([before, after])
//!     .forward()?;
//! assert!(trace.get(after, 0)?.equal(trace.get(before, 0)?));
//! # Ok::<(), dissensus_model::Error>(())
//! ```

mod capture;
mod checkpoint;
mod config;
mod decoder;
mod edit;
mod error;
mod generate;
mod head;
mod jacobian;
mod memory;
mod model;
mod nudge;
mod random;
mod run;
mod site;
mod text;
mod trainable;

pub use capture::{Captured, Pool, Probe};
pub use config::{Config, Family};
pub use decoder::common_prefix;
pub use dissensus_store::HubOptions;
pub use dissensus_tensor::{DeviceChoice, Dtype, Placement, tch};
pub use edit::Edit;
pub use error::Error;
pub use generate::{End, Generation, Sampling, Step};
pub use memory::MemoryNeeds;
pub use model::{Identity, Model};
pub use nudge::Nudge;
pub use run::{Run, Trace};
pub use site::{Point, Site};
pub use text::{ChatOptions, Conversation, Message, Part, Piece, TextStream, Tokenizer, Tokens};
pub use trainable::Trainable;
