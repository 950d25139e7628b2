//! Findings in, files out: one HTML page that needs no network, its figures as SVG, the results as
//! JSON, and every pair and passage as CSV. Traces, lens grids, relations and comparisons of
//! dictionaries each get a page of the same kind.
//!
//! ```
//! use dissensus_report::Trace;
//!
//! // A page holds its own data, and no text in that can become markup.
//! let page = Trace { prompt: "Is <b>this bold?".into(), ..Trace::default() }.page()?;
//! assert!(page.contains("this bold?") && !page.contains("<b>this"));
//! # Ok::<(), dissensus_report::Error>(())
//! ```

mod arrays;
mod comparison;
mod feature_prose;
mod figures;
mod folder;
mod lens_page;
mod lens_section;
mod methods;
mod page;
mod prose;
mod relations;
mod tables;
mod templates;
mod trace;

use std::path::{Path, PathBuf};

pub use comparison::{Comparison, DictionaryPair, FeatureMatch, RateClass, TruthScore};
use dissensus_study::FeaturePage;
pub use feature_prose::{features_headline, features_sentence, swap_sentence};
pub use folder::{check_folder, files, results_json, write};
pub use lens_page::{GridPrompt, GridView, LensPage, write_lens_page};
pub use lens_section::{lens_headline, lens_sentence};
pub use prose::{headline, verdict_sentence};
pub use relations::{Relation, RelationTest, RelationsPage, write_relations};
pub use trace::{Sources, Trace, TraceDescription, TraceToken};

/// Why a report could not be written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A report would write over a file that no earlier report left there.
    #[error("{} exists and is not part of a dissensus report; move it, or choose another folder", file.display())]
    ForeignFile {
        /// The first such file.
        file: PathBuf,
    },
    /// A file cannot be parsed as a trace, or is of a later release.
    #[error("{} is not a trace that this release can open: {problem}", file.display())]
    NotTrace {
        /// Its path.
        file: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// A page's template cannot be filled in.
    #[error("cannot lay out the report")]
    Template(#[from] minijinja::Error),
    /// A file cannot be read, written or removed.
    #[error(transparent)]
    Store(#[from] dissensus_store::Error),
}

/// Writes features' top lines as one page. `facts` is a line that says where they come from.
pub fn write_feature_pages(pages: &[FeaturePage], facts: &str, file: &Path) -> Result<(), Error> {
    let context =
        serde_json::json!({"title": "Features and their top lines", "pages": pages, "facts": facts});
    Ok(dissensus_store::write_atomically(file, templates::render("show.html", context)?.as_bytes())?)
}
