//! The comparison against a brute-force oracle, and in simulations with a known answer.
#![allow(clippy::unwrap_used, reason = "test helpers")]

mod assignment;
mod behaviour;
mod features;
mod oracle;
mod simulation;
mod world;
