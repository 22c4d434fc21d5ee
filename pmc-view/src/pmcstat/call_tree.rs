//! `-F`: a profile in callgrind's format, with a column of costs for each counter.

use std::collections::VecDeque;
use std::io::{self, Write};

use foldhash::HashMap;
use pmc_image::demangle;

use super::sites::{Function, Site, Sites};
use super::{Analysis, counter};
use crate::{Error, IndexMap, printable};

/// The samples of each column that has any.
#[derive(Clone, Default)]
struct Costs(Vec<(usize, u64)>);

impl Costs {
    fn add(&mut self, column: usize, samples: u64) {
        match self.0.iter_mut().find(|cost| cost.0 == column) {
            Some(cost) => cost.1 += samples,
            None => self.0.push((column, samples)),
        }
    }

    fn text(&self, columns: usize) -> String {
        let mut all = vec![0; columns];
        self.0.iter().for_each(|&(column, samples)| all[column] = samples);
        all.iter().map(|samples| format!(" {samples}")).collect()
    }
}

#[derive(Default)]
struct Call {
    costs: Costs,
    /// The runs of consecutive samples that hold it, which is as near to its calls as one can get.
    runs: u64,
}

#[derive(Default)]
struct Node<'a> {
    own: IndexMap<u64, (&'a Site, Costs)>,
    calls: IndexMap<usize, Call>,
}

/// The node of each function, and after them the root's.
struct Tree<'a> {
    nodes: Vec<Node<'a>>,
    totals: Costs,
    /// For each column and call: the number of the last sample that held it.
    last_seen: HashMap<(usize, usize, usize), u64>,
    sample_counts: Vec<u64>,
}

impl<'a> Tree<'a> {
    /// `stack` is innermost first.
    fn add(&mut self, column: usize, stack: &[&'a Site]) {
        let Some(&leaf) = stack.first() else { return };
        self.totals.add(column, 1);
        self.sample_counts[column] += 1;
        let number = self.sample_counts[column];
        let own = self.nodes[leaf.function].own.entry(leaf.address);
        own.or_insert((leaf, Costs::default())).1.add(column, 1);
        let mut caller = self.nodes.len() - 1;
        for callee in stack.iter().rev().map(|site| site.function) {
            let call = self.nodes[caller].calls.entry(callee).or_default();
            call.costs.add(column, 1);
            let last = self.last_seen.insert((column, caller, callee), number);
            call.runs += u64::from(last.is_none_or(|last| last + 1 < number));
            caller = callee;
        }
    }
}

impl Analysis<'_> {
    /// Writes the callgrind profile of `-F`.
    pub fn write_call_tree(&self, out: &mut dyn Write) -> Result<(), Error> {
        let (sites, events) = (self.sites(usize::MAX, true)?, self.recording.events());
        let counters: Vec<_> = self.rows_by_counter().into_keys().collect();
        let mut tree = Tree {
            nodes: (0..=sites.functions.len()).map(|_| Node::default()).collect(),
            totals: Costs::default(),
            last_seen: HashMap::default(),
            sample_counts: vec![0; counters.len()],
        };
        let (mut stack, mut mender) = (Vec::new(), self.mender());
        self.recording.for_each_chunk(|chunk| {
            self.each_sample(chunk, |sample| {
                stack.clear();
                stack.extend(
                    mender.mend(&sample.logged_stack()).iter().map(|place| sites.of(place)),
                );
                let key = counter(events, sample.event, sample.record().cpu());
                counters
                    .binary_search(&key)
                    .into_iter()
                    .for_each(|column| tree.add(column, &stack));
            });
            Ok::<_, Error>(())
        })?;

        write!(out, "version: 1\ncreator: pmcstat\npositions: instr line\nevents:")?;
        for (index, &counter) in counters.iter().enumerate() {
            let plain = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
            let suffix = format!("_{index}");
            let name = self.event_name(counter).chars().take(39 - suffix.len()).map(plain);
            write!(out, " {}{suffix}", String::from_iter(name))?;
        }
        writeln!(out, "\nsummary:{}", tree.totals.text(counters.len()))?;
        let mut printer = Printer { analysis: self, sites: &sites, columns: counters.len(), out };
        let root = sites.functions.len();
        let (mut queue, mut is_queued) = (VecDeque::from([root]), vec![false; root]);
        while let Some(index) = queue.pop_front() {
            let node = &tree.nodes[index];
            printer.node(sites.functions.get(index), node)?;
            let callees = node.calls.keys().copied();
            queue
                .extend(callees.filter(|&callee| !std::mem::replace(&mut is_queued[callee], true)));
        }
        Ok(())
    }
}

