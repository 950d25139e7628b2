//! The Jacobian lens.
