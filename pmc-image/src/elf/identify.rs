//! What tells one build of a file from another, and what points to its debug files.

use goblin::elf::header::{EI_OSABI, ELFOSABI_FREEBSD};
use goblin::elf::note::NT_GNU_BUILD_ID;
use goblin::elf::program_header::PT_NOTE;
use goblin::elf::section_header::SHT_NOTE;

use super::{ElfFile, until_nul};

const MAX_NOTE_AREAS: usize = 64;
const MAX_NOTES: usize = 256;

struct Note<'a> {
    owner: &'a [u8],
    kind: u64,
    content: &'a [u8],
}

impl ElfFile {
    /// The GNU build id.
    pub fn build_id(&self) -> Option<&[u8]> {
        let is_id =
            |note: &Note<'_>| note.owner == b"GNU" && note.kind == u64::from(NT_GNU_BUILD_ID);
        self.notes().find(is_id).map(|note| note.content).filter(|id| (1..=64).contains(&id.len()))
    }

    /// The CRC-32 of the executable sections, which stripping leaves as they are. `None` if the
    /// file does not hold them, as a debug file does not.
    pub fn code_checksum(&self) -> Option<u32> {
        let (mut sum, mut length) = (crc32fast::Hasher::new(), 0);
        for section in self.sections.iter().filter(|section| section.is_code()) {
            length += self.stored(section).len();
            if length > self.bytes.len() {
                return None;
            }
            sum.update(self.stored(section));
        }
        (length > 0).then(|| sum.finalize())
    }

    pub(crate) fn is_for_freebsd(&self) -> bool {
        self.header.e_ident[EI_OSABI] == ELFOSABI_FREEBSD
            || self.notes().any(|note| note.owner == b"FreeBSD")
    }

    /// The name of the debug file, and the CRC-32 of all of it.
    pub(crate) fn debug_link(&self) -> Option<(&[u8], u32)> {
        let link = self.stored(self.section(".gnu_debuglink")?);
        let name = until_nul(link);
        Some((name, self.number(link.get((name.len() + 1).next_multiple_of(4)..)?, 4)? as u32))
    }

    /// The path and build id of the file into which dwz moved shared DWARF.
    pub(crate) fn supplement_link(&self) -> Option<(&[u8], &[u8])> {
        if let Some(section) = self.section(".gnu_debugaltlink") {
            let link = self.stored(section);
            let path = until_nul(link);
            return Some((path, link.get(path.len() + 1..)?));
        }
        self.debug_sup().filter(|(path, _)| !path.is_empty())
    }

    /// What a [`Self::supplement_link`] must hold to mean this file.
    pub(crate) fn supplement_id(&self) -> Option<&[u8]> {
        self.build_id().or_else(|| Some(self.debug_sup()?.1))
    }

    /// DWARF 5's form of the link: a version, a flag, the path, and an id behind its length.
    fn debug_sup(&self) -> Option<(&[u8], &[u8])> {
        let link = self.stored(self.section(".debug_sup")?).get(3..)?;
        let path = until_nul(link);
        Some((path, link.get(path.len() + 2..)?))
    }

    /// The bounds of the executable sections, which a file shares with its debug file.
    pub(crate) fn code_bounds(&self) -> Vec<(u64, u64)> {
        let code = self.sections.iter().filter(|section| section.is_code());
        code.map(|section| (section.header.sh_addr, section.header.sh_size)).collect()
    }

    /// From the first byte of the executable sections to the end of the last.
    pub fn code_span(&self) -> Option<std::ops::Range<crate::ElfAddress>> {
        let code = self.sections.iter().filter(|section| section.is_code());
        let start = code.clone().map(|section| section.header.sh_addr).min()?;
        Some(crate::ElfAddress(start)..crate::ElfAddress(code.map(|section| section.end()).max()?))
    }

    fn notes(&self) -> impl Iterator<Item = Note<'_>> {
        let sections = self.sections.iter().map(|section| &section.header);
        let sections = sections.filter(|header| header.sh_type == SHT_NOTE);
        let segments = self.segments.iter().filter(|segment| segment.p_type == PT_NOTE);
        (sections.map(|header| (header.sh_offset, header.sh_size, header.sh_addralign)))
            .chain(segments.map(|segment| (segment.p_offset, segment.p_filesz, segment.p_align)))
            .take(MAX_NOTE_AREAS)
            .flat_map(move |(offset, size, align)| {
                let mut rest = self.slice(offset, size).unwrap_or_default();
                let align = if align == 8 { 8 } else { 4 };
                std::iter::from_fn(move || self.next_note(&mut rest, align)).take(MAX_NOTES)
            })
    }

    fn next_note<'a>(&self, rest: &mut &'a [u8], align: usize) -> Option<Note<'a>> {
        let word = |index: usize| self.number(rest.get(4 * index..)?, 4);
        let owner = rest.get(12..)?.get(..word(0)? as usize)?;
        let content_at = (12 + owner.len()).next_multiple_of(align);
        let content = rest.get(content_at..)?.get(..word(1)? as usize)?;
        let note = Note { owner: until_nul(owner), kind: word(2)?, content };
        *rest =
            rest.get((content_at + content.len()).next_multiple_of(align)..).unwrap_or_default();
        Some(note)
    }
}
