//! The records that lie elsewhere: in the other files of `--threads`, or compressed by `-z`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;

use pmc_image::Compression;

use crate::error::{Cause, Warning};
use crate::input::file::{LogFile, no_room};
use crate::limits::{self, Limit};

/// Appends `data.0`, `data.1` and so on to `file`, and returns where each then lies.
pub fn append_siblings(
    file: &mut LogFile,
    warnings: &mut Vec<Warning>,
) -> Result<Vec<Range<u64>>, Cause> {
    let Some(folder) = file.folder.clone() else { return Ok(Vec::new()) };
    let number = |name: &str| name.strip_prefix("data.")?.parse::<u32>().ok();
    let mut numbered = Vec::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        let number = entry.file_name().to_str().and_then(number).filter(|_| entry.path().is_file());
        numbered.extend(number.map(|number| (number, entry.path())));
        limits::PERF_FILES.check(numbered.len() as u64)?;
    }
    numbered.sort_unstable();
    let gap = (0..).zip(&numbered).position(|(wanted, own)| own.0 != wanted);
    warnings.extend(gap.map(Warning::MissingPart));
    numbered.iter().map(|(_, path)| Ok(file.append(File::open(path)?)?)).collect()
}

/// Appends the records in a zstd stream whose `pieces` lie in `file`, and returns where they lie.
pub fn append_unpacked(
    file: &mut LogFile,
    pieces: &[Range<u64>],
) -> Result<(Range<u64>, Option<Warning>), Cause> {
    let limit = Limit::expansion(pieces.iter().map(|piece| piece.end - piece.start).sum());
    let mut source = BufReader::new(Pieces { file, rest: pieces, done: 0 });
    let mut unpacked = tempfile::tempfile().map_err(no_room)?;
    let (mut buffer, mut length) = (Vec::new(), 0);
    let mut stream = Compression::Zstd.reader(&mut source);
    let fault = loop {
        buffer.clear();
        let outcome = stream.by_ref().take(1 << 20).read_to_end(&mut buffer);
        length += buffer.len() as u64;
        limit.check(length)?;
        io::Write::write_all(&mut unpacked, &buffer).map_err(no_room)?;
        if !matches!(outcome, Ok(1..)) {
            break outcome.err();
        }
    };
    drop(stream);
    // perf never ends its stream, so only a fault before the last byte is one.
    let is_early = !source.fill_buf()?.is_empty();
    let fault = fault.filter(|_| is_early);
    let warning = fault.map(|fault| Warning::BadCompression(length, fault.to_string()));
    Ok((file.append(unpacked)?, warning))
}

struct Pieces<'a> {
    file: &'a LogFile,
    /// None of them is empty.
    rest: &'a [Range<u64>],
    /// The bytes of the first that have been read.
    done: u64,
}

impl Read for Pieces<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(piece) = self.rest.first() else { return Ok(0) };
        let start = piece.start + self.done;
        let count = self.file.reader_from(start).take(piece.end - start).read(buffer)?;
        self.done += count as u64;
        if piece.start + self.done == piece.end {
            (self.rest, self.done) = (&self.rest[1..], 0);
        }
        Ok(count)
    }
}
