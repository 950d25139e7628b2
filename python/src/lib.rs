//! The Python module `dissensus._native`. It converts and calls, and holds no logic of its own.
//!
//! It has no path to libtorch: the package imports torch first, which loads it.

mod call;
mod dictionary;
mod edit;
mod lens;
mod model;
mod study;
mod tensors;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::dictionary::Dictionary;
    #[pymodule_export]
    use crate::edit::Edit;
    #[pymodule_export]
    use crate::lens::Lens;
    #[pymodule_export]
    use crate::model::Model;
    #[pymodule_export]
    use crate::study::{score, study, test_states};

    #[pymodule_export]
    const LIBTORCH: &str = dissensus_build::LIBTORCH_VERSION;

    #[pyfunction]
    fn command(py: Python<'_>, arguments: Vec<std::ffi::OsString>) -> u8 {
        py.detach(|| dissensus_cli::run(arguments))
    }

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        // A Python program has no other way to ask for this, and without it a pass is slower than from Rust.
        dissensus::tensor::reuse_freed_memory();
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
