//! A local model as a judge.
