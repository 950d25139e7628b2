//! A tensor that owns the mapping of a file.
#![allow(unsafe_code, reason = "a call into libtorch that tch does not wrap")]

use std::ffi::c_void;
use std::ptr;

use memmap2::Mmap;
use tch::Tensor;
use torch_sys::C_tensor;

use crate::Error;

// From libtorch's stable C interface.
unsafe extern "C" {
    fn aoti_torch_get_dtype(tensor: *const C_tensor, dtype: *mut i32) -> i32;
    fn torch_from_blob(
        data: *mut c_void,
        axes: i64,
        sizes: *const i64,
        strides: *const i64,
        offset: i64,
        dtype: i32,
        device_type: i32,
        device_index: i32,
        made: *mut *mut C_tensor,
        layout: i32,
        metadata: *const u8,
        metadata_size: i64,
        release: extern "C" fn(*mut c_void, *mut c_void),
        owner: *mut c_void,
    ) -> i32;
}

/// A tensor like `view`, which points into `mapping`, that unmaps it when libtorch has no more use for it.
pub(crate) fn owning(view: &Tensor, mapping: Mmap) -> Result<Tensor, Error> {
    extern "C" fn release(_data: *mut c_void, mapping: *mut c_void) {
        // SAFETY: it is the box that is leaked below, and libtorch calls this once.
        drop(unsafe { Box::from_raw(mapping.cast::<Mmap>()) });
    }
    const CPU: [i32; 2] = [0, -1];
    const STRIDED: i32 = 0;
    let (sizes, strides, mut dtype, mut made) = (view.size(), view.stride(), 0, ptr::null_mut());
    // SAFETY: the layout is that of a tensor that exists, and its memory lives as long as the mapping.
    unsafe {
        let failure = aoti_torch_get_dtype(view.as_ptr(), &mut dtype)
            | torch_from_blob(
                view.data_ptr(),
                sizes.len() as i64,
                sizes.as_ptr(),
                strides.as_ptr(),
                0,
                dtype,
                CPU[0],
                CPU[1],
                &mut made,
                STRIDED,
                ptr::null(),
                0,
                release,
                Box::into_raw(Box::new(mapping)).cast(),
            );
        match failure {
            0 => Ok(Tensor::from_ptr(made)),
            _ => Err(tch::TchError::Torch("a mapped file cannot be made a tensor".into()).into()),
        }
    }
}
