//! Hands gimli the sections of a debug file and of the files that it refers to.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::sync::Arc;

use addr2line::SplitDwarfLoad;
use gimli::{Dwarf, DwarfPackage, DwoId, EndianSlice, RunTimeEndian};
use typed_arena::Arena;

use crate::ElfFile;
use crate::search::{Finder, Found};

pub type Reader<'a> = EndianSlice<'a, RunTimeEndian>;
type Failure = Box<dyn std::error::Error>;

pub struct Loader<'a> {
    finder: &'a Finder,
    debug: &'a Found,
    files: &'a Arena<ElfFile>,
    buffers: &'a Arena<Vec<u8>>,
    package: OnceCell<Option<DwarfPackage<Reader<'a>>>>,
}

impl<'a> Loader<'a> {
    pub fn new(
        finder: &'a Finder,
        debug: &'a Found,
        files: &'a Arena<ElfFile>,
        buffers: &'a Arena<Vec<u8>>,
    ) -> Self {
        Self { finder, debug, files, buffers, package: OnceCell::new() }
    }

    pub fn main(&self) -> Result<Dwarf<Reader<'a>>, Failure> {
        let mut dwarf = Dwarf::load(|id| section(&self.debug.file, Some(id.name()), self.buffers))?;
        if let Some(found) = self.finder.supplement(self.debug) {
            let file = self.files.alloc(found.file);
            let file = &*file;
            dwarf.load_sup(|id| section(file, Some(id.name()), self.buffers))?;
        }
        dwarf.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::Duplicates);
        Ok(dwarf)
    }

    /// The DWARF of a skeleton unit, from the image's package or from a file of its own.
    pub fn split_unit(&self, unit: &SplitDwarfLoad<Reader<'a>>) -> Option<Arc<Dwarf<Reader<'a>>>> {
        let package = self.package.get_or_init(|| {
            let file = &*self.files.alloc(self.finder.dwarf_package(self.debug)?.file);
            let empty = Reader::new(&[], file.endian());
            DwarfPackage::load(|id| section(file, id.dwo_name(), self.buffers), empty).ok()
        });
        let packaged = package.as_ref().and_then(|p| p.find_cu(unit.dwo_id, &unit.parent).ok()?);
        packaged.or_else(|| self.object(unit)).map(Arc::new)
    }

    fn object(&self, unit: &SplitDwarfLoad<Reader<'a>>) -> Option<Dwarf<Reader<'a>>> {
        let name = unit.path?.slice();
        let path = match unit.comp_dir {
            Some(folder) if !name.starts_with(b"/") => [folder.slice(), b"/", name].concat(),
            _ => name.to_vec(),
        };
        let check = |file: &ElfFile| match unit_id(file) {
            Some(id) if id == unit.dwo_id => Ok(()),
            found => Err(format!(
                "another build: it has unit id {}, the image has {:016x}",
                found.map_or("none".into(), |id| format!("{:016x}", id.0)),
                unit.dwo_id.0
            )),
        };
        let found = self.finder.dwarf_object(&path, unit.dwo_id.0, self.debug, &check)?;
        let file = &*self.files.alloc(found.file);
        let mut dwarf = Dwarf::load(|id| section(file, id.dwo_name(), self.buffers)).ok()?;
        dwarf.make_dwo(&unit.parent);
        Some(dwarf)
    }
}

fn unit_id(file: &ElfFile) -> Option<DwoId> {
    let buffers = Arena::new();
    let mut dwarf = Dwarf::load(|id| section(file, id.dwo_name(), &buffers)).ok()?;
    dwarf.file_type = gimli::DwarfFileType::Dwo;
    let mut headers = dwarf.units();
    std::iter::from_fn(|| headers.next().ok()?).find_map(|header| dwarf.unit(header).ok()?.dwo_id)
}

fn section<'a>(
    file: &'a ElfFile,
    name: Option<&str>,
    buffers: &'a Arena<Vec<u8>>,
) -> Result<Reader<'a>, Failure> {
    // These describe variables, types and macros: large, and never needed for frames. But a
    // package's index refers to them, and gimli checks that.
    let is_needed = |name: &&str| {
        ![".debug_loc", ".debug_mac", ".debug_types", ".debug_names"]
            .iter()
            .any(|unneeded| name.starts_with(unneeded))
            || file.section(".debug_cu_index").is_some()
    };
    let bytes = match name.filter(is_needed).map(|name| file.debug_section(name)).transpose()? {
        Some(Cow::Borrowed(bytes)) => bytes,
        Some(Cow::Owned(bytes)) => buffers.alloc(bytes),
        None => &[],
    };
    Ok(Reader::new(bytes, file.endian()))
}
