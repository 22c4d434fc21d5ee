//! Where `-O` sends the log.

use std::ffi::OsStr;
use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::net::TcpStream;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use ruzstd::encoding::{CompressionLevel, compress_to_vec};

use super::Sink;
use crate::failure::{Doing, Result};

/// Logs hold kernel addresses, which ordinary users are not meant to know.
const PRIVATE: u32 = 0o600;

/// A log's file, pipe or socket. A file keeps its old content until the first record comes.
pub struct Destination {
    file: File,
    is_compressed: bool,
    must_truncate: bool,
    /// A file that did not exist, and is removed again if nothing is written.
    created: Option<PathBuf>,
}

/// `HOST:PORT`, if that is what `name` is. As in pmcstat, a leading `/` or `.` makes it a file.
pub fn is_address(name: &OsStr) -> Option<&str> {
    let has_port =
        |name: &&str| name.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    name.to_str()
        .filter(|name| !name.starts_with(['/', '.']) && !name.contains('/'))
        .filter(has_port)
}

/// Whether the log of this name is compressed as it is written.
pub fn is_compressed(name: &OsStr) -> bool {
    Path::new(name).extension().is_some_and(|suffix| suffix == "zst")
}

impl Destination {
    pub fn open(name: &OsStr) -> Result<Self> {
        let path = Path::new(name);
        if name == "-" {
            return io::stdout()
                .as_fd()
                .try_clone_to_owned()
                .map(Self::from)
                .doing("write the log");
        }
        if let Some(address) = is_address(name) {
            let stream = TcpStream::connect(address).doing(format_args!("connect to {address}"))?;
            return Ok(OwnedFd::from(stream).into());
        }
        let created = path.symlink_metadata().is_err().then(|| path.into());
        let file =
            File::options().write(true).create(true).truncate(false).mode(PRIVATE).open(path);
        let file = file.doing(format_args!("open {} for writing", path.display()))?;
        let must_truncate =
            file.metadata().is_ok_and(|metadata| metadata.is_file()) && !path.starts_with("/dev");
        Ok(Self { file, is_compressed: is_compressed(name), must_truncate, created })
    }
}

impl From<OwnedFd> for Destination {
    fn from(descriptor: OwnedFd) -> Self {
        Self { file: descriptor.into(), is_compressed: false, must_truncate: false, created: None }
    }
}

impl Sink for Destination {
    fn take(&mut self, records: &[u8]) -> io::Result<()> {
        self.created = None;
        if std::mem::take(&mut self.must_truncate) {
            self.file.set_len(0)?;
            // Another user's file that we may write to keeps its mode.
            _ = self.file.set_permissions(Permissions::from_mode(PRIVATE));
        }
        let written = match self.is_compressed {
            // A frame for each batch, so that all that was written can be read after a crash.
            true => self.file.write_all(&compress_to_vec(records, CompressionLevel::Fastest)),
            false => self.file.write_all(records),
        };
        // Unlike a report, a log whose reader has left is a loss that must be told.
        written.map_err(io::Error::other)
    }
}

impl Drop for Destination {
    fn drop(&mut self) {
        self.created.iter().for_each(|path| _ = std::fs::remove_file(path));
    }
}
