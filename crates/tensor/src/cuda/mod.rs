//! What Python's `import torch` and its warnings do for CUDA, and libtorch alone does not.
#![allow(unsafe_code, reason = "calls into libtorch, the CUDA driver and NVRTC that tch does not wrap")]

mod driver;
mod flash;
mod nvrtc;
mod obstacle;

use std::ffi::{CStr, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Once;

pub(crate) use driver::Driver;
pub(crate) use flash::Runs;
pub use nvrtc::Nvrtc;
pub use obstacle::Obstacle;
use tch::{Cuda, Device, Kind, Tensor};

use crate::Error;

// `at::Context`, by its C++ names, which the one version of libtorch fixes.
unsafe extern "C" {
    #[link_name = "_ZN2at13globalContextEv"]
    fn global_context() -> *mut c_void;
    #[link_name = "_ZN2at7Context14setSDPUseCuDNNEb"]
    fn set_cudnn_attention(context: *mut c_void, enabled: bool);
    #[link_name = "_ZNK2at7Context19userEnabledCuDNNSDPEv"]
    fn cudnn_attention(context: *const c_void) -> bool;
}

/// Keeps attention off cuDNN, and makes NVRTC able to compile. Choosing a device, opening a model and the matrix
/// product all call it, so only a program that uses tch before any of those has to.
///
/// On an H100 and later, libtorch prefers cuDNN's attention. That builds a plan for each new shape, and ours change
/// with every batch and every generated token. It also has known silent faults with masks.
pub fn prepare_libtorch() {
    static PREPARED: Once = Once::new();
    PREPARED.call_once(|| {
        // SAFETY: the context is a static of libtorch, and this sets one flag in it.
        unsafe { set_cudnn_attention(global_context(), false) };
        nvrtc::load_builtins();
    });
}

pub(crate) fn attention_may_use_cudnn() -> bool {
    // SAFETY: as above, and this only reads the flag.
    unsafe { cudnn_attention(global_context()) }
}

/// The loaded library that defines a symbol.
pub(crate) fn library_with(symbol: &CStr) -> Option<PathBuf> {
    // SAFETY: both calls only read the loader's tables, and the name lives as long as its library, which is never unloaded.
    unsafe {
        let (address, mut found) = (libc::dlsym(libc::RTLD_DEFAULT, symbol.as_ptr()), std::mem::zeroed());
        let name =
            (!address.is_null() && libc::dladdr(address, &mut found) != 0).then_some(found.dli_fname)?;
        Some(OsStr::from_bytes(CStr::from_ptr(name).to_bytes()).into())
    }
}

/// A GPU on which a kernel has run. The errors tell a machine without one from one whose GPU cannot be used.
pub(crate) fn usable(index: usize) -> Result<Device, Error> {
    let (device, count) = (Device::Cuda(index), Cuda::device_count() as usize);
    let failure = match count {
        0 => None,
        _ if index >= count => return Err(Error::NoSuchGpu { index, count }),
        // A card that the wheel has no kernels for is counted all the same.
        _ => match Tensor::f_ones([2], (Kind::Float, device))
            .and_then(|ones| ones.f_sum(None)?.f_double_value(&[]))
        {
            Ok(_) => return Ok(device),
            Err(error) => error.to_string().lines().next().map(String::from),
        },
    };
    let is_linked = tch::utils::has_cudart();
    Err(match Obstacle::find(index, is_linked, failure) {
        Some(obstacle) => Error::UnusableGpu(obstacle.into()),
        None if is_linked => Error::NoGpu,
        None => Error::CudaNotLinked,
    })
}
