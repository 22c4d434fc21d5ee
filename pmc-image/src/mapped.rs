//! Maps files into memory: the crate's only `unsafe`.

use std::fs::File;
use std::io;
use std::path::Path;

use bytes::Bytes;

/// Maps a regular file. Anything else is refused unopened, as opening a FIFO would block.
pub fn map_path(path: &Path) -> io::Result<Bytes> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    map(&File::open(path)?)
}

#[allow(unsafe_code)]
pub fn map(file: &File) -> io::Result<Bytes> {
    // SAFETY: the bytes are only read, and treated as untrusted. The risk that remains is that of
    // every tool that maps its input: truncating the file meanwhile ends the process with SIGBUS.
    unsafe { memmap2::Mmap::map(file) }.map(Bytes::from_owner)
}
