//! callgrind's format, with a column for each event.

use std::collections::BTreeMap;
use std::io::{self, Write};

use pmc_output::text::{printable, unit_name};
use pmc_profile::{FileId, FunctionId, LocationId, Profile, StackId, Table, Unit};

use crate::IndexSet;
use crate::inputs::Inputs;
use crate::render::labels;

/// To callgrind, a function's code in another source file is another function.
type Function = (FunctionId, Option<FileId>);
/// A function's line, and what that calls.
type Entry = (Function, u32, Option<Function>);
/// The amount of each column that has any.
type Amounts = BTreeMap<usize, u64>;

/// `profile` should have lines.
pub fn write(profile: &Profile, inputs: &Inputs<'_>, out: &mut dyn Write) -> io::Result<()> {
    let events = inputs.events_of(profile);
    let column_of = profile.groups().map(|group| events.get_index_of(&*group.event).unwrap_or(0));
    let (entries, totals) = add_up(profile, |row| column_of[row.group]);

    writeln!(out, "# callgrind format\nversion: 1\ncreator: pmc-view")?;
    for note in inputs.notes(inputs.event()) {
        writeln!(out, "desc: Note: {}", printable(&note))?;
    }
    write!(out, "positions: line\nevents:")?;
    for (column, event) in events.iter().enumerate() {
        let name = event.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        match profile.unit(event) {
            Unit::Samples => write!(out, " {name}_{column}")?,
            unit => write!(out, " {name}_{}_{column}", unit_name(unit))?,
        }
    }
    let numbers = |amounts: &Amounts| {
        (0..events.len())
            .map(|column| format!(" {}", amounts.get(&column).unwrap_or(&0)))
            .collect::<String>()
    };
    writeln!(out, "\nsummary:{}", numbers(&totals))?;

    let qualifiers = profile.qualifiers();
    let names: Table<FunctionId, _> = (profile.functions().iter().zip(qualifiers.iter()))
        .map(|(function, which)| {
            format!("{}{}", function.name, labels::suffix(which.place.clone()))
        })
        .collect();
    let mut known = <[IndexSet<&str>; 3]>::default();
    let mut name = |keys: [&str; 3], (id, file): Function, out: &mut dyn Write| {
        let image = profile[id].image.map_or("???", |image| &profile[image].path);
        let texts = [image, file.map_or("???", |file| &profile[file]), &names[id]];
        for ((key, known), text) in keys.iter().zip(&mut known).zip(texts) {
            match known.insert_full(text) {
                (index, true) => writeln!(out, "{key}=({}) {}", index + 1, printable(text))?,
                (index, false) => writeln!(out, "{key}=({})", index + 1)?,
            }
        }
        io::Result::Ok(())
    };
    let mut current = None;
    for ((function, line, callee), amounts) in entries {
        if current.replace(function) != Some(function) {
            writeln!(out)?;
            name(["ob", "fl", "fn"], function, out)?;
        }
        if let Some(callee) = callee {
            name(["cob", "cfi", "cfn"], callee, out)?;
            writeln!(out, "calls={} 0", amounts.values().copied().fold(1, u64::max))?;
        }
        writeln!(out, "{line}{}", numbers(&amounts))?;
    }
    Ok(())
}

/// Returns the totals too.
fn add_up(
    profile: &Profile,
    column_of: impl Fn(&pmc_profile::Row) -> usize,
) -> (BTreeMap<Entry, Amounts>, Amounts) {
    let function = |at: LocationId| (profile[at].function, profile[at].file);
    let mut entries = IndexSet::default();
    let mut entry = |at: LocationId, callee| {
        entries.insert_full((function(at), profile[at].line.unwrap_or(0), callee)).0
    };
    // Each stack's last call. Readers add up the calls to a function, so of a recursive one only
    // the outermost has a cost.
    let mut callers = IndexSet::default();
    let mut open = Vec::<(StackId, usize)>::new();
    let calls = profile.fold_stacks(None, |_, stack| {
        let (parent, callee) = (profile.parent(stack), function(profile.last(stack)));
        while let Some((_, known)) = open.pop_if(|(outer, _)| *outer != parent) {
            callers.truncate(known);
        }
        open.push((stack, callers.len()));
        let is_outermost = callers.insert(callee);
        (parent != StackId::EMPTY)
            .then(|| (entry(profile.last(parent), Some(callee)), is_outermost))
    });
    let own = profile.locations().ids().map(|at| entry(at, None)).collect::<Table<LocationId, _>>();

    let mut amounts = vec![Amounts::new(); entries.len()];
    let mut totals = Amounts::new();
    for row in profile.rows() {
        let (column, amount) = (column_of(row), profile.amount(row));
        *totals.entry(column).or_default() += amount;
        *amounts[own[profile.last(row.stack)]].entry(column).or_default() += amount;
        for (entry, is_outermost) in profile.path(row.stack).filter_map(|stack| calls[stack]) {
            *amounts[entry].entry(column).or_default() += if is_outermost { amount } else { 0 };
        }
    }
    (entries.into_iter().zip(amounts).filter(|(_, amounts)| !amounts.is_empty()).collect(), totals)
}
