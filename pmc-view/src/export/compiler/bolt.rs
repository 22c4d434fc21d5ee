//! BOLT's `.fdata`.
//!
//! A line is `PLACE PLACE MISPREDICTED COUNT` for an edge between blocks or functions, or after
//! `no_lbr`, `PLACE SAMPLES`. BOLT ignores a function's profile if one edge does not fit its code.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use foldhash::HashMap;
use pmc_output::text::{lossy, printable};

use super::flow::Executed;
use super::recorded::{Recorded, paths};
use crate::error::Error;
use crate::render::listing::Flow;

const UNKNOWN: &str = "0 [unknown] 0";

/// The times that each edge was mispredicted and taken.
type Edges = BTreeMap<[Option<u64>; 2], (u64, u64)>;

struct Places<'a> {
    recorded: &'a Recorded,
    /// By their starts.
    names: HashMap<u64, String>,
}

impl<'a> Places<'a> {
    /// BOLT numbers the local symbols of one name in the order of their addresses.
    fn new(recorded: &'a Recorded) -> Self {
        let (mut names, mut locals) = (HashMap::default(), HashMap::<_, u32>::default());
        for symbol in recorded.image.linked_symbols() {
            let mut name = printable(&lossy(symbol.name)).replace('\\', r"\\").replace(' ', r"\ ");
            if symbol.is_local {
                name += &format!(
                    "/{}",
                    locals.entry(symbol.name).and_modify(|own| *own += 1).or_insert(1)
                );
            }
            if !symbol.is_data && !symbol.name.is_empty() {
                names.entry(symbol.start.0).or_insert(name);
            }
        }
        Self { recorded, names }
    }

    fn of(&self, address: Option<u64>) -> Option<String> {
        let (start, _) = self.recorded.bounds(address?)?;
        Some(format!("1 {} {:x}", self.names.get(&start)?, address? - start))
    }
}

/// The edges that were taken but for returns, and those by which a block fell into the next.
fn edges(recorded: &Recorded) -> Edges {
    let executed = recorded.executed();
    let flow_at = |address: u64| {
        let own = executed.get(&recorded.bounds(address)?.0)?;
        Some(own.instructions[own.position(address)?].flow)
    };
    let (mut edges, mut returns, mut targets) = (Edges::new(), HashMap::default(), BTreeSet::new());
    for (&[from, to], counts) in &recorded.taken {
        let is_entry = to.is_some_and(|to| recorded.bounds(to).is_some_and(|own| own.0 == to));
        match from.map(flow_at) {
            Some(Some(Flow::Conditional | Flow::Jump)) => targets.extend(to),
            Some(Some(Flow::Call)) => {}
            None if is_entry => {}
            Some(Some(Flow::Return)) | None => {
                *returns.entry(to).or_default() += counts.taken;
                continue;
            }
            // An interrupt, or no instruction at all.
            Some(_) => continue,
        }
        edges.insert([from, to], (counts.mispredicted, counts.taken));
    }
    for (&start, function) in &executed {
        let mut labels = function.labels();
        labels.extend(
            targets.range(
                start..function.instructions.last().map_or(start, |last| last.addresses.end),
            ),
        );
        add_falls(function, &labels, &returns, &mut edges);
    }
    edges
}

/// BOLT drops padding, so an edge leads from the last true instruction of a block to the next label.
fn add_falls(
    function: &Executed,
    labels: &BTreeSet<u64>,
    returns: &HashMap<Option<u64>, u64>,
    edges: &mut Edges,
) {
    let instructions = &function.instructions;
    for (at, own) in instructions.iter().enumerate().filter(|own| own.1.flow != Flow::Nop) {
        let Some(next) = instructions[at + 1..].iter().find(|next| next.flow != Flow::Nop) else {
            break;
        };
        let label = labels.range(own.addresses.end..=next.addresses.start).next().copied();
        let (to, count) = match own.flow {
            Flow::Conditional => (label.or(Some(own.addresses.end)), function.falls[at]),
            Flow::Call => (label, returns.get(&Some(own.addresses.end)).copied().unwrap_or(0)),
            _ => (label, function.falls[at]),
        };
        if to.is_some() && count > 0 {
            edges.entry([Some(own.addresses.start), to]).or_default().1 += count;
        }
    }
}

fn lines(recorded: &Recorded) -> Vec<String> {
    let places = Places::new(recorded);
    if !recorded.has_runs() {
        let line = |(&address, &samples): (_, &f64)| {
            Some(format!("{} {}", places.of(Some(address))?, samples.round().max(1.0)))
        };
        return recorded.samples.iter().filter_map(line).collect();
    }
    let mut named = BTreeMap::<_, (u64, u64)>::new();
    for (ends, (mispredicted, count)) in edges(recorded) {
        let sums = named.entry(ends.map(|end| places.of(end))).or_default();
        *sums = (sums.0 + mispredicted, sums.1 + count);
    }
    named.remove(&[None, None]);
    let line = |(ends, (mispredicted, count)): ([Option<String>; 2], _)| {
        let [from, to] = ends.map(|end| end.unwrap_or(UNKNOWN.into()));
        format!("{from} {to} {mispredicted} {count}")
    };
    named.into_iter().map(line).collect()
}

/// `event` is that of the plain samples.
pub fn write(images: &[Recorded], event: &str, out: &mut dyn Write) -> Result<(), Error> {
    let [recorded] = images else { return Err(Error::SeveralToOptimise { paths: paths(images) }) };
    let lines = lines(recorded);
    if lines.is_empty() {
        return Err(Error::NoSymbolsToOptimise { path: recorded.path.to_string() });
    }
    if !recorded.has_runs() {
        // By this word BOLT knows whether a long block has more samples than a short one.
        writeln!(out, "no_lbr {}", if event.contains("branch") { "branches" } else { "cycles" })?;
    }
    Ok(lines.iter().try_for_each(|line| writeln!(out, "{line}"))?)
}
