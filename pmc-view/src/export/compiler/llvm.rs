//! LLVM's sample profile, as text. Its counts follow the rules of llvm-profgen.
//!
//! A function's line is `NAME:TOTAL:CALLS`. Under it, `OFFSET[.DISCRIMINATOR]: COUNT [CALLEE:COUNT]...`
//! is of the line so far after its declaration, and `OFFSET: NAME:TOTAL` begins an inlined call.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, Write};
use std::sync::Arc;

use pmc_image::{ElfAddress, SourceFrame};
use pmc_output::text::printable;

use super::flow::Executed;
use super::recorded::{Recorded, paths};
use crate::error::Error;
use crate::render::listing::Flow;

/// A program has this symbol if its discriminators are to be kept whole.
const FLOW_SENSITIVE: &[u8] = b"__llvm_fs_discriminator__";

type Name = Arc<str>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Line {
    offset: u16,
    discriminator: u32,
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.discriminator {
            0 => write!(f, "{}", self.offset),
            own => write!(f, "{}.{own}", self.offset),
        }
    }
}

#[derive(Default)]
struct Body {
    count: u64,
    callees: BTreeMap<Name, u64>,
}

/// A function, or one inlined copy of it.
#[derive(Default)]
struct Function {
    /// The bytes of code that ran, by which LLVM decides what to inline.
    total: u64,
    calls: u64,
    lines: BTreeMap<Line, Body>,
    inlined: BTreeMap<(Line, Name), Function>,
}

#[derive(Default)]
struct Builder {
    functions: BTreeMap<Name, Function>,
    keeps_discriminators: bool,
}

/// LLVM packs three numbers into one. The first is the discriminator proper, and the second says
/// how many copies of the code an optimisation made.
fn unpack(discriminator: u32) -> (u32, u64) {
    let first = |bits: u32| match (bits & 1, bits & 0x40) {
        (1, _) => (0, bits >> 1),
        (_, 0) => (bits >> 1 & 0x1f, bits >> 7),
        _ => (bits >> 2 & 0xfe0 | bits >> 1 & 0x1f, bits >> 14),
    };
    let (base, rest) = first(discriminator);
    (base, first(rest).0.max(1).into())
}

/// The name by which LLVM looks a function up, unless its reader would take that for something else.
fn name_of(frame: &SourceFrame) -> Option<Name> {
    let is_plain = |name: &&Name| {
        printable(name) == ***name
            && name.starts_with(|c: char| !c.is_ascii_digit() && !" #[!".contains(c))
    };
    frame.name.as_ref().filter(is_plain).cloned()
}

impl Builder {
    /// `frames` are innermost first. Returns their line, and the copies that were made of its code.
    fn body(&mut self, frames: &[SourceFrame], bytes: u64) -> Option<(&mut Body, u64)> {
        let keeps_discriminators = self.keeps_discriminators;
        let line_of = |frame: &SourceFrame| {
            let first = frame.declaration.as_ref().map_or(0, |own| own.line);
            let offset = u64::from(frame.line.unwrap_or(0)).wrapping_sub(first) as u16;
            let (discriminator, copies) = if keeps_discriminators {
                (frame.discriminator, 1)
            } else {
                unpack(frame.discriminator)
            };
            (Line { offset, discriminator }, copies)
        };
        let names: Vec<_> = frames.iter().map(name_of).collect::<Option<_>>()?;
        let mut function = self.functions.entry(names.last()?.clone()).or_default();
        function.total = function.total.saturating_add(bytes);
        for (call, name) in frames[1..].iter().zip(names).rev() {
            function = function.inlined.entry((line_of(call).0, name)).or_default();
            function.total = function.total.saturating_add(bytes);
        }
        let (line, copies) = line_of(&frames[0]);
        Some((function.lines.entry(line).or_default(), copies))
    }

