//! The page of a profile.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use pmc_output::text::{printable, unit_name};
use pmc_profile::{Axis, Group, Id, Profile, Row};
use rayon::prelude::*;
use serde_json::{Value, json};

use super::code::Code;
use super::document::{Document, name_entry};
use super::numbers::{Cell, Numbers};
use super::wakings::Wakings;
use crate::IndexSet;
use crate::inputs::{Inputs, Need};
use crate::options::By;
use crate::render::labels::{self, markup};
use crate::render::scripts;

/// What the samples of a stack count for when the reader has hidden all its frames.
const HIDDEN: &str = "[hidden]";
const MOST_INPUTS_NAMED: usize = 10;

pub struct Page<'a> {
    pub title: &'a str,
    /// What `info` says.
    pub health: &'a str,
    /// Those about all events, and those about each.
    pub warnings: (&'a [String], &'a BTreeMap<&'a str, Vec<String>>),
    pub inputs: &'a Inputs<'a>,
    /// With threads, CPUs, labels and the columns of `axis` apart.
    pub profile: &'a Profile,
    pub axis: Option<Axis>,
    pub code: &'a Code,
    pub wakings: &'a Wakings,
}

impl Page<'_> {
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let Self { profile, inputs, .. } = *self;
        let mut numbers = Numbers::default();
        self.add_frames(&mut numbers);
        let mut tables = self.add_groups(&mut numbers);
        numbers.add_stacks(profile);
        let cell = |row: &Row| Cell {
            stack: row.stack.index() as u32,
            group: row.group.index() as u32,
            column: row.bucket,
            tag: row.is_idle.into(),
            amount: profile.amount(row),
        };
        // The empty stack, and that of `HIDDEN`.
        let stacks = profile.stacks().count() + 2;
        numbers.add_cells(stacks, profile.rows().iter().map(cell));
        numbers.add_cells(stacks, self.wakings.cells(profile, self.axis).into_iter());
        let mut totals = profile.groups().map(|_| 0);
        for row in profile.rows() {
            totals[row.group] += profile.amount(row);
        }
        numbers.add(totals.len(), totals.iter().copied());

        let events = || inputs.summaries.iter().flat_map(|input| &input.events);
        tables["isSystemWide"] =
            events().any(|own| own.mode.is_some_and(|mode| mode.is_system())).into();
        tables["functions"] = self.functions();
        tables["events"] = self.events();
        tables["wakers"] = self.wakings.table();
        tables["code"] = self.code.table(profile);
        tables["axis"] = self.axis.map(|axis| self.axis_table(&axis)).into();
        let lack = inputs.require(Need::Times).err().map(|why| why.to_string());
        let lack = lack.unwrap_or_else(|| "the samples have no times".into());
        tables["timeless"] = printable(&format!("There is no timeline: {lack}.")).into();
        tables["emptiness"] = match inputs.choice.filters() {
            true => "No sample passes the filters that made this page.",
            false => "The recording has none, as when a program ends before its first sample.",
        }
        .into();
        let body =
            &format!(include_str!("../../web/profile/body.html"), health = markup(self.health));
        Document { title: self.title, body, scripts: scripts::PROFILE, tables, numbers: numbers.0 }
            .write(out)
    }

    fn functions(&self) -> Value {
        let (profile, labels) = (self.profile, labels::of_functions(self.profile));
        let entry = |label: &str, image: &str| {
            let mut entry = name_entry(label);
            entry["image"] = printable(image).into();
            entry
        };
        let functions =
            profile.functions().par_iter().zip(labels.par_iter()).map(|(function, label)| {
                entry(label, function.image.map_or("", |image| profile[image].base_name()))
            });
        functions.chain([entry(HIDDEN, "")]).collect::<Vec<_>>().into()
    }

    /// The function, the flags and the site of each location, and of the frame of [`HIDDEN`].
    fn add_frames(&self, numbers: &mut Numbers) {
        let (profile, sites) = (self.profile, self.code.sites(self.profile));
        let frames = profile.locations().entries().map(|(id, at)| {
            let flags =
                [at.is_kernel, at.is_inlined, !profile[at.function].is_named].map(usize::from);
            [at.function.index(), flags[0] | flags[1] << 1 | flags[2] << 2, sites[id]]
        });
        numbers.add_table(&Vec::from_iter(frames.chain([[profile.functions().len(), 0, 0]])));
    }

    /// Returns the tables that the groups refer to.
    fn add_groups(&self, numbers: &mut Numbers) -> Value {
        let (profile, events) = (self.profile, self.inputs.events_of(self.profile));
        let [processes, threads, cpus] =
            [By::Process, By::Thread, By::Cpu].map(|by| Members::new(profile, by));
        let (mut labels, mut label_sets) = (IndexSet::default(), IndexSet::default());
        let groups = profile.groups().map(|group| {
            [
                events.get_index_of(&*group.event).unwrap_or(0),
                processes.number(group),
                threads.number(group),
                cpus.number(group),
                label_sets.insert_full(&group.labels).0,
                group.state.map_or(0, |state| state as usize),
            ]
        });
        numbers.add_table(&groups);
        let label_sets = label_sets
            .iter()
            .map(|set| Value::from_iter(set.iter().map(|own| labels.insert_full(own).0)));
        let label_sets = Value::from_iter(label_sets);
        let labels =
            labels.iter().map(|(key, value)| printable(&format!("{key}={value}")).into_owned());
        json!({
            "members": {"process": processes.table(), "thread": threads.table(), "cpu": cpus.table()},
            "labels": Value::from_iter(labels), "labelSets": label_sets,
        })
    }

    fn events(&self) -> Value {
        let Self { profile, inputs, warnings: (of_all, by_event), .. } = *self;
        let groups = profile.groups().iter().filter(|group| group.state.is_some());
        let with_states = BTreeSet::from_iter(groups.map(|group| &*group.event));
        let texts = |all: &mut dyn Iterator<Item = &String>| {
            Value::from_iter(all.map(|own| printable(own)))
        };
        Value::from_iter(inputs.events_of(profile).into_iter().map(|event| {
            let has_states = with_states.contains(event);
            let mut notes = Vec::from_iter(self.sum_of_inputs());
            notes.extend(inputs.notes(event));
            notes.extend(inputs.logs().filter(|_| has_states).find_map(pmc_output::advice::about_waits));
            json!({
                "name": printable(event), "unit": unit_name(profile.unit(event)), "hasStates": has_states,
                "isEmpty": profile.total(event) == 0,
                "notes": texts(&mut notes.iter()),
                "warnings": texts(&mut of_all.iter().chain(by_event.get(event).into_iter().flatten())),
            })
        }))
    }

    fn sum_of_inputs(&self) -> Option<String> {
        let titles = IndexSet::from_iter(self.inputs.summaries.iter().map(|own| own.title()));
        let named = Vec::from_iter(titles.iter().take(MOST_INPUTS_NAMED).cloned()).join(", ");
        let more = if titles.len() > MOST_INPUTS_NAMED { " and more" } else { "" };
        (titles.len() > 1).then(|| format!("the sum of {} inputs: {named}{more}", titles.len()))
    }

    fn axis_table(&self, axis: &Axis) -> Value {
        let clock = self.inputs.clock().map(|clock| {
            let of_edge = |edge| [clock.label(axis, edge), clock.moment(axis.seconds(edge))];
            Vec::from_iter((0..=axis.columns).map(of_edge))
        });
        json!({
            "start": axis.start, "step": axis.step, "columns": axis.columns, "clock": clock,
            "markers": self.inputs.markers(),
        })
    }
}

