//! The lines of a text, in any encoding and with any endings.

use std::io::{BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::error::Cause;
use crate::limits;

/// One line, without its ending.
pub struct Line<'a> {
    pub number: u64,
    pub text: &'a str,
    pub has_ending: bool,
}

impl Line<'_> {
    /// The columns of blanks at its start, of which an editor may have made tabs.
    pub fn indent(&self) -> usize {
        let blanks = self.text.chars().take_while(|c| c.is_whitespace());
        blanks.fold(
            0,
            |column, c| if c == '\t' { (column + 1).next_multiple_of(8) } else { column + 1 },
        )
    }
}

pub fn for_each_line(
    source: impl Read,
    mut visit: impl FnMut(Line<'_>) -> Result<(), Cause>,
) -> Result<(), Cause> {
    let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
    let (mut reader, mut bytes, mut number) = (BufReader::new(decoded), Vec::new(), 0);
    loop {
        bytes.clear();
        if reader.by_ref().take(limits::TEXT_LINE.most + 1).read_until(b'\n', &mut bytes)? == 0 {
            return Ok(());
        }
        limits::TEXT_LINE.check(bytes.len() as u64)?;
        let text = String::from_utf8_lossy(&bytes);
        let has_ending = text.ends_with(['\n', '\r']);
        for text in text.trim_end_matches(['\n', '\r']).split('\r') {
            number += 1;
            // Files that were joined have a byte-order mark each.
            visit(Line {
                number,
                text: text.trim_start_matches('\u{feff}').trim_end(),
                has_ending,
            })?;
        }
    }
}
