//! Inputs that came packed: in a plain tar file, or in a way that is only recognised.

use std::fs::File;
use std::io::Seek;
use std::ops::Range;

use crate::error::Cause;

const MAX_ENTRIES: usize = 1 << 20;
const NAMES_SHOWN: usize = 4;

/// Refuses a file that starts with `prefix`, if another program must unpack it.
pub fn refuse_unknown(prefix: &[u8]) -> Result<(), Cause> {
    let (method, command) = match prefix {
        [b'P', b'K', 3, 4, ..] => ("zip", "unzip"),
        [b'7', b'z', 0xbc, 0xaf, ..] => ("7-Zip", "7z x"),
        [b'R', b'a', b'r', b'!', 0x1a, ..] => ("RAR", "unrar x"),
        [0x04, 0x22, 0x4d, 0x18, ..] => ("lz4", "lz4 -d"),
        [b'L', b'Z', b'I', b'P', 1, ..] => ("lzip", "lzip -d"),
        [0x1f, 0x9d, ..] => ("compress", "uncompress"),
        _ => return Ok(()),
    };
    Err(Cause::Packed { method, command })
}

/// Where the only file in a tar file lies; `None` for one of our archives.
pub fn only_file_in_tar(mut file: &File) -> Result<Option<Range<u64>>, Cause> {
    file.rewind()?;
    let (size, mut files) = (file.metadata()?.len(), Vec::new());
    for (count, entry) in tar::Archive::new(file).entries_with_seek()?.enumerate() {
        // The reader of archives says what is wrong with these.
        let (Ok(entry), ..MAX_ENTRIES) = (entry, count) else { return Ok(None) };
        let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        let (start, name) =
            (entry.raw_file_position(), path.rsplit('/').next().unwrap_or_default());
        if path.trim_start_matches("./") == "manifest.json" {
            return Ok(None);
        }
        // macOS adds such a file for the attributes of each.
        if entry.header().entry_type().is_file() && !name.starts_with("._") {
            let range = start.min(size)..start.saturating_add(entry.size()).min(size);
            files.extend((files.len() <= NAMES_SHOWN).then_some((path, range)));
        }
    }
    match &files[..] {
        [(path, _), ..] if path == "log.pmclog" => Ok(None),
        [(_, range)] => Ok(Some(range.clone())),
        _ => {
            let mut names: Vec<_> = files.iter().map(|file| &*file.0).take(NAMES_SHOWN).collect();
            names.extend((files.len() > NAMES_SHOWN).then_some("and more"));
            Err(Cause::Tar(if names.is_empty() { "no file".into() } else { names.join(", ") }))
        }
    }
}
