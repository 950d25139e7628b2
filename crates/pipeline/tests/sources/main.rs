//! Models and dictionaries as a study's sources.
#![allow(clippy::unwrap_used, reason = "test helpers")]

#[cfg(target_os = "linux")]
mod crossings;
mod features;
mod of_states;
mod patching;
mod pipeline;
#[path = "../../../tensor/tests/support/place.rs"]
mod place;
mod states;

use dissensus_dict::Dictionary;
use dissensus_model::{HubOptions, Model};
use dissensus_pipeline::Pipeline;
use dissensus_store::Cache;
use dissensus_study::{Findings, Study};

use crate::place::{fixture, placement};

fn model(name: &str) -> Model {
    Model::open(fixture(name).to_str().unwrap(), &HubOptions::default(), placement()).unwrap()
}

/// Filler for passage `n`.
fn letters(n: usize, count: usize) -> String {
    (0..count).map(|at| char::from(b'a' + ((n * 7 + at * at * (n % 5 + 1)) % 26) as u8)).collect()
}

/// The gate and the stages on features, with an empty cache.
fn find(study: &Study, model: &Model, dictionary: Dictionary) -> Findings {
    let folder = tempfile::tempdir().unwrap();
    let pipeline = Pipeline::new(study).model(model).cache(Cache::at(folder.path()));
    pipeline.dictionaries(vec![Box::new(dictionary)]).run().unwrap()
}
