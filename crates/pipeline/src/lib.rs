//! A whole study on a language model.
//!
//! [`Pipeline`] knows the order of the stages, and the command calls nothing else. It joins a model to the study with
//! [`ModelSource`], its dictionaries with [`ModelFeatures`], and its lens with [`ModelLens`].

#[cfg(feature = "judge")]
mod chat;
mod dictionaries;
#[cfg(feature = "propose")]
mod encoder;
mod error;
mod forecast;
mod lenses;
mod patch;
mod pipeline;
mod source;
mod stages;
mod tables;
mod windows;

#[cfg(feature = "judge")]
pub use chat::LocalChat;
pub use dictionaries::{ModelFeatures, Text, sample_text};
#[cfg(feature = "propose")]
pub use encoder::LocalEmbedder;
pub use error::Error;
pub use forecast::{Download, Forecast, Stage, Total, best_time, product_gflops};
pub use lenses::{ModelLens, spellings, tokens_for_word};
pub use pipeline::{Pipeline, announce};
pub use source::ModelSource;
