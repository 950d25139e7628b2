//! Tables that people fill in.
