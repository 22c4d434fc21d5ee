//! Where a function is declared, which tells apart two that have one name.

use std::sync::Arc;

use gimli::{AttributeValue, UnitRef};

use super::entries::{Entries, Entry};
use super::load::Reader;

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

/// That of the function whose entry is `function`.
pub fn of<'a>(entries: &Entries<'_, 'a>, function: &Entry<'_, 'a>) -> Option<Declaration> {
    let (mut file, mut line) = (None, None);
    for entry in entries.origins(function) {
        line = line.or_else(|| entry.value(gimli::DW_AT_decl_line)?.udata_value());
        file = file.or_else(|| file_name(entry.unit(), entry.value(gimli::DW_AT_decl_file)?));
        if file.is_some() && line.is_some() {
            break;
        }
    }
    Some(Declaration { file: file.unwrap_or_default(), line: line? })
}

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
