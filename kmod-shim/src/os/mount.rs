//! A file system that only this process can see.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::PathBuf;

use crate::check;

const CLOSE_ON_EXEC: u32 = 1;
const CREATE: u32 = 6;

/// It is attached to no folder, and so changes nothing on the machine. It needs root.
#[derive(Debug)]
pub struct PrivateMount(OwnedFd);

impl PrivateMount {
    /// Mounts a file system of this kind, with its default options.
    pub fn new(kind: &CStr) -> io::Result<Self> {
        // SAFETY: the only address is that of a C string, and each descriptor is new.
        unsafe {
            let own = |result| check(result).map(|new| OwnedFd::from_raw_fd(new as i32));
            let context = own(libc::syscall(libc::SYS_fsopen, kind.as_ptr(), CLOSE_ON_EXEC))?;
            let (context, none) = (context.as_raw_fd(), std::ptr::null::<u8>());
            check(libc::syscall(libc::SYS_fsconfig, context, CREATE, none, none, 0))?;
            own(libc::syscall(libc::SYS_fsmount, context, CLOSE_ON_EXEC, 0)).map(Self)
        }
    }

    /// Its root, for as long as it lives.
    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }
}
