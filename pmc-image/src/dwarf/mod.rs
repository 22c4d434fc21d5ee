//! Source lines and inlined functions from DWARF. Only the units that are hit are parsed.

mod declaration;
mod load;

use std::collections::HashMap;
use std::sync::Arc;

use addr2line::{Context, LookupContinuation, LookupResult};
pub use declaration::Declaration;
use declaration::Declarations;
use gimli::UnitOffset;
use load::{Loader, Reader};

use crate::search::{Finder, Found};
use crate::{ElfAddress, Outcome};

const MAX_INLINE_DEPTH: usize = 1024;

/// A function at an address, and the place in its source.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct SourceFrame {
    /// Its linkage name, not demangled, or else its plain name.
    pub name: Option<Arc<str>>,
    /// The source file, as the compiler saw it.
    pub file: Option<Arc<str>>,
    /// The line; in a function that inlined the previous frame, the line of that call.
    pub line: Option<u32>,
    /// Where the function itself is declared.
    pub declaration: Option<Declaration>,
}

/// For each address its frames, innermost first; none where DWARF says nothing.
pub(crate) fn source_frames(
    finder: &Finder,
    debug: &Found,
    addresses: &[ElfAddress],
) -> Vec<Vec<SourceFrame>> {
    let (files, buffers) = Default::default();
    let loader = Loader::new(finder, debug, &files, &buffers);
    let unreadable = |reason: String| {
        finder.note("debug", "its DWARF".into(), Outcome::Refused(reason));
    };
    let context = loader.main().and_then(|dwarf| Ok(Context::from_dwarf(dwarf)?));
    let Ok(context) = context.map_err(|error| unreadable(error.to_string())) else {
        return vec![Vec::new(); addresses.len()];
    };
    let mut frames = FrameReader {
        context: &context,
        loader: &loader,
        strings: Strings::default(),
        declarations: Declarations::default(),
        declared: HashMap::new(),
    };
    let mut first_error = None;
    let frames = addresses.iter().map(|&address| {
        frames.at(address).unwrap_or_else(|error| {
            first_error.get_or_insert(error);
            Vec::new()
        })
    });
    let frames = frames.collect();
    if let Some(error) = first_error {
        unreadable(error.to_string());
    }
    frames
}

struct FrameReader<'c, 'a> {
    context: &'c Context<Reader<'a>>,
    loader: &'c Loader<'a>,
    strings: Strings,
    declarations: Declarations<'a>,
    /// By where a unit lies in memory, and the offset of a function's entry in it.
    declared: HashMap<(usize, UnitOffset), Option<Declaration>>,
}

impl<'a> FrameReader<'_, 'a> {
    fn at(&mut self, address: ElfAddress) -> gimli::Result<Vec<SourceFrame>> {
        let mut found = self.complete(self.context.find_frames(address.0))?;
        let unit = self.complete(self.context.find_dwarf_and_unit(address.0));
        let mut frames = Vec::new();
        while let Some(frame) = found.next()? {
            if frames.len() == MAX_INLINE_DEPTH {
                return Ok(Vec::new());
            }
            let declaration = unit.zip(frame.dw_die_offset).and_then(|(unit, entry)| {
                let known = self.declared.entry((std::ptr::from_ref(unit.unit).addr(), entry));
                known.or_insert_with(|| self.declarations.find(unit, entry)).clone()
            });
            let (location, strings) = (frame.location.as_ref(), &mut self.strings);
            frames.push(SourceFrame {
                name: frame.function.map(|function| strings.share(function.name.slice())),
                file: location.and_then(|at| at.file).map(|file| strings.share(file.as_bytes())),
                line: location.and_then(|at| at.line),
                declaration,
            });
        }
        Ok(frames)
    }

    /// Gives a lookup the split DWARF that it asks for.
    fn complete<L: LookupContinuation<Buf = Reader<'a>>>(
        &self,
        mut lookup: LookupResult<L>,
    ) -> L::Output {
        loop {
            match lookup {
                LookupResult::Output(output) => return output,
                LookupResult::Load { load, continuation } => {
                    lookup = continuation.resume(self.loader.split_unit(&load));
                }
            }
        }
    }
}

/// Shares strings by where they lie, which stays the same while their context lives.
#[derive(Default)]
struct Strings(HashMap<(usize, usize), Arc<str>>);

impl Strings {
    fn share(&mut self, bytes: &[u8]) -> Arc<str> {
        let entry = self.0.entry((bytes.as_ptr().addr(), bytes.len()));
        entry.or_insert_with(|| String::from_utf8_lossy(bytes).into()).clone()
    }
}
