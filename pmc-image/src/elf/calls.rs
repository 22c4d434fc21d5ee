//! Reads the instruction before a return address: whether it is a call, and of what.

use super::{ElfFile, Machine};
use crate::ElfAddress;

const BRANCH_WITH_LINK: u32 = 0b10_0101;

impl ElfFile {
    /// Whether the bytes before `address` are a call instruction. `None` if the file does not
    /// hold them, or for a machine other than x86 and arm64.
    pub fn follows_call(&self, address: ElfAddress) -> Option<bool> {
        let before = self.code_before(address)?;
        // A file that stands in for another, with only its symbols, has zeros for code.
        if before.last_chunk() == Some(&[0u8; 8]) {
            return None;
        }
        match self.machine() {
            Machine::AMD64 | Machine::I386 => Some(ends_with_x86_call(before)),
            Machine::ARM64 => Some(
                address.0.is_multiple_of(4)
                    && before
                        .last_chunk()
                        .is_some_and(|&word| is_arm64_call(u32::from_le_bytes(word))),
            ),
            _ => None,
        }
    }

    /// Where the instruction before `address` leads, if it has the form of a direct call.
    pub(crate) fn call_target(&self, address: ElfAddress) -> Option<ElfAddress> {
        let (before, &last) = self.code_before(address)?.split_last_chunk()?;
        let word = i32::from_le_bytes(last);
        let distance = match self.machine() {
            Machine::AMD64 | Machine::I386 if before.last() == Some(&0xe8) => word,
            Machine::ARM64 if word.cast_unsigned() >> 26 == BRANCH_WITH_LINK => {
                (word << 6 >> 4) - 4
            }
            _ => return None,
        };
        Some(ElfAddress(address.0.wrapping_add_signed(distance.into())))
    }

    /// Whether `address` lies among the stubs that lead to functions in other files.
    pub(crate) fn is_in_stubs(&self, address: ElfAddress) -> bool {
        self.sections.iter().any(|section| {
            (section.header.sh_addr..section.end()).contains(&address.0)
                && (section.name.starts_with(b".plt") || section.name.starts_with(b".iplt"))
        })
    }

    /// The code from the start of its segment or section up to `address`.
    fn code_before(&self, address: ElfAddress) -> Option<&[u8]> {
        let length =
            |start: u64, size| address.0.checked_sub(start).filter(|&n| n > 0 && n <= size);
        if self.is_relocatable() {
            return self.sections.iter().filter(|section| section.is_code()).find_map(|section| {
                let length = length(section.header.sh_addr, section.header.sh_size)?;
                self.stored(section).get(..length as usize)
            });
        }
        self.code_segments().find_map(|segment| {
            self.slice(segment.p_offset, length(segment.p_vaddr, segment.p_filesz)?)
        })
    }
}

fn ends_with_x86_call(code: &[u8]) -> bool {
    // No image is so large that a direct call reaches beyond 256 MiB.
    let is_direct = matches!(code, [.., 0xe8, _, _, _, 0..=0x0f | 0xf0..=0xff]);
    is_direct
        || (2..=7.min(code.len()))
            .any(|length| indirect_call_length(&code[code.len() - length..]) == Some(length))
}

/// The length of the `FF /2` instruction at the start of `code`.
fn indirect_call_length(code: &[u8]) -> Option<usize> {
    let &[0xff, operand, ..] = code else { return None };
    let (mode, base) = (operand >> 6, operand & 7);
    let has_index_byte = mode != 3 && base == 4;
    let base = if has_index_byte { code.get(2)? & 7 } else { base };
    let displacement = match (mode, base) {
        (0, 5) | (2, _) => 4,
        (1, _) => 1,
        _ => 0,
    };
    (operand >> 3 & 7 == 2).then_some(2 + usize::from(has_index_byte) + displacement)
}

/// BL, or BLR with or without pointer authentication.
fn is_arm64_call(word: u32) -> bool {
    word >> 26 == BRANCH_WITH_LINK || word & 0xfeff_f000 == 0xd63f_0000
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn x86_calls_are_told_from_jumps() {
        let calls: [&[u8]; 6] = [
            b"\xe8\x10\x00\x00\x00",
            b"\xff\xd0",
            b"\xff\x50\x08",
            b"\xff\x54\x24\x08",
            b"\xff\x15\x00\x20\x00\x00",
            b"\xff\x14\xc5\x00\x20\x40\x00",
        ];
        let others: [&[u8]; 4] = [b"\xe9\x10\x00\x00\x00", b"\xff\xe0", b"\xff\x50", b"\x90\x90"];
        assert!(calls.into_iter().all(ends_with_x86_call));
        assert!(!others.into_iter().any(ends_with_x86_call));
    }

    #[test]
    fn arm64_calls_are_told_from_branches() {
        assert!([0x9400_0010, 0xd63f_0060, 0xd73f_0822].into_iter().all(is_arm64_call));
        assert!(![0x1400_0010, 0xd61f_0060, 0xd65f_03c0].into_iter().any(is_arm64_call));
    }
}
