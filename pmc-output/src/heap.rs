//! Keeps the heap close to what is in use.

/// Has glibc give large blocks back to the system when they are freed. By default it soon stops
/// doing so, and the tables of counting then stay resident beside those that are made of them.
#[allow(unsafe_code, reason = "std has no way to tune the allocator")]
pub fn return_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it only changes a threshold of the allocator, under that one's lock.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 64 << 10);
    }
}
