//! `judge` and `restyle`.
