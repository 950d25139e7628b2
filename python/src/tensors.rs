//! Tensors between Python and Rust. Both sides hold the very same one.
//!
//! tch's own feature for this would link Python into every program of the workspace. The two facts about libtorch that
//! are used here instead are fixed by its one version, which the package checks on import.
#![allow(unsafe_code, reason = "two calls into libtorch")]

use std::ffi::c_void;

use dissensus::tch::Tensor;
use libloading::os::unix::{Library, RTLD_NOW};
use pyo3::exceptions::{PyImportError, PyTypeError};
use pyo3::ffi::PyObject;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyType;

/// `THPVariable_Wrap(const at::TensorBase&)`
type Wrap = unsafe extern "C" fn(*const c_void) -> *mut PyObject;

pub(crate) fn from_python(object: &Bound<'_, PyAny>) -> PyResult<Tensor> {
    static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let class = CLASS.import(object.py(), "torch._C", "TensorBase")?;
    if !object.get_type().is_subclass(class)? {
        return Err(PyTypeError::new_err(format!(
            "a torch.Tensor is needed, and this is a {}",
            object.get_type().name()?
        )));
    }
    let mut inner: usize = class.getattr("_cdata")?.call_method1("__get__", (object,))?.extract()?;
    // SAFETY: `_cdata` is the address of the tensor's `TensorImpl`, and an `at::Tensor` is one such pointer. The object
    // keeps it alive until the clone has counted its own reference.
    Ok(unsafe { Tensor::clone_from_ptr((&raw mut inner).cast()) })
}

pub(crate) fn to_python<'py>(py: Python<'py>, tensor: &Tensor) -> PyResult<Bound<'py, PyAny>> {
    static WRAP: PyOnceLock<Wrap> = PyOnceLock::new();
    // SAFETY: torch has loaded that library, and never unloads it. The function has this type, takes what tch's handle
    // points to, and returns a new reference.
    unsafe {
        let find = || {
            Ok(*Library::open(Some("libtorch_python.so"), RTLD_NOW)?
                .get(b"_Z16THPVariable_WrapRKN2at10TensorBaseE")?)
        };
        let wrap = WRAP
            .get_or_try_init(py, find)
            .map_err(|error: libloading::Error| PyImportError::new_err(error.to_string()))?;
        Bound::from_owned_ptr_or_err(py, wrap(tensor.as_ptr().cast()))
    }
}

/// What a Python function makes of a tensor and an index.
pub(crate) fn call_back(
    call: &crate::call::Call,
    function: &Py<PyAny>,
    x: &Tensor,
    index: usize,
) -> Result<Tensor, dissensus::tch::TchError> {
    call.python(|py| from_python(&function.bind(py).call1((to_python(py, x)?, index))?))
        .ok_or_else(|| dissensus::tch::TchError::Torch("Python raised an exception".into()))
}
