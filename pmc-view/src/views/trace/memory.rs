//! The memory image of a traced process, from a log, a listing of its mappings, or ELF files.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use pmc_image::{
    ElfAddress, ElfFile, FileOffset, Identity, Image, Outcome, PageSize, Role, RuntimeAddress,
    Search, demangle,
};
use pmc_output::text::lossy;
use pmc_profile::{MappedCode, Recording};
use pmc_trace::{Code, Memory};

use crate::error::Error;

#[derive(Clone, Debug)]
struct Region {
    addresses: Range<u64>,
    image: Arc<Image>,
    file_offset: Option<u64>,
    elf_address: Option<u64>,
}

/// The executable mappings of a process. Where they overlap, the one that was added later counts.
#[derive(Clone, Debug, Default)]
pub struct Space(Vec<Region>);

impl Space {
    /// Adds mappings of a log.
    pub fn add_logged(&mut self, recording: &Recording, mappings: &[MappedCode]) {
        self.0.extend(mappings.iter().map(|mapping| Region {
            addresses: mapping.addresses.clone(),
            image: recording.image(mapping.image).image.clone(),
            file_offset: mapping.file_offset.map(|offset| offset.0),
            elf_address: mapping.elf_address.map(|address| address.0),
        }));
    }

    /// Adds the executable mappings in the text of `/proc/PID/maps` or of `procstat -v`, and
    /// returns their number. The second has no offsets, so those come from the program headers.
    pub fn add_listed(&mut self, listing: &str, search: &Arc<Search>) -> usize {
        let before = self.0.len();
        for (addresses, offset, path) in listing.lines().filter_map(parse_line) {
            let known = self
                .0
                .iter()
                .rev()
                .take(16)
                .find(|region| region.image.identity().path == path.as_bytes());
            let image = known.map_or_else(
                || Image::new(Identity::new(path.as_bytes(), Role::User), search.clone()).into(),
                |region| region.image.clone(),
            );
            let (file, length) = (image.file(), addresses.end - addresses.start);
            let derived = || {
                let code = file?.place_at_bias(
                    file?.bias_from_mapping(RuntimeAddress(addresses.start), PageSize::SMALLEST)?,
                    PageSize::SMALLEST,
                );
                code.iter()
                    .find(|code| code.start.0 == addresses.start)
                    .map(|code| code.file_offset.0)
            };
            let file_offset = offset.or_else(derived);
            let elf_address = file
                .zip(file_offset)
                .and_then(|(file, offset)| file.address_of_mapping(FileOffset(offset), length))
                .map(|address| address.0);
            self.0.push(Region { addresses, image, file_offset, elf_address });
        }
        self.0.len() - before
    }

    /// Adds the code of an ELF file. One that is position-independent is loaded at `base`.
    pub fn add_file(&mut self, path: &Path, base: u64, search: &Arc<Search>) -> Result<(), Error> {
        let name = path.display().to_string();
        let file = ElfFile::open(path)
            .map_err(|error| Error::BadImage { path: path.into(), reason: error.to_string() })?;
        let code = file.place_at_bias(
            if file.is_position_independent() { base } else { 0 },
            PageSize::SMALLEST,
        );
        let mut image = Image::new(Identity::new(name.as_bytes(), Role::User), search.clone());
        image.set_file(file, &name);
        let image = Arc::new(image);
        self.0.extend(code.into_iter().map(|code| Region {
            addresses: code.start.0..code.start.0.saturating_add(code.length),
            image: image.clone(),
            file_offset: Some(code.file_offset.0),
            elf_address: Some(code.elf_address.0),
        }));
        Ok(())
    }

    /// Adds all of another's.
    pub fn add(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    fn region(&self, address: u64) -> Option<&Region> {
        self.0.iter().rev().find(|region| region.addresses.contains(&address))
    }

    pub(super) fn is_entry_point(&self, address: u64) -> bool {
        self.region(address).is_some_and(|region| {
            let own = region
                .elf_address
                .map(|start| start.wrapping_add(address - region.addresses.start));
            region.image.file().is_some_and(|file| own == Some(file.entry().0))
        })
    }

    /// The function at `address`, as `folded` would name it, and how far into it that is.
    pub(super) fn function(&self, address: u64, must_demangle: bool) -> (String, u64) {
        let Some(region) = self.region(address) else { return ("[unknown]".into(), 0) };
        let own = (address - region.addresses.start).wrapping_add(region.elf_address.unwrap_or(0));
        let function = region.elf_address.and_then(|_| region.image.function_at(ElfAddress(own)).0);
        let (start, name) = function
            .map_or((own, String::new()), |function| (function.start.0, lossy(function.name)));
        let name = match name {
            name if name.is_empty() => {
                format!("{}+{start:#x}", lossy(region.image.identity().base_name()))
            }
            name if must_demangle => demangle(&name).into(),
            name => name,
        };
        (name, own - start)
    }

    /// The mapping that holds `address`, in words, and why its file was refused if it was.
    pub(super) fn describe(&self, address: u64) -> Option<(String, Option<String>)> {
        let Region { addresses: Range { start, end }, image, file_offset, .. } =
            self.region(address)?;
        let offset =
            file_offset.map_or(String::new(), |offset| format!(" from offset {offset:#x}"));
        let refusal = image.attempts().into_iter().find_map(|attempt| match attempt.outcome {
            Outcome::Refused(reason) if attempt.part == "image" => {
                Some(format!("{} is {reason}", attempt.place))
            }
            _ => None,
        });
        Some((format!("{start:#x}-{end:#x} of {}{offset}", lossy(&image.identity().path)), refusal))
    }
}

impl Memory for Space {
    fn code_at(&self, address: u64) -> Code<'_> {
        // Generated code has no file that could be missing.
        let has_file =
            |region: &&Region| !matches!(region.image.identity().role, Role::Anonymous(_));
        let Some(region) = self.region(address).filter(has_file) else { return Code::Unmapped };
        let offset = region.file_offset.and_then(|offset| {
            usize::try_from(offset.checked_add(address - region.addresses.start)?).ok()
        });
        match region.image.bytes().zip(offset).and_then(|(bytes, offset)| bytes.get(offset..)) {
            Some(bytes) => Code::Bytes(
                &bytes[..(bytes.len() as u64).min(region.addresses.end - address) as usize],
            ),
            None => Code::Missing,
        }
    }
}

/// The addresses, file offset and path of an executable mapping of a file.
fn parse_line(line: &str) -> Option<(Range<u64>, Option<u64>, &str)> {
    let hex = |text: &str| u64::from_str_radix(text.trim_start_matches("0x"), 16).ok();
    let words: Vec<_> = line.split_whitespace().take(10).collect();
    let after = |count: usize| {
        words[..count].iter().fold(line, |rest, word| &rest.trim_start()[word.len()..]).trim()
    };
    let (start, end, access, offset, path) = match words[..] {
        [range, access, offset, _, _, ..] if range.contains('-') => {
            let (start, end) = range.split_once('-')?;
            (start, end, access, Some(hex(offset)?), after(5))
        }
        [_, start, end, access, _, _, _, _, _, _] => (start, end, access, None, after(10)),
        _ => return None,
    };
    Some((hex(start)?..hex(end)?, offset, path))
        .filter(|(addresses, ..)| access.contains('x') && !addresses.is_empty() && !path.is_empty())
}
