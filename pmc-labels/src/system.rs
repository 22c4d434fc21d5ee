//! The clock and the thread ids that the kernel's samples have.

/// perf_event is asked for this clock.
#[cfg(not(all(target_os = "freebsd", any(target_arch = "x86_64", target_arch = "aarch64"))))]
pub fn now() -> u64 {
    // SAFETY: zeros are a valid timespec, and clock_gettime writes one.
    let now = unsafe {
        let mut now: libc::timespec = std::mem::zeroed();
        libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now);
        now
    };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// hwpmc stamps with the cycle counter.
#[cfg(all(target_os = "freebsd", target_arch = "x86_64"))]
pub fn now() -> u64 {
    // SAFETY: both instructions exist on every amd64 processor, and touch no memory.
    unsafe {
        std::arch::x86_64::_mm_lfence();
        std::arch::x86_64::_rdtsc()
    }
}

#[cfg(all(target_os = "freebsd", target_arch = "aarch64"))]
pub fn now() -> u64 {
    let count;
    // SAFETY: FreeBSD lets programs read this register.
    unsafe { std::arch::asm!("isb", "mrs {}, cntvct_el0", out(reg) count) };
    count
}

pub fn thread_id() -> u32 {
    #[cfg(target_os = "linux")]
    // SAFETY: it only returns a number.
    return unsafe { libc::syscall(libc::SYS_gettid) } as u32;
    #[cfg(target_os = "freebsd")]
    // SAFETY: it only returns a number.
    return unsafe { libc::pthread_getthreadid_np() } as u32;
    #[cfg(not(any(target_os = "linux", target_os = "freebsd")))]
    0
}

pub fn user() -> u32 {
    // SAFETY: it only returns a number.
    unsafe { libc::geteuid() }
}

/// The number of the caller's pid namespace; 0 if there are none, or it cannot be told.
pub fn pid_namespace() -> u64 {
    use std::os::unix::fs::MetadataExt;
    std::fs::metadata("/proc/self/ns/pid").map_or(0, |namespace| namespace.ino())
}
