//! Who may read an output. Windows has no modes: there a file has its folder's permissions.

#![cfg_attr(not(unix), allow(unused_variables))]

use std::fs::File;
use std::io;
#[cfg(unix)]
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

/// For what holds kernel addresses, which ordinary users are not meant to know.
pub const PRIVATE: u32 = 0o600;
/// The umask narrows this.
pub const ORDINARY: u32 = 0o666;

/// Creates a file to read and write. Fails if the name is taken.
pub fn create_new(path: &Path, mode: u32) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    options.mode(mode);
    options.read(true).write(true).create_new(true).open(path)
}

pub fn make_private(file: &File) -> io::Result<()> {
    #[cfg(unix)]
    file.set_permissions(PermissionsExt::from_mode(PRIVATE))?;
    Ok(())
}

pub fn is_private(file: &File) -> bool {
    #[cfg(unix)]
    return file.metadata().is_ok_and(|metadata| metadata.permissions().mode() & 0o077 == 0);
    #[cfg(not(unix))]
    true
}

pub fn is_own(file: &File) -> bool {
    #[cfg(unix)]
    return file
        .metadata()
        .is_ok_and(|metadata| metadata.uid() == rustix::process::geteuid().as_raw());
    #[cfg(not(unix))]
    true
}
