//! Fits of planted processes, and interventions on a model with a planted mechanism.
#![allow(clippy::unwrap_used, reason = "test helpers")]

mod fitting;
mod interventions;
#[path = "../../../tensor/tests/support/place.rs"]
mod place;

use dissensus_causal::Series;
use tch::Tensor;

fn rows(series: &Series) -> Tensor {
    Tensor::cat(&series.blocks().map(|block| block.unwrap().1).collect::<Vec<_>>(), 0)
}
