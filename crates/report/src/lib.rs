//! Findings in, files out: one HTML page that needs no network, its figures as SVG, the results as
//! JSON, and every pair, passage and position as CSV. Traces, lens grids, relations and comparisons of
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
mod axis_prose;
mod comparison;
mod error;
mod feature_prose;
mod figures;
mod folder;
mod grid;
mod lens_page;
mod lens_section;
mod made;
mod methods;
mod page;
mod partings;
mod position_tables;
mod prose;
mod relations;
mod tables;
mod templates;
mod trace;
mod verdict;

use std::path::Path;

pub use axis_prose::axis_sentences;
pub use comparison::{Comparison, DictionaryPair, FeatureMatch, RateClass, TruthScore};
use dissensus_study::FeaturePage;
pub use error::Error;
pub use feature_prose::{features_headline, features_sentence, set_sentence, swap_sentence};
pub use folder::{PAGE, check_folder, files, replication_folder, results_json, write};
pub use lens_page::{GridPrompt, GridView, LensPage, write_lens_page};
pub use lens_section::{lens_headline, lens_sentence};
pub use position_tables::position_records;
pub use prose::verdict_sentence;
pub use relations::{Relation, RelationTest, RelationsPage, write_relations};
pub use trace::{AxisSource, Sources, Trace, TraceDescription, TraceFeature, TraceToken, TraceWord};
pub use verdict::headline;

/// Writes features' top lines as one page. `facts` is a line that says where they come from.
pub fn write_feature_pages(pages: &[FeaturePage], facts: &str, file: &Path) -> Result<(), Error> {
    let context =
        serde_json::json!({"title": "Features and their top lines", "pages": pages, "facts": facts});
    Ok(dissensus_store::write_atomically(file, templates::render("show.html", context)?.as_bytes())?)
}
