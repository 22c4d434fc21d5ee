//! Where `-O` sends the log.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::path::Path;

use pmc_output::{Kind, LiveFile, LiveOptions, Plan, Standard};
use ruzstd::encoding::{CompressionLevel, compress_to_vec};

use super::Sink;
use crate::failure::{Doing, Result};

/// A log's file, pipe or socket. A file keeps its old content until the first record comes.
pub struct Destination {
    file: LiveFile,
    is_compressed: bool,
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
    /// With `keeps_previous`, the first record renames an older log to `NAME.old`.
    pub fn new(name: &OsStr, keeps_previous: bool, plan: &mut Plan) -> Result<Self> {
        if name == "-" {
            let file = Standard::Output.duplicate().doing("write the log")?;
            return Ok(Self { file: file.into(), is_compressed: false });
        }
        if let Some(address) = is_address(name) {
            let stream = TcpStream::connect(address).doing(format_args!("connect to {address}"))?;
            let file = File::from(OwnedFd::from(stream));
            return Ok(Self { file: file.into(), is_compressed: false });
        }
        let options = LiveOptions { kind: Kind::Log, is_private: true, keeps_previous };
        Ok(Self { file: plan.live(name.as_ref(), options)?, is_compressed: is_compressed(name) })
    }

    /// A log that is the only file of its run.
    #[cfg(test)]
    pub fn open(name: &OsStr) -> Result<Self> {
        Self::new(name, false, &mut Plan::default())
    }
}

impl Sink for Destination {
    fn take(&mut self, records: &[u8]) -> io::Result<()> {
        self.file.begin().map_err(io::Error::other)?;
        let written = match self.is_compressed {
            // A frame for each batch, so that all that was written can be read after a crash.
            true => self.file.write_all(&compress_to_vec(records, CompressionLevel::Fastest)),
            false => self.file.write_all(records),
        };
        // Unlike a report, a log whose reader has left is a loss that must be told.
        written.map_err(io::Error::other)
    }
}
