//! The kernels' profiling interfaces behind safe types, and the few other calls that a recorder
//! needs. Policy, such as what to do when a counter cannot be had, is left to the caller.

#![cfg(unix)]
#![allow(unsafe_code, reason = "this crate exists so that the others need none")]

#[cfg(target_os = "linux")]
pub mod bpf;
pub mod freebsd;
pub mod hwpmc;
pub mod os;
#[cfg(target_os = "linux")]
pub mod perf_event;

/// Turns a C library's -1 into the error in `errno`.
fn check<T: PartialEq + From<i8>>(result: T) -> std::io::Result<T> {
    if result == T::from(-1) { Err(std::io::Error::last_os_error()) } else { Ok(result) }
}

/// The bytes of a C string in a field, which it may fill.
fn until_nul(field: &[u8]) -> &[u8] {
    field.split(|&byte| byte == 0).next().unwrap_or_default()
}
