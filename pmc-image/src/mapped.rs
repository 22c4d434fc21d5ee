//! Maps files into memory: the crate's only `unsafe`.

#![allow(unsafe_code, reason = "mapping a file needs it")]

use std::fs::File;
use std::io;
use std::path::Path;

use bytes::Bytes;

/// Maps a regular file. Anything else is refused unopened, as opening a device may do harm.
pub fn map_path(path: &Path) -> io::Result<Bytes> {
    let check = |metadata: std::fs::Metadata| {
        metadata.is_file().then_some(()).ok_or_else(|| io::Error::other("not a regular file"))
    };
    check(path.metadata()?)?;
    let mut options = File::options();
    // Whoever owns the folder can put a FIFO there after the check.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NONBLOCK);
    let file = options.read(true).open(path)?;
    check(file.metadata()?).and_then(|()| map(&file))
}

pub fn map(file: &File) -> io::Result<Bytes> {
    // SAFETY: the bytes are only read, and treated as untrusted. For a file that is cut meanwhile,
    // see `survive_truncation`.
    unsafe { memmap2::Mmap::map(file) }.map(Bytes::from_owner)
}

/// From now on, what is cut off a mapped file reads as zeros, and does not end the process.
///
/// This takes over `SIGBUS`, so it is for a program's `main` to call. Windows allows no such cut.
pub fn survive_truncation() {
    #[cfg(unix)]
    bus_error::catch();
}

#[cfg(unix)]
mod bus_error {
    use std::ffi::{c_int, c_void};
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    static PAGE_SIZE: AtomicUsize = AtomicUsize::new(0);

    pub fn catch() {
        // SAFETY: zeros are a valid sigaction, and the handler has the signature that its flags say.
        unsafe {
            PAGE_SIZE.store(libc::sysconf(libc::_SC_PAGESIZE) as usize, Relaxed);
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = fill_with_zeros as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
            libc::sigaction(libc::SIGBUS, &action, std::ptr::null_mut());
        }
    }

    extern "C" fn fill_with_zeros(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
        let (size, flags) =
            (PAGE_SIZE.load(Relaxed), libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_FIXED);
        // SAFETY: the kernel passes valid information. The page that is replaced has no content any
        // more, and it stays read-only, so that a fault of another kind still ends the process.
        unsafe {
            let page = (*info).si_addr().map_addr(|address| address & !(size - 1));
            let is_past_end = matches!((*info).si_code, libc::BUS_ADRERR | libc::BUS_OBJERR);
            if !is_past_end || libc::mmap(page, size, libc::PROT_READ, flags, -1, 0) != page {
                libc::signal(signal, libc::SIG_DFL);
                libc::raise(signal);
            }
        }
    }
}

#[cfg(all(test, unix))]
mod tests {
    #[test]
    fn what_is_cut_off_a_mapped_file_reads_as_zeros() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, vec![7; 1 << 20]).unwrap();
        let bytes = super::map_path(file.path()).unwrap();
        super::survive_truncation();
        file.as_file().set_len(10).unwrap();
        assert_eq!(bytes.iter().map(|&byte| u64::from(byte)).sum::<u64>(), 70);
    }
}
