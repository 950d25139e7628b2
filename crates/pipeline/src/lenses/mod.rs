//! The lens joined to words and to the study.

pub(crate) mod fitting;
mod leanings;
pub(crate) mod partial;
mod source;
mod words;

pub use source::ModelLens;
pub use words::{spellings, tokens_for_word};