    fn add(&mut self, recorded: &Recorded) {
        let image = &recorded.image;
        self.keeps_discriminators =
            image.linked_symbols().iter().any(|own| own.name == FLOW_SENSITIVE);
        let executed = recorded.executed();
        let calls = calls(recorded, &executed);
        let counted = || executed.values().flat_map(|own| own.instructions.iter().zip(&own.counts));
        let mut addresses =
            Vec::from_iter(counted().map(|(own, _)| ElfAddress(own.addresses.start)));
        addresses.extend(calls.iter().map(|call| ElfAddress(call.to)));
        addresses.sort_unstable();
        addresses.dedup();
        let frames = image.compiler_frames(&addresses);
        let frames_at = |address| {
            addresses.binary_search(&ElfAddress(address)).map_or(&[][..], |at| &frames[at])
        };

        // To LLVM, 0 means that a line never ran. A few samples cannot tell that.
        for (instruction, &count) in counted().filter(|own| *own.1 > 0 || recorded.has_runs()) {
            let addresses = &instruction.addresses;
            let bytes = count.saturating_mul(addresses.end - addresses.start);
            if let Some((body, copies)) = self.body(frames_at(addresses.start), bytes) {
                body.count = body.count.max(count.saturating_mul(copies));
            }
        }
        for Call { from, to, count } in calls {
            let Some(callee) = frames_at(to).last().and_then(name_of) else { continue };
            if let Some((body, _)) = from.and_then(|from| self.body(frames_at(from), 0)) {
                *body.callees.entry(callee.clone()).or_default() += count;
            }
            if recorded.has_runs() {
                self.functions.entry(callee).or_default().calls += count;
            }
        }
        for (&start, own) in
            executed.iter().filter(|own| !recorded.has_runs() && is_entry(recorded, *own.0))
        {
            let function = frames_at(start)
                .last()
                .and_then(name_of)
                .and_then(|name| self.functions.get_mut(&name));
            if let Some((function, count)) = function.zip(own.counts.first()) {
                function.calls += count;
            }
        }
    }
}

struct Call {
    from: Option<u64>,
    to: u64,
    count: u64,
}

/// Whether a function begins there, and not just the part that a compiler set aside as cold.
fn is_entry(recorded: &Recorded, address: u64) -> bool {
    let function = recorded.image.function_at(ElfAddress(address)).0;
    function.is_some_and(|own| {
        own.start.0 == address && !String::from_utf8_lossy(own.name).contains(".cold")
    })
}

/// The branches to the starts of functions. Without branch stacks, only direct calls are known.
fn calls(recorded: &Recorded, executed: &BTreeMap<u64, Executed>) -> Vec<Call> {
    let mut calls = Vec::new();
    if recorded.has_runs() {
        let taken = recorded.taken.iter();
        calls.extend(
            taken.filter_map(|(&[from, to], own)| Some(Call { from, to: to?, count: own.taken })),
        );
    } else {
        let counted = executed.values().flat_map(|own| own.instructions.iter().zip(&own.counts));
        calls.extend(
            counted.filter(|(own, count)| own.flow == Flow::Call && **count > 0).filter_map(
                |(own, &count)| {
                    Some(Call { from: Some(own.addresses.start), to: own.target?, count })
                },
            ),
        );
    }
    calls.retain(|call| is_entry(recorded, call.to));
    calls
}

impl Function {
    fn write(&self, depth: usize, out: &mut dyn Write) -> io::Result<()> {
        for (line, body) in &self.lines {
            // A call may be in a branch stack without the run that led to it.
            write!(out, "{:depth$}{line}: {}", "", body.count.max(body.callees.values().sum()))?;
            let mut callees = Vec::from_iter(&body.callees);
            callees.sort_by_key(|own| Reverse(own.1));
            callees.into_iter().try_for_each(|(name, count)| write!(out, " {name}:{count}"))?;
            writeln!(out)?;
        }
        for ((line, name), inlined) in &self.inlined {
            writeln!(out, "{:depth$}{line}: {name}:{}", "", inlined.total)?;
            inlined.write(depth + 1, out)?;
        }
        Ok(())
    }
}

pub fn check(recorded: &Recorded) -> Result<(), Error> {
    match recorded.image.has_dwarf() {
        true => Ok(()),
        false => Err(Error::NoLinesToOptimise { path: recorded.path.to_string() }),
    }
}

pub fn write(images: &[Recorded], out: &mut dyn Write) -> Result<(), Error> {
    let mut builder = Builder::default();
    images.iter().for_each(|recorded| builder.add(recorded));
    let mut functions =
        Vec::from_iter(builder.functions.iter().filter(|own| own.1.total + own.1.calls > 0));
    if functions.is_empty() {
        return Err(Error::NoLinesToOptimise { path: paths(images) });
    }
    functions.sort_by_key(|own| Reverse(own.1.total));
    for (name, function) in functions {
        writeln!(out, "{name}:{}:{}", function.total, function.calls)?;
        function.write(1, out)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_discriminator_has_its_base_and_its_copies() {
        let found = [0, 2, 0x3e, 0xc0, 1 | 4 << 2, 2 | 8 << 8].map(super::unpack);
        assert_eq!(found, [(0, 1), (1, 1), (31, 1), (32, 1), (0, 4), (1, 8)]);
    }
}
