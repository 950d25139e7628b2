//! The machine's memory.
#![allow(unsafe_code, reason = "calls into libc")]

/// The machine's memory in bytes, if the system tells.
pub fn physical_memory() -> Option<u64> {
    // SAFETY: sysconf only reads, and returns -1 for what it does not know.
    let (pages, size) = unsafe { (libc::sysconf(libc::_SC_PHYS_PAGES), libc::sysconf(libc::_SC_PAGESIZE)) };
    u64::try_from(pages).ok()?.checked_mul(u64::try_from(size).ok()?)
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
