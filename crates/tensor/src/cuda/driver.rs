//! NVIDIA's driver, asked directly, since it answers even where libtorch cannot use it.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr;
use std::sync::LazyLock;

use libloading::Library;

const NO_DEVICE: c_int = 100;
/// The toolkit's stand-in for linking, on a machine with no driver.
const STUB_LIBRARY: c_int = 34;
const CAPABILITY_ATTRIBUTES: [c_int; 2] = [75, 76];

pub(crate) struct Driver {
    library: Library,
    /// What `cuInit` returned.
    status: c_int,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Card {
    pub name: String,
    pub capability: (u32, u32),
}

/// Calls a function of the driver, and gives `None` unless it exists and succeeds.
macro_rules! call {
    ($driver:expr, $name:ident($($argument:expr => $kind:ty),*)) => {{
        // SAFETY: each use gives the types of cuda.h, and pointers to locals of the size that it writes.
        let status = unsafe {
            let function = $driver.library.get::<unsafe extern "C" fn($($kind),*) -> c_int>(stringify!($name).as_bytes());
            function.map(|function| function($($argument),*))
        };
        status.ok().filter(|&status| status == 0).map(drop)
    }};
}

impl Driver {
    /// `None` on a machine without one.
    pub(crate) fn load() -> Option<&'static Self> {
        static DRIVER: LazyLock<Option<Driver>> = LazyLock::new(|| {
            // SAFETY: it is the library that libtorch itself loads, and cuInit has this type.
            let (status, library) = unsafe {
                let library = Library::new("libcuda.so.1").ok()?;
                let status = library.get::<unsafe extern "C" fn(c_uint) -> c_int>(b"cuInit").ok()?(0);
                (status, library)
            };
            (status != STUB_LIBRARY).then_some(Driver { library, status })
        });
        DRIVER.as_ref()
    }

    /// The error with which it failed to start, unless that is for having no GPU to show.
    pub(super) fn failure(&self) -> Option<i32> {
        Some(self.status).filter(|status| ![0, NO_DEVICE].contains(status))
    }

    /// The newest CUDA that it runs, such as `(12, 4)`.
    pub(super) fn version(&self) -> Option<(u32, u32)> {
        let mut version = 0;
        call!(self, cuDriverGetVersion(&mut version => *mut c_int))?;
        Some((version as u32 / 1_000, version as u32 % 1_000 / 10))
    }

    /// Whether a card is recent enough to multiply bf16, and for FlashAttention.
    pub(crate) fn has_ampere(index: usize) -> bool {
        Self::load().and_then(|driver| driver.capability(index)).is_some_and(|found| found >= (8, 0))
    }

    pub(super) fn card(&self, index: usize) -> Option<Card> {
        let (device, mut name) = (self.device(index)?, [0_u8; 256]);
        call!(self, cuDeviceGetName(name.as_mut_ptr().cast() => *mut c_char, 255 => c_int, device => c_int))?;
        let name = CStr::from_bytes_until_nul(&name).ok()?.to_string_lossy().into_owned();
        Some(Card { name, capability: self.capability(index)? })
    }

    fn capability(&self, index: usize) -> Option<(u32, u32)> {
        let device = self.device(index)?;
        let [major, minor] = CAPABILITY_ATTRIBUTES.map(|attribute| {
            let mut value = 0;
            call!(self, cuDeviceGetAttribute(&mut value => *mut c_int, attribute => c_int, device => c_int))?;
            Some(value as u32)
        });
        major.zip(minor)
    }

    /// The bytes that no program holds. It is asked in the context that libtorch uses, which is kept.
    pub(crate) fn free_memory(&self, index: usize) -> Option<u64> {
        let (device, mut context, mut free, mut total) = (self.device(index)?, ptr::null_mut(), 0, 0);
        call!(self, cuDevicePrimaryCtxRetain(&mut context => *mut *mut c_void, device => c_int))?;
        call!(self, cuCtxPushCurrent_v2(context => *mut c_void))?;
        let asked = call!(self, cuMemGetInfo_v2(&mut free => *mut usize, &mut total => *mut usize));
        call!(self, cuCtxPopCurrent_v2(&mut context => *mut *mut c_void))?;
        asked.map(|()| free as u64)
    }

    fn device(&self, index: usize) -> Option<c_int> {
        let mut device = 0;
        call!(self, cuDeviceGet(&mut device => *mut c_int, index as c_int => c_int))?;
        Some(device)
    }
}
