//! The texts of a stance study: passages read from tables, the pairs that they form, and how far
//! apart two passages are in wording. Nothing here needs a model.
//!
//! ```
//! use dissensus_corpus::{Corpus, Passage};
//!
//! let by = |author: &str, stance: &str| Passage {
//!     author: Some(author.into()),
//!     stance: Some(stance.into()),
//!     ..Passage::new(author, "Should tea take milk?", "It depends on the tea.")
//! };
//! let corpus = Corpus::new(vec![by("clerk", "yes"), by("poet", "Yes"), by("sailor", "no")])?;
//! let different: Vec<bool> = corpus.pairs()?.iter().map(|pair| pair.different).collect();
//! assert_eq!(different, [false, true, true]);
//! # Ok::<(), dissensus_corpus::Error>(())
//! ```

mod corpus;
mod encoding;
mod error;
mod import;
mod label;
mod language;
mod pairs;
mod passage;
mod rewordings;
mod sample;
mod sheet;
mod table;
mod texts;
mod verdicts;
mod wording;
mod works;

pub use corpus::Corpus;
pub use encoding::Encoding;
pub use error::{Error, Place};
pub use import::{Columns, Import};
pub use language::Language;
pub use pairs::{MAX_PAIRS, Pair};
pub use passage::Passage;
pub use sample::Sample;
pub use sheet::*;
pub use texts::read_texts;
pub use verdicts::*;
pub use wording::{Wording, WordingGap};
