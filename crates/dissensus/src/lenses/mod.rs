//! The lens joined to words, to a page and to the study.

pub(crate) mod fitting;
mod page;
mod source;
mod words;

pub use page::lens_page;
pub use source::ModelLens;
pub use words::tokens_for_word;
