//! NVRTC, which libtorch uses to compile some kernels as it runs.
//!
//! It loads its own builtins by name and has no search path, so from a wheel it finds them only if they are loaded already.

use std::ffi::{c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{fs, mem, ptr};

use libloading::Library;
use serde::Serialize;

const INVALID_OPTION: c_int = 5;

/// Whether NVRTC works in this process.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Nvrtc {
    /// This libtorch came without it.
    Absent,
    /// It compiled a kernel.
    Compiles,
    /// It did not, for this reason.
    Fails(String),
}

impl Nvrtc {
    /// Compiles a small kernel, which needs no GPU.
    pub fn probe() -> Self {
        super::prepare_libtorch();
        match beside_the_runtime("libnvrtc.so.").map(|library| compile(&library)) {
            None => Self::Absent,
            Some(Ok(0)) => Self::Compiles,
            Some(Ok(status)) => Self::Fails(format!("status {status}")),
            Some(Err(error)) => Self::Fails(error.to_string()),
        }
    }
}

pub(super) fn load_builtins() {
    static BUILTINS: OnceLock<Option<Library>> = OnceLock::new();
    // SAFETY: it is the library that NVRTC would load itself, and it stays loaded.
    BUILTINS.get_or_init(|| unsafe { Library::new(beside_the_runtime("libnvrtc-builtins.so.")?).ok() });
}

/// Found as the program runs, since it may have been carried to another machine's libtorch. CUDA 13's wheels keep
/// all their libraries in one folder, and CUDA 12's each in its own.
fn beside_the_runtime(prefix: &str) -> Option<PathBuf> {
    let runtime = super::library_with(c"cudaRuntimeGetVersion")?;
    let folders = [runtime.parent()?.to_owned(), runtime.parent()?.join("../../cuda_nvrtc/lib")];
    let mut entries = folders.into_iter().flat_map(fs::read_dir).flatten().flatten();
    entries
        .find(|entry| entry.file_name().as_bytes().starts_with(prefix.as_bytes()))
        .map(|entry| entry.path())
}

/// NVRTC's status, which is 0 for success.
fn compile(library: &Path) -> Result<c_int, libloading::Error> {
    type Texts = *const *const c_char;
    type Create =
        unsafe extern "C" fn(*mut *mut c_void, *const c_char, *const c_char, c_int, Texts, Texts) -> c_int;
    type Compile = unsafe extern "C" fn(*mut c_void, c_int, Texts) -> c_int;
    type Destroy = unsafe extern "C" fn(*mut *mut c_void) -> c_int;
    let (source, mut program) = (c"__global__ void twice(float* x) { *x *= 2; }", ptr::null_mut());
    // SAFETY: the types are those of nvrtc.h, and the program is destroyed once.
    unsafe {
        let library = mem::ManuallyDrop::new(Library::new(library)?);
        let create = library.get::<Create>(b"nvrtcCreateProgram")?;
        let status =
            match create(&mut program, source.as_ptr(), c"probe.cu".as_ptr(), 0, ptr::null(), ptr::null()) {
                0 => {
                    // Its cache is the driver's, and this must work beside a broken driver. Before CUDA 12.9 it has none.
                    let compile = library.get::<Compile>(b"nvrtcCompileProgram")?;
                    match compile(program, 1, [c"--no-cache".as_ptr()].as_ptr()) {
                        INVALID_OPTION => compile(program, 0, ptr::null()),
                        status => status,
                    }
                }
                failed => failed,
            };
        library.get::<Destroy>(b"nvrtcDestroyProgram")?(&mut program);
        Ok(status)
    }
}
