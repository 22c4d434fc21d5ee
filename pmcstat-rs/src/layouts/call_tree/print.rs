//! Writes the graph, from the root outwards.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Write};
use std::sync::Arc;

use pmc_image::{ElfAddress, demangle};
use pmc_output::text::{printable, push_hexadecimal};
use pmc_profile::{FileId, FunctionId, LocationId, Table};

use super::graph::{Call, Costs, Graph, Site};
use crate::layouts::analysis::{Analysis, Error, word};
use crate::layouts::counters::Counters;

/// pmcstat's limit on the name of a column.
const MAX_COLUMN_NAME: usize = 39;
const OF_FUNCTION: [&str; 3] = ["ob", "fl", "fn"];
const OF_CALLEE: [&str; 3] = ["cob", "cfi", "cfn"];

impl Analysis<'_> {
    pub fn write_call_tree(&self, out: &mut dyn Write) -> Result<(), Error> {
        let (profile, events) = (&self.profile, self.recording.events());
        let counters = Counters::new(profile, events);
        let graph = Graph::new(profile, &counters);
        write!(out, "version: 1\ncreator: pmcstat\npositions: instr line\nevents:")?;
        for (index, (counter, _)) in counters.list.iter().enumerate() {
            let plain = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
            let suffix = format!("_{index}");
            let name = events[counter.event.0].name.chars().take(MAX_COLUMN_NAME - suffix.len());
            write!(out, " {}{suffix}", String::from_iter(name.map(plain)))?;
        }
        let totals = counters.list.iter().map(|(_, shares)| format!(" {}", shares.samples));
        writeln!(out, "\nsummary:{}", String::from_iter(totals))?;

        let mut printer = Printer::new(self, counters.list.len(), out);
        let mut is_queued = profile.functions().map(|_| false);
        let mut queue = VecDeque::from([None]);
        while let Some(function) = queue.pop_front() {
            let calls = part(&graph.calls, |((caller, _), ..)| *caller, function);
            let sites =
                part(&graph.sites, |((outer, _), _)| Some(profile[*outer].function), function);
            printer.node(function, sites, calls)?;
            for &((_, callee), ..) in calls {
                if !std::mem::replace(&mut is_queued[callee], true) {
                    queue.push_back(Some(callee));
                }
            }
        }
        Ok(())
    }
}

/// The items that have `wanted` as their key, by which they are in order.
fn part<T, K: Ord>(items: &[T], key: impl Fn(&T) -> K, wanted: K) -> &[T] {
    let rest = &items[items.partition_point(|item| key(item) < wanted)..];
    &rest[..rest.partition_point(|item| key(item) == wanted)]
}

#[derive(Clone, Default)]
struct Heading {
    image: String,
    file: Option<Arc<str>>,
    name: String,
    start: u64,
    line: u64,
}

struct Printer<'a> {
    analysis: &'a Analysis<'a>,
    headings: Table<FunctionId, Heading>,
    /// Room for the cost of each column, and for their text.
    sums: Vec<u64>,
    line: Vec<u8>,
    out: &'a mut dyn Write,
}

impl<'a> Printer<'a> {
    fn new(analysis: &'a Analysis<'a>, columns: usize, out: &'a mut dyn Write) -> Self {
        let profile = &analysis.profile;
        let mut headings = profile.functions().map(|function| Heading {
            image: function
                .image
                .map_or("???".into(), |image| analysis.rooted(&profile[image].path)),
            // A name that starts with a bracket would be read as the number of another.
            name: printable(&demangle(&word(function))).trim_start_matches('(').into(),
            ..Heading::default()
        });
        let mut by_image = BTreeMap::<_, BTreeMap<_, _>>::new();
        for at in profile.locations().iter().filter(|at| !at.is_inlined) {
            let function = &profile[at.function];
            let start = function.start.or(at.address).unwrap_or(0);
            headings[at.function].start = start;
            if let Some(image) =
                function.image.filter(|_| function.declaration.is_some() || at.file.is_some())
            {
                by_image.entry(image).or_default().insert(at.function, ElfAddress(start));
            }
        }
        // pmcstat gives the line of a function's first instruction, which no sample need have hit.
        for (image, starts) in by_image {
            let Some(files) = &profile[image].files else { continue };
            let sources = files.source_frames(&Vec::from_iter(starts.values().copied()));
            for (&function, mut frames) in starts.keys().zip(sources) {
                let source = frames.pop().unwrap_or_default();
                headings[function].file = source.file;
                headings[function].line = source.line.unwrap_or(0).into();
            }
        }
        Self { analysis, headings, sums: vec![0; columns], line: Vec::new(), out }
    }

