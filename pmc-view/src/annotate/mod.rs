//! A function's instructions and source lines, with their samples.

pub(crate) mod disassemble;
mod print;

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use disassemble::{Instruction, disassemble};
use pmc_image::{ElfAddress, Image, Search, SourceFrame, demangle};
use pmc_profile::{Frame, Profile};

use crate::text::lossy;
use crate::{By, Error, Format, Style, top};

/// How to annotate.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Write x86 instructions as Intel does, not as AT&T does.
    pub intel_syntax: bool,
    /// Where source files are.
    pub searches: Vec<Search>,
}

/// The samples taken at an address, and those taken in what it called.
type Hits = BTreeMap<u64, [u64; 2]>;

struct Listing<'a> {
    /// Any of the function's frames.
    frame: &'a Frame,
    lines: Vec<Line>,
    has_code: bool,
}

struct Line {
    instruction: Instruction,
    hits: [u64; 2],
    /// Innermost first.
    source: Vec<SourceFrame>,
}

/// Writes each function that `name` means, and each that has it inlined. `profile` must have
/// [`Detail::Address`](pmc_profile::Detail::Address). Returns warnings.
pub fn write(
    profile: &Profile,
    name: &str,
    options: &Options,
    style: &Style,
    out: &mut dyn Write,
) -> Result<Vec<String>, Error> {
    let listings = listings(profile, name, options);
    if listings.is_empty() {
        let lines = top::lines(profile, &By::Function);
        let wanted = name.to_lowercase();
        let mut others: Vec<_> =
            lines.iter().filter(|line| line.key.name.to_lowercase().contains(&wanted)).collect();
        let which = if others.is_empty() { "the busiest are" } else { "there is" };
        others.extend(lines.iter().take(if others.is_empty() { 8 } else { 0 }));
        let names: Vec<_> = others.iter().take(8).map(|line| &*line.key.name).collect();
        return Err(Error::Lacking(format!(
            "no sample has a function called {name} with an address; {which}: {}",
            names.join(", ")
        )));
    }
    let without_code = listings
        .iter()
        .filter(|listing| !listing.has_code)
        .filter_map(|listing| listing.frame.image.as_deref());
    let mut warnings: BTreeSet<_> = without_code
        .map(|path| format!("no x86 or arm64 code of {path} is at hand, so only its sampled addresses are shown; give --sysroot DIR or an archive"))
        .collect();
    match style.format {
        Format::Text => warnings.extend(print::text(&listings, profile, options, style, out)?),
        format => print::data(&listings, profile, format, out)?,
    }
    Ok(warnings.into_iter().collect())
}

/// Whether [`write()`] would list a function of the kernel.
pub fn lists_kernel_code(profile: &Profile, name: &str) -> bool {
    let name = demangle(name);
    profile.frames().iter().any(|frame| frame.is_kernel && is_called(frame, &name))
}

/// A C++ function may be given without its parameters.
fn is_called(frame: &Frame, name: &str) -> bool {
    frame.name.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('('))
}

fn listings<'a>(profile: &'a Profile, name: &str, options: &Options) -> Vec<Listing<'a>> {
    let name = demangle(name);
    let wanted: Vec<_> = profile.frames().iter().map(|frame| is_called(frame, &name)).collect();
    let image_of = |frame: &Frame| {
        profile.images().iter().position(|used| {
            frame.image.as_deref() == Some(&lossy(&used.image.identity().path))
                && frame.build_id.as_deref() == used.image.build_id().map(hex::encode).as_deref()
        })
    };
    // By image and bounds.
    let mut functions = BTreeMap::<(usize, u64, u64), (&Frame, Hits)>::new();
    let mut images = BTreeMap::new();
    let mut visit = |only_wanted: bool| {
        for row in profile.rows() {
            let mut seen = BTreeSet::new();
            let stack = profile.frame_indices(row);
            let mut calls =
                stack.chunk_by(|_, &inner| profile.frames()[inner as usize].is_inlined).peekable();
            while let Some(call) = calls.next() {
                let (frame, is_caller) =
                    (&profile.frames()[call[0] as usize], calls.peek().is_some());
                if only_wanted && !call.iter().any(|&frame| wanted[frame as usize]) {
                    continue;
                }
                let image = *images
                    .entry((&frame.image, &frame.build_id))
                    .or_insert_with(|| image_of(frame));
                let Some((image, address)) = image.zip(frame.address) else { continue };
                let address = address.saturating_sub(is_caller.into());
                let function = profile.images()[image].image.function_at(ElfAddress(address)).0;
                let function = function.filter(|_| {
                    !matches!(profile.images()[image].fit, pmc_profile::Fit::Refused(_))
                });
                let key = function.map_or((image, address, 0), |function| {
                    (image, function.start.0, function.size)
                });
                if only_wanted {
                    functions.entry(key).or_insert((frame, Hits::new()));
                } else if let Some((_, hits)) =
                    functions.get_mut(&key).filter(|_| seen.insert((image, address, is_caller)))
                {
                    hits.entry(address).or_default()[usize::from(is_caller)] += row.samples;
                }
            }
        }
    };
    visit(true);
    visit(false);
    let list = |((image, start, size), (frame, hits)): ((usize, u64, u64), (&'a Frame, Hits))| {
        list(
            &profile.images()[image].image,
            start..start.saturating_add(size),
            frame,
            hits,
            options,
        )
    };
    let mut listings: Vec<_> = functions.into_iter().map(list).collect();
    listings.sort_by_key(|listing| std::cmp::Reverse(listing.samples(0)));
    listings
}

fn list<'a>(
    image: &Image,
    range: std::ops::Range<u64>,
    frame: &'a Frame,
    hits: Hits,
    options: &Options,
) -> Listing<'a> {
    let mut instructions = disassemble(image, range, options.intel_syntax).unwrap_or_default();
    let (has_code, end) =
        (!instructions.is_empty(), instructions.last().map_or(0, |last| last.addresses.end));
    let bare = |(&address, _): (&u64, _)| Instruction {
        addresses: address..address.saturating_add(1),
        text: String::new(),
    };
    instructions.extend(hits.range(end..).map(bare));
    let starts: Vec<_> =
        instructions.iter().map(|instruction| ElfAddress(instruction.addresses.start)).collect();
    let line = |(instruction, source): (Instruction, _)| {
        let inside = hits.range(instruction.addresses.clone());
        Line {
            hits: [0, 1].map(|kind| inside.clone().map(|hit| hit.1[kind]).sum()),
            instruction,
            source,
        }
    };
    Listing {
        frame,
        lines: instructions.into_iter().zip(image.source_frames(&starts)).map(line).collect(),
        has_code,
    }
}

impl Listing<'_> {
    fn samples(&self, kind: usize) -> u64 {
        self.lines.iter().map(|line| line.hits[kind]).sum()
    }
}

impl Line {
    fn place(&self) -> Option<(&str, u32)> {
        self.source.first().and_then(|frame| frame.file.as_deref().zip(frame.line))
    }

    /// The functions that were inlined here, outermost first.
    fn inlined(&self) -> Vec<String> {
        let names =
            self.source.iter().rev().skip(1).map(|frame| frame.name.as_deref().unwrap_or("?"));
        names.map(|name| demangle(name).into()).collect()
    }
}
