//! The pipe through which the kernel sends its log, and the thread that keeps it empty.

use std::io::{self, PipeWriter, Read};
use std::os::fd::AsFd;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::Duration;

use kmod_shim::hwpmc::Hwpmc;
use pmclog_format::{ErrorKind, Format};

use super::errors;
use crate::failure::{Doing, Result, Status};

const READ_SIZE: usize = 256 << 10;
/// Beyond so many reads the kernel has to wait, and counts what it then drops.
const QUEUE_LENGTH: usize = 4096;
const READS_AT_ONCE: usize = 256;

pub struct LogPipe {
    format: Format,
    writer: Option<PipeWriter>,
    reads: Receiver<Vec<u8>>,
    /// The start of a record whose end has not come yet.
    rest: Vec<u8>,
}

impl LogPipe {
    pub fn open(hwpmc: &Hwpmc, format: Format) -> Result<Self> {
        let (mut reader, writer) = io::pipe().doing("make a pipe")?;
        let (sender, reads) = sync_channel(QUEUE_LENGTH);
        std::thread::spawn(move || {
            let mut buffer = vec![0; READ_SIZE];
            loop {
                match reader.read(&mut buffer) {
                    Ok(length @ 1..) if sender.send(buffer[..length].to_vec()).is_ok() => {}
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    _ => return,
                }
            }
        });
        hwpmc.configure_log(Some(writer.as_fd())).map_err(errors::doing("start the log"))?;
        Ok(Self { format, writer: Some(writer), reads, rest: Vec::new() })
    }

    /// Waits for bytes for at most `timeout`, and takes the whole records of all that are there.
    /// `None` if none came.
    pub fn take(&mut self, timeout: Duration) -> Result<Option<Vec<u8>>> {
        let Ok(first) = self.reads.recv_timeout(timeout) else { return Ok(None) };
        let mut bytes = std::mem::take(&mut self.rest);
        for read in [first].into_iter().chain(self.reads.try_iter().take(READS_AT_ONCE)) {
            bytes.extend(read);
        }
        let mut whole = 0;
        loop {
            match self.format.frame(&bytes[whole..], 0) {
                Ok(raw) => whole += raw.bytes().len(),
                Err(error) if matches!(error.kind, ErrorKind::Truncated) => break,
                Err(error) => {
                    return Err(Status::System.because(format!("hwpmc's log is damaged: {error}")));
                }
            }
        }
        self.rest = bytes.split_off(whole);
        Ok(Some(bytes))
    }

    /// After this the pipe ends, as soon as all that is in it has been taken.
    pub fn close(&mut self, hwpmc: &Hwpmc) {
        // The driver drops the log by itself when the close record has been written.
        _ = hwpmc.configure_log(None);
        self.writer = None;
    }
}
