//! Source lines and inlined functions from DWARF. Only the units that are hit are parsed.

mod load;

use std::collections::HashMap;
use std::sync::Arc;

use addr2line::{Context, LookupContinuation, LookupResult};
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
    let mut strings = Strings::default();
    let mut first_error = None;
    let frames = addresses.iter().map(|&address| {
        frames_at(&context, &loader, &mut strings, address).unwrap_or_else(|error| {
            first_error.get_or_insert(error);
            Vec::new()
        })
    });
    let frames = frames.collect();
    first_error.into_iter().for_each(|error| unreadable(error.to_string()));
    frames
}

fn frames_at<'a>(
    context: &Context<Reader<'a>>,
    loader: &Loader<'a>,
    strings: &mut Strings,
    address: ElfAddress,
) -> gimli::Result<Vec<SourceFrame>> {
    let mut lookup = context.find_frames(address.0);
    let mut found = loop {
        match lookup {
            LookupResult::Output(frames) => break frames?,
            LookupResult::Load { load, continuation } => {
                lookup = continuation.resume(loader.split_unit(&load));
            }
        }
    };
    let mut frames = Vec::new();
    while let Some(frame) = found.next()? {
        if frames.len() == MAX_INLINE_DEPTH {
            return Ok(Vec::new());
        }
        let location = frame.location.as_ref();
        frames.push(SourceFrame {
            name: frame.function.map(|function| strings.share(function.name.slice())),
            file: location.and_then(|at| at.file).map(|file| strings.share(file.as_bytes())),
            line: location.and_then(|at| at.line),
        });
    }
    Ok(frames)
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
