//! The texts of a stance study: works, the passages taken from them, the pairs that they form, and how far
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

mod archive;
mod cell;
mod citations;
mod cleaning;
mod controls;
mod corpus;
mod date;
mod document;
mod encoding;
mod error;
mod excerpts;
mod import;
mod label;
mod language;
mod oppositions;
mod pairs;
mod passage;
mod place;
mod pointer;
mod proposal;
mod questions;
mod quotation;
mod rewordings;
mod sample;
mod selection;
mod sheet;
mod sides;
mod stance;
mod table;
mod texts;
mod tf_idf;
mod ties;
mod verdicts;
mod wording;
mod work;
mod works;

pub use cleaning::{Brackets, Cleaning};
pub use controls::{Control, Values};
pub use corpus::Corpus;
pub use encoding::Encoding;
pub use error::{Error, Mismatch, OppositionProblem};
pub use import::{Columns, Import};
pub use language::{Language, Phrases};
pub use oppositions::Opposition;
pub use pairs::Pair;
pub use passage::Passage;
pub use place::Place;
pub use proposal::{ProposedPassage, ProposedQuestion, Review, ReviewSheet};
pub use sample::Sample;
pub use selection::{Filter, OneOrMany};
pub use sheet::{
    BlankSheet, Category, Choice, FeatureExamples, FeatureLines, FeatureName, Sorting, read_feature_examples,
    read_feature_lines, read_feature_names, read_sheet, read_sorting,
};
pub use sides::Side;
pub use table::written::{FAILED, TableWriter, as_text, unguarded};
pub use texts::read_texts;
pub use tf_idf::tf_idf;
pub use verdicts::{Judgment, Verdict};
pub use wording::{Wording, WordingGap};
pub use work::Work;
pub use works::{WorkImport, Works};
