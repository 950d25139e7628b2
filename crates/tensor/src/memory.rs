//! How much memory a device has to give.
#![allow(unsafe_code, reason = "a call into libc")]

use std::collections::BTreeMap;
use std::sync::Mutex;

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};
use tch::Device;

use crate::cuda::Driver;

/// The bytes that this process can count on, if the system tells: on the CPU what is free now, within any limit
/// that a container or a scheduler has set, and on a GPU what other programs had left when this one first asked.
pub fn available_memory(device: Device) -> Option<u64> {
    match device {
        Device::Cuda(index) => card_memory(index),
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

/// tch has no such query. The first answer stands, since libtorch keeps for itself all that it has freed.
fn card_memory(index: usize) -> Option<u64> {
    static AT_FIRST: Mutex<BTreeMap<usize, Option<u64>>> = Mutex::new(BTreeMap::new());
    *AT_FIRST.lock().ok()?.entry(index).or_insert_with(|| Driver::load()?.free_memory(index))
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
