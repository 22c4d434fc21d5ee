//! Source lines and inlined functions from DWARF. Only the units that are hit are parsed.

mod declaration;
mod discriminators;
mod entries;
mod load;
mod spelling;

use std::collections::HashMap;
use std::sync::Arc;

use addr2line::{Context, LookupContinuation, LookupResult};
pub use declaration::Declaration;
use entries::{Entries, Entry};
use gimli::UnitOffset;
use load::{Loader, Reader};

use crate::search::{Finder, Found};
use crate::{ElfAddress, Outcome};

const MAX_INLINE_DEPTH: usize = 1024;

/// A function at an address, and the place in its source.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct SourceFrame {
    /// Its linkage name, not demangled, or else its name in the source, in C++ with its scopes.
    pub name: Option<Arc<str>>,
    /// The source file, as the compiler saw it.
    pub file: Option<Arc<str>>,
    /// The line; in a function that inlined the previous frame, the line of that call.
    pub line: Option<u32>,
    /// What tells blocks on that line apart, if it was asked for and there is one; else 0.
    pub discriminator: u32,
    /// Where the function itself is declared.
    pub declaration: Option<Declaration>,
}

/// For each address its frames, innermost first; none where DWARF says nothing.
pub(crate) fn source_frames(
    finder: &Finder,
    debug: &Found,
    addresses: &[ElfAddress],
    is_for_compiler: bool,
) -> Vec<Vec<SourceFrame>> {
    let (files, buffers) = Default::default();
    let loader = Loader::new(finder, debug, &files, &buffers);
    let unreadable = |reason: String| {
        finder.note("debug", "its DWARF".into(), Outcome::Refused(reason));
    };
    let dwarf = loader.main().map(Arc::new);
    let context = dwarf.and_then(|dwarf| Ok((Context::from_arc_dwarf(dwarf.clone())?, dwarf)));
    let Ok((context, dwarf)) = context.map_err(|error| unreadable(error.to_string())) else {
        return vec![Vec::new(); addresses.len()];
    };
    let mut frames = FrameReader {
        context: &context,
        loader: &loader,
        strings: Strings::default(),
        entries: Entries::new(&dwarf),
        declared: HashMap::new(),
        is_for_compiler,
    };
    let mut first_error = None;
    let frames = addresses.iter().map(|&address| {
        frames.at(address).unwrap_or_else(|error| {
            first_error.get_or_insert(error);
            Vec::new()
        })
    });
    let mut frames: Vec<Vec<_>> = frames.collect();
    if is_for_compiler {
        let found = discriminators::of_lines(&dwarf, addresses, debug.file.is_relocatable());
        for (innermost, address) in frames.iter_mut().map(|own| own.first_mut()).zip(addresses) {
            if let Some((frame, &discriminator)) = innermost.zip(found.get(address)) {
                frame.discriminator = discriminator;
            }
        }
    }
    if let Some(error) = first_error {
        unreadable(error.to_string());
    }
    frames
}

struct FrameReader<'c, 'a> {
    context: &'c Context<Reader<'a>>,
    loader: &'c Loader<'a>,
    strings: Strings,
    entries: Entries<'c, 'a>,
    /// By where a unit lies in memory, and the offset of a function's entry in it.
    declared: HashMap<(usize, UnitOffset), Declared>,
    is_for_compiler: bool,
}

#[derive(Clone, Default)]
struct Declared {
    place: Option<Declaration>,
    full_name: Option<Arc<str>>,
    /// For an inlined copy, that of its call.
    discriminator: u32,
}

impl<'a> FrameReader<'_, 'a> {
    fn at(&mut self, address: ElfAddress) -> gimli::Result<Vec<SourceFrame>> {
        let mut found = self.complete(self.context.find_frames(address.0))?;
        let unit = self.complete(self.context.find_dwarf_and_unit(address.0));
        let (mut frames, mut of_call) = (Vec::new(), 0);
        while let Some(frame) = found.next()? {
            if frames.len() == MAX_INLINE_DEPTH {
                return Ok(Vec::new());
            }
            let name = frame.function.map(|function| function.name.slice());
            let declared = unit.zip(frame.dw_die_offset).map(|(unit, offset)| {
                let read = || {
                    let entry = Entry::new(unit, offset)?;
                    let is_plain =
                        !self.is_for_compiler && name.is_some_and(|name| !name.starts_with(b"_Z"));
                    let full_name = is_plain.then(|| spelling::full_name(&self.entries, &entry));
                    let place = declaration::of(&self.entries, &entry);
                    let discriminator =
                        if self.is_for_compiler { discriminators::of_call(&entry) } else { 0 };
                    Some(Declared {
                        place,
                        full_name: full_name.flatten().map(Into::into),
                        discriminator,
                    })
                };
                let known = self.declared.entry((std::ptr::from_ref(unit.unit).addr(), offset));
                known.or_insert_with(|| read().unwrap_or_default()).clone()
            });
            let Declared { place: declaration, full_name, discriminator } =
                declared.unwrap_or_default();
            let (location, strings) = (frame.location.as_ref(), &mut self.strings);
            frames.push(SourceFrame {
                name: full_name.or_else(|| Some(strings.share(name?))),
                file: location.and_then(|at| at.file).map(|file| strings.share(file.as_bytes())),
                line: location.and_then(|at| at.line),
                discriminator: std::mem::replace(&mut of_call, discriminator),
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
