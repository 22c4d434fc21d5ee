//! One gzip stream whose parts are made and compressed on all threads.

use std::io::{self, Write};

use flate2::{Compress, Compression, Crc, FlushCompress};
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
            io::Result::Ok((deflate(&bytes, level)?, sum))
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

/// Ends on a whole byte without ending the stream, so that parts can be joined. flate2's writer
/// will not do: it drops a flush that meets a full buffer.
fn deflate(bytes: &[u8], level: Compression) -> io::Result<Vec<u8>> {
    let (mut compressor, mut packed) = (Compress::new(level, false), Vec::new());
    loop {
        let rest = &bytes[compressor.total_in() as usize..];
        packed.reserve(rest.len() + rest.len() / 4 + 1024);
        compressor.compress_vec(rest, &mut packed, FlushCompress::Sync)?;
        if compressor.total_in() == bytes.len() as u64 && packed.len() < packed.capacity() {
            return Ok(packed);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn parts_of_any_size_make_one_stream() {
        let part = |&length: &u64| {
            let mut random = length;
            let byte = |_| {
                random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                (random >> (56 + length % 5)) as u8
            };
            (0..length).map(byte).collect::<Vec<_>>()
        };
        let lengths: Vec<_> = (0..60).map(|index| index * 4_999).collect();
        for level in [1, 2] {
            let (mut packed, mut unpacked) = (Vec::new(), Vec::new());
            let mut gzip = Gzip::new(&mut packed, level).unwrap();
            gzip.add(&lengths, part).and_then(|()| gzip.finish()).unwrap();
            flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut unpacked).unwrap();
            assert!(unpacked == lengths.iter().flat_map(part).collect::<Vec<_>>());
        }
    }
}
