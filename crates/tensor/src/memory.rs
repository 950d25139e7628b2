//! How much memory a device has to give.
#![allow(unsafe_code, reason = "calls into libc and the CUDA driver")]

use std::ffi::{CStr, c_int, c_void};

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};
use tch::Device;

/// The bytes that this process can count on, if the system tells: on the CPU what is free now, within any limit
/// that a container or a scheduler has set, and on a GPU the card's size.
pub fn available_memory(device: Device) -> Option<u64> {
    match device {
        Device::Cuda(index) => card_size(index),
        _ => host_memory(),
    }
}

fn host_memory() -> Option<u64> {
    let (mut system, own) = (System::new(), sysinfo::get_current_pid().ok()?);
    system.refresh_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, ProcessRefreshKind::nothing());
    let limits =
        system.process(own).and_then(|process| process.cgroup_limits()).or_else(|| system.cgroup_limits());
    // Their own figure for what is free leaves out the cache of files, which the system gives up when asked.
    let allowed = limits.map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
    Some(system.available_memory().min(allowed))
}

/// tch has no such query. What is free would mislead, since libtorch keeps for itself all that it has freed.
fn card_size(index: usize) -> Option<u64> {
    type Init = unsafe extern "C" fn(u32) -> c_int;
    type Get = unsafe extern "C" fn(*mut c_int, c_int) -> c_int;
    type Total = unsafe extern "C" fn(*mut usize, c_int) -> c_int;
    let (mut device, mut bytes) = (0, 0);
    // SAFETY: the library stays loaded, the types are those of cuda.h, and each call writes only its first argument.
    unsafe {
        let driver = libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_LAZY).as_mut()?;
        let mut find = |name: &CStr| libc::dlsym(driver, name.as_ptr());
        let init = std::mem::transmute::<*mut c_void, Option<Init>>(find(c"cuInit"))?;
        let get = std::mem::transmute::<*mut c_void, Option<Get>>(find(c"cuDeviceGet"))?;
        let total = std::mem::transmute::<*mut c_void, Option<Total>>(find(c"cuDeviceTotalMem_v2"))?;
        (init(0) == 0 && get(&mut device, index as c_int) == 0 && total(&mut bytes, device) == 0)
            .then_some(bytes as u64)
    }
}

/// Asks the allocator to keep freed activations for the next block, not to hand them back to the
/// system and fault them in again. It changes the whole process, so a program calls it, not a
/// library. It does nothing except with glibc.
pub fn reuse_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: mallopt takes the allocator's own lock, and any value only changes its heuristics.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 256 << 20);
    }
}
