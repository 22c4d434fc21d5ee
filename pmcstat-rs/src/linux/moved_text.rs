//! Recognises a file's code that a process has copied to other memory at the same address, as
//! loaders of huge pages do.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

use perf_format::Mmap;
use pmc_image::{ElfAddress, FileOffset, PageSize};

use super::code::Mapped;
use crate::log::{Extent, Opened};

/// So many bytes are compared, at the start and in the middle.
const COMPARED: usize = 256;

/// `mapping` as a part of `image`, which lies at `bias`, if it holds the same code. Where the
/// process cannot be read, `is_likely` decides.
pub fn copy_of(
    image: &Rc<Opened>,
    bias: u64,
    mapping: &Mmap<'_>,
    is_likely: bool,
) -> Option<Mapped> {
    let (file, &Mmap { pid, start, length, .. }) = (image.file.as_ref()?, mapping);
    let memory = File::open(format!("/proc/{pid}/mem")).ok();
    let is_same = |offset: u64| {
        let code = file.code_from(ElfAddress((start + offset).wrapping_sub(bias)))?;
        let (code, mut copy) = (&code[..code.len().min(COMPARED)], [0; COMPARED]);
        memory.as_ref()?.read_exact_at(&mut copy[..code.len()], start + offset).ok()?;
        // Zeros may yet be filled.
        (copy != [0; COMPARED]).then(|| copy.starts_with(code))
    };
    let placements = file.place_at_bias(bias, PageSize::SMALLEST);
    let text = placements.iter().find(|text| start.wrapping_sub(text.start.0) < text.length)?;
    let verdicts: Vec<_> = [0, length / 2].into_iter().filter_map(is_same).collect();
    if verdicts.contains(&false) || verdicts.is_empty() && !is_likely {
        return None;
    }
    let (FileOffset(offset), elf_address) =
        (text.file_offset, Some(ElfAddress(start.wrapping_sub(bias))));
    let extent =
        Extent { start, length, file_offset: offset + (start - text.start.0), elf_address };
    Some(Mapped { image: image.clone(), extent, is_anonymous: false })
}