/// The processes, threads or CPUs of a profile.
struct Members {
    by: By,
    /// In order, each with its title.
    all: BTreeMap<MemberKey, (usize, String)>,
}

/// A CPU, or a name and an id.
type MemberKey = (Option<u16>, String, Option<i64>);

impl Members {
    fn new(profile: &Profile, by: By) -> Self {
        let mut members = Self { by, all: BTreeMap::new() };
        for group in profile.groups().iter() {
            if let Some(key) = members.key(group) {
                members.all.entry(key).or_insert_with(|| (0, members.by.title(group)));
            }
        }
        for (position, (number, _)) in members.all.values_mut().enumerate() {
            *number = position + 1;
        }
        members
    }

    fn key(&self, group: &Group) -> Option<MemberKey> {
        let is_known = match self.by {
            By::Process => group.process.is_some(),
            By::Thread => group.thread.is_some(),
            _ => group.cpu.is_some(),
        };
        let [pid, tid] = self.by.ids(group);
        let cpu = group.cpu.filter(|_| self.by == By::Cpu);
        (is_known && !group.is_lost).then(|| (cpu, self.by.value(group).into(), tid.or(pid)))
    }

    /// 0 if the group has none.
    fn number(&self, group: &Group) -> usize {
        self.key(group).map_or(0, |key| self.all[&key].0)
    }

    fn table(&self) -> Value {
        Value::from_iter(self.all.iter().map(|((_, name, id), (_, title))| {
            let aliases = [printable(name).into()].into_iter().chain(id.map(|id| id.to_string()));
            json!({"title": printable(title), "aliases": Value::from_iter(aliases)})
        }))
    }
}