struct Printer<'a> {
    analysis: &'a Analysis<'a>,
    sites: &'a Sites,
    columns: usize,
    out: &'a mut dyn Write,
}

fn readable(symbol: &str) -> String {
    // A name that starts with a bracket would be read as the number of another.
    printable(&demangle(symbol)).trim_start_matches('(').into()
}

impl Printer<'_> {
    /// Writes the image, file and name of a function, under the keys for a callee if so asked.
    fn heading(
        &mut self,
        function: &Function,
        name: &str,
        file: Option<&str>,
        is_callee: bool,
    ) -> io::Result<()> {
        let [image_key, file_key, name_key] =
            if is_callee { ["cob", "cfi", "cfn"] } else { ["ob", "fl", "fn"] };
        let image = function.image.map_or("???".into(), |id| self.analysis.image_path(id));
        let file = printable(file.unwrap_or("???"));
        writeln!(self.out, "{image_key}={image}\n{file_key}={file}\n{name_key}={name}")
    }

    /// Writes one function, or with `None` the root.
    fn node(&mut self, function: Option<&Function>, node: &Node<'_>) -> io::Result<()> {
        let (columns, nothing) = (self.columns, Costs::default().text(self.columns));
        let Some(function) = function else {
            writeln!(self.out, "fn=root\n0x0 1{nothing}")?;
            return self.calls(node, "0x0 0");
        };
        let (name, start) = (readable(&function.name), function.start);
        let entry = format!("{start:#x} {}", function.source.line.unwrap_or(0));
        self.heading(function, &name, function.source.file.as_deref(), false)?;
        if node.own.is_empty() {
            writeln!(self.out, "{entry}{nothing}")?;
        }
        let place = |site: &Site| {
            format!(
                "{:#x} {}",
                site.address,
                site.source.first().and_then(|at| at.line).unwrap_or(0)
            )
        };
        let mut inlined = IndexMap::<_, Vec<_>>::default();
        for (site, costs) in node.own.values() {
            if let [inner, _, ..] = &site.source[..] {
                let inner_name = readable(inner.name.as_deref().unwrap_or("???"));
                let key = (format!("{inner_name}@{name}"), inner.file.as_deref());
                inlined.entry(key).or_default().push((site, costs));
                writeln!(self.out, "{}{nothing}", place(site))?;
            } else {
                writeln!(self.out, "{}{}", place(site), costs.text(columns))?;
            }
        }
        self.calls(node, &entry)?;
        for ((name, file), lines) in &inlined {
            let mut sum = Costs::default();
            lines
                .iter()
                .flat_map(|line| &line.1.0)
                .for_each(|&(column, samples)| sum.add(column, samples));
            self.heading(function, name, *file, true)?;
            writeln!(self.out, "calls=1 {start:#x} 0\n{entry}{}", sum.text(columns))?;
        }
        for ((name, file), lines) in &inlined {
            self.heading(function, name, *file, false)?;
            for (site, costs) in lines {
                writeln!(self.out, "{}{}", place(site), costs.text(columns))?;
            }
        }
        Ok(())
    }

    fn calls(&mut self, node: &Node<'_>, from: &str) -> io::Result<()> {
        for (&callee, call) in &node.calls {
            let callee = &self.sites.functions[callee];
            self.heading(callee, &readable(&callee.name), callee.source.file.as_deref(), true)?;
            writeln!(
                self.out,
                "calls={} {:#x} {}",
                call.runs,
                callee.start,
                callee.source.line.unwrap_or(0)
            )?;
            writeln!(self.out, "{from}{}", call.costs.text(self.columns))?;
        }
        Ok(())
    }
}
