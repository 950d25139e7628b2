//! How far readers agree.
