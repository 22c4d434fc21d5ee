//! Where a function is declared, which tells apart two that have one name.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::rc::Rc;
use std::sync::Arc;

use gimli::{AttributeValue, DebugInfoOffset, Dwarf, Unit, UnitHeader, UnitOffset, UnitRef};

use super::load::Reader;

/// An inlined copy refers to the abstract function, and that to a declaration in a class.
const MAX_REFERENCES: usize = 4;

/// The place of a function in the source.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Declaration {
    /// The file's path without `.` and `..`, as units reach one header by different paths. It is
    /// empty if DWARF does not tell.
    pub file: Arc<str>,
    /// The line.
    pub line: u64,
}

impl Declaration {
    /// The last part of its file's path.
    pub fn base_name(&self) -> &str {
        self.file.rsplit('/').next().unwrap_or_default()
    }
}

/// Follows references between units, which link-time optimisation and dwz make.
#[derive(Default)]
pub struct Declarations<'a> {
    main: Units<'a>,
    supplement: Units<'a>,
}

#[derive(Default)]
struct Units<'a> {
    headers: OnceCell<Vec<UnitHeader<Reader<'a>>>>,
    parsed: HashMap<usize, Rc<Unit<Reader<'a>>>>,
}

impl<'a> Units<'a> {
    fn find(
        &mut self,
        dwarf: &Dwarf<Reader<'a>>,
        offset: DebugInfoOffset,
    ) -> Option<(Rc<Unit<Reader<'a>>>, UnitOffset)> {
        let headers = self.headers.get_or_init(|| {
            let mut headers = dwarf.units();
            std::iter::from_fn(|| headers.next().ok()?).collect()
        });
        let after = headers.partition_point(|header| header.offset().0 <= offset.0);
        let header = headers.get(after.checked_sub(1)?)?;
        let unit = match self.parsed.entry(after) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(dwarf.unit(*header).ok()?.into()),
        };
        Some((unit.clone(), offset.to_unit_offset(header)?))
    }
}

impl<'a> Declarations<'a> {
    /// That of the function whose entry is at `offset`.
    pub fn find(
        &mut self,
        unit: UnitRef<'_, Reader<'a>>,
        mut offset: UnitOffset,
    ) -> Option<Declaration> {
        let mut dwarf = unit.dwarf;
        let mut is_in_supplement = false;
        let mut other_unit = None::<Rc<Unit<Reader<'a>>>>;
        let (mut file, mut line) = (None, None);
        for _ in 0..MAX_REFERENCES {
            let current = UnitRef::new(dwarf, other_unit.as_deref().unwrap_or(unit.unit));
            let entry = current.entry(offset).ok()?;
            line = line.or_else(|| entry.attr_value(gimli::DW_AT_decl_line)?.udata_value());
            file = file.or_else(|| file_name(current, entry.attr_value(gimli::DW_AT_decl_file)?));
            let reference = entry
                .attr_value(gimli::DW_AT_abstract_origin)
                .or_else(|| entry.attr_value(gimli::DW_AT_specification));
            let elsewhere = match reference {
                _ if file.is_some() && line.is_some() => break,
                Some(AttributeValue::UnitRef(next)) => {
                    offset = next;
                    continue;
                }
                Some(AttributeValue::DebugInfoRef(next)) if dwarf.file_type == MAIN_FILE => next,
                Some(AttributeValue::DebugInfoRefSup(next)) => {
                    dwarf = dwarf.sup()?;
                    is_in_supplement = true;
                    next
                }
                _ => break,
            };
            let units = if is_in_supplement { &mut self.supplement } else { &mut self.main };
            let (found, next) = units.find(dwarf, elsewhere)?;
            other_unit = Some(found);
            offset = next;
        }
        Some(Declaration { file: file.unwrap_or_default(), line: line? })
    }
}

const MAIN_FILE: gimli::DwarfFileType = gimli::DwarfFileType::Main;

fn file_name<'a>(
    unit: UnitRef<'_, Reader<'a>>,
    value: AttributeValue<Reader<'a>>,
) -> Option<Arc<str>> {
    let AttributeValue::FileIndex(index) = value else { return None };
    let header = unit.line_program.as_ref()?.header();
    let file = header.file(index)?;
    let text = |value| Some(unit.attr_string(value).ok()?.slice());
    // Folder 0 is the unit's own.
    let folder = file.directory(header).filter(|_| file.directory_index() != 0).and_then(text);
    let paths = [unit.comp_dir.map(|own| own.slice()), folder, Some(text(file.path_name())?)];
    let mut parts = Vec::new();
    for path in paths.into_iter().flatten() {
        if path.starts_with(b"/") {
            parts = vec![&b""[..]];
        }
        for part in path.split(|&byte| byte == b'/').filter(|part| !matches!(*part, b"" | b".")) {
            if part != b".." || parts.pop_if(|last| !matches!(*last, b"" | b"..")).is_none() {
                parts.push(part);
            }
        }
    }
    Some(String::from_utf8_lossy(&parts.join(&b'/')).into())
}
