//! One gzip stream whose parts are made and compressed on all threads.

use std::io::{self, Write};

use flate2::write::DeflateEncoder;
use flate2::{Compression, Crc};
use rayon::prelude::*;

/// Deflate, with no name, time or system.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
/// An empty block that is marked as the last.
const LAST_BLOCK: [u8; 2] = [3, 0];

pub struct Gzip<'a> {
    out: &'a mut dyn Write,
    level: Compression,
    sum: Crc,
}

impl<'a> Gzip<'a> {
    pub fn new(out: &'a mut dyn Write, level: u32) -> io::Result<Self> {
        out.write_all(&HEADER)?;
        Ok(Self { out, level: Compression::new(level), sum: Crc::new() })
    }

    /// Adds what `render` makes of each of `parts`, in their order.
    pub fn add<T: Sync>(
        &mut self,
        parts: &[T],
        render: impl Fn(&T) -> Vec<u8> + Sync,
    ) -> io::Result<()> {
        let level = self.level;
        let compress = |part| {
            let (bytes, mut sum) = (render(part), Crc::new());
            sum.update(&bytes);
            // A flush ends on a whole byte without ending the stream, so parts can be joined.
            let mut encoder = DeflateEncoder::new(Vec::new(), level);
            encoder.write_all(&bytes).and_then(|()| encoder.flush())?;
            io::Result::Ok((std::mem::take(encoder.get_mut()), sum))
        };
        for batch in parts.chunks(8 * rayon::current_num_threads()) {
            for (packed, sum) in batch.par_iter().map(compress).collect::<io::Result<Vec<_>>>()? {
                self.out.write_all(&packed)?;
                self.sum.combine(&sum);
            }
        }
        Ok(())
    }

    pub fn finish(self) -> io::Result<()> {
        self.out.write_all(&LAST_BLOCK)?;
        self.out.write_all([self.sum.sum(), self.sum.amount()].map(u32::to_le_bytes).as_flattened())
    }
}
