use std::io;

use super::file::LogFile;
use crate::error::Error;

/// A reused buffer for positioned reads. That is several times faster than mapping the log, and
/// survives a file that shrinks.
#[derive(Debug, Default)]
pub struct Window {
    bytes: Vec<u8>,
}

impl Window {
    /// Reads `length` bytes at `offset`, or fewer at the end of the log.
    pub fn read(&mut self, log: &LogFile, offset: u64, length: usize) -> Result<&[u8], Error> {
        let length = log.size().saturating_sub(offset).min(length as u64) as usize;
        if self.bytes.len() < length {
            self.bytes = vec![0; length + length / 8];
        }
        let mut filled = 0;
        while filled < length {
            match log.read_at(&mut self.bytes[filled..length], offset + filled as u64) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(Error::new(log.name(), error)),
            }
        }
        Ok(&self.bytes[..filled])
    }
}
