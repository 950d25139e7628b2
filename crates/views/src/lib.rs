//! What is shown of a model outside a study: activations in files, a dictionary on any text, the lens's grid, relations
//! among features, and a generation beside the views of its states.

mod capture;
mod dictionaries;
mod error;
mod lens_page;
mod prompts;
mod provenance;
mod relations;
mod states;
mod thinking;

pub use capture::{Pooling, capture_to_file};
pub use dictionaries::{
    DictionaryReport, apply_to_file, check_dictionary, compare_dictionaries, firing_rates, top_lines,
};
use dissensus_pipeline::Text;
use dissensus_store::{SOFTWARE, public_path};
pub use error::Error;
pub use lens_page::lens_page;
pub use prompts::PromptFile;
pub use provenance::metadata;
pub use relations::{Observed, Origin, Subject};
pub use states::{Named, StatesTested, test_states, test_states_in};
pub use thinking::{Reply, Said, Thinker, Views, prompt_for, replies};