    fn heading(
        &mut self,
        [image_key, file_key, name_key]: [&str; 3],
        heading: &Heading,
    ) -> io::Result<()> {
        let file = printable(heading.file.as_deref().unwrap_or("???"));
        writeln!(
            self.out,
            "{image_key}={}\n{file_key}={file}\n{name_key}={}",
            heading.image, heading.name
        )
    }

    fn costs(&mut self, (address, line): (u64, u64), costs: &[(usize, u64)]) -> io::Result<()> {
        self.line.clear();
        push_hexadecimal(address, &mut self.line);
        self.sums.fill(0);
        for &(column, cost) in costs {
            self.sums[column] += cost;
        }
        for &number in [line].iter().chain(&self.sums) {
            self.line.push(b' ');
            self.line.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
        }
        self.line.push(b'\n');
        self.out.write_all(&self.line)
    }

    fn place(&self, at: LocationId) -> (u64, u64) {
        let at = &self.analysis.profile[at];
        (at.address.unwrap_or(0), at.line.unwrap_or(0).into())
    }

    /// Writes one function, or with `None` the root. Its inlined code follows as callees of its own.
    fn node(
        &mut self,
        function: Option<FunctionId>,
        sites: &[(Site, Costs)],
        calls: &[(Call, Costs, u64)],
    ) -> io::Result<()> {
        let Some(function) = function else {
            writeln!(self.out, "fn=root")?;
            self.costs((0, 1), &[])?;
            return self.calls(calls, (0, 0));
        };
        let own = self.headings[function].clone();
        let entry = (own.start, own.line);
        self.heading(OF_FUNCTION, &own)?;
        if sites.is_empty() {
            self.costs(entry, &[])?;
        }
        let mut inlined = BTreeMap::<_, Vec<_>>::new();
        for ((outer, inner), costs) in sites {
            if outer == inner {
                self.costs(self.place(*inner), costs)?;
            } else {
                let at = &self.analysis.profile[*inner];
                inlined.entry((at.function, at.file)).or_default().push((*inner, costs));
                self.costs(self.place(*inner), &[])?;
            }
        }
        self.calls(calls, entry)?;
        let heading_of = |&(inner, file): &(FunctionId, Option<FileId>)| Heading {
            name: format!("{}@{}", self.headings[inner].name, own.name),
            file: file.map(|file| self.analysis.profile[file].clone()),
            ..own.clone()
        };
        let inlined: Vec<_> = inlined.iter().map(|(key, lines)| (heading_of(key), lines)).collect();
        for (heading, lines) in &inlined {
            self.heading(OF_CALLEE, heading)?;
            writeln!(self.out, "calls=1 {:#x} 0", own.start)?;
            self.costs(
                entry,
                &Vec::from_iter(lines.iter().flat_map(|(_, costs)| *costs).copied()),
            )?;
        }
        for (heading, lines) in &inlined {
            self.heading(OF_FUNCTION, heading)?;
            lines.iter().try_for_each(|(at, costs)| self.costs(self.place(*at), costs))?;
        }
        Ok(())
    }

    fn calls(&mut self, calls: &[(Call, Costs, u64)], from: (u64, u64)) -> io::Result<()> {
        for ((_, callee), costs, runs) in calls {
            let callee = self.headings[*callee].clone();
            self.heading(OF_CALLEE, &callee)?;
            writeln!(self.out, "calls={runs} {:#x} {}", callee.start, callee.line)?;
            self.costs(from, costs)?;
        }
        Ok(())
    }
}
