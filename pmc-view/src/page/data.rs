//! Puts a profile into the page.
//!
//! The counts travel as a list of numbers, in LEB128, gzip and base64. First come the stacks, each
//! its distance to its parent and its location. Then the rows: each its stack, twice its group plus
//! 1 if it is idle, the number of its cells, and for each cell its column of time and its amount.

use std::io::{self, Write};

use base64::prelude::BASE64_STANDARD;
use base64::write::EncoderWriter;
use pmc_output::names::outline_of_name;
use pmc_output::text::{printable, unit_name};
use pmc_profile::{Axis, Id, Profile, Row, StackId};
use prost::encoding::encode_varint;
use serde_json::{Value, json};

use crate::IndexSet;
use crate::inputs::Inputs;
use crate::options::By;
use crate::render::gzip::Gzip;
use crate::render::json;
use crate::render::labels::{self, markup};

const ITEMS_PER_PART: usize = 1 << 16;
const COMPRESSION_LEVEL: u32 = 2;

pub struct Page<'a> {
    pub title: &'a str,
    /// What `info` says.
    pub health: &'a str,
    pub inputs: &'a Inputs<'a>,
    /// With threads, labels and the columns of `axis` apart.
    pub profile: &'a Profile,
    pub axis: Option<Axis>,
}

impl Page<'_> {
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut counts = EncoderWriter::new(Vec::new(), &BASE64_STANDARD);
        write_counts(self.profile, &mut counts)?;
        write!(
            out,
            include_str!("page.html"),
            title = markup(&printable(self.title)),
            health = markup(self.health),
            // Without `<`, no name can end the script element that holds it.
            tables = json::compact(&self.tables()).replace('<', r"\u003c"),
            counts = String::from_utf8_lossy(&counts.finish()?),
            style = include_str!("page.css"),
            fit = include_str!("../render/fit.js"),
            model = include_str!("model.js"),
            page = include_str!("page.js"),
        )
    }

    fn tables(&self) -> Value {
        let Self { profile, inputs, axis, .. } = *self;
        let labels = labels::of_functions(profile);
        let functions = profile.functions().entries().map(|(id, function)| {
            let name = printable(&labels[id]);
            let image = function.image.map_or("", |image| profile[image].base_name());
            let outline = Some(outline_of_name(&name)).filter(|outline| *outline != name);
            json!([name, printable(image), outline])
        });
        let frames = profile.locations().iter().map(|at| {
            let is_unnamed = !profile[at.function].is_named;
            let flags =
                u8::from(at.is_kernel) + 2 * u8::from(at.is_inlined) + 4 * u8::from(is_unnamed);
            json!([at.function.index(), flags])
        });
        let events = inputs.events_of(profile);
        let (mut threads, mut label_sets) = (IndexSet::default(), IndexSet::default());
        let series = profile.groups().map(|group| {
            [
                events.get_index_of(&*group.event).unwrap_or(0),
                threads.insert_full(By::Thread.title(group)).0,
                label_sets.insert_full(&group.labels).0,
            ]
        });
        let events = events.iter().map(|event| {
            let notes = inputs.notes(event);
            let notes = Value::from_iter(notes.iter().map(|note| printable(note)));
            json!({"name": printable(event), "unit": unit_name(profile.unit(event)), "notes": notes})
        });
        let label_sets = label_sets.iter().map(|set| {
            Value::from_iter(
                set.iter().map(|(key, value)| printable(&format!("{key}={value}")).into_owned()),
            )
        });
        json!({
            "functions": Value::from_iter(functions),
            "frames": Value::from_iter(frames),
            "nodes": profile.stacks().count(),
            "series": *series,
            "events": Value::from_iter(events),
            "threads": Value::from_iter(threads.iter().map(|name| printable(name))),
            "labels": Value::from_iter(label_sets),
            "markers": inputs.markers(),
            "axis": axis.map(|axis| json!({"start": axis.start, "step": axis.step, "columns": axis.columns})),
            "clock": axis.zip(inputs.clock()).map(|(axis, clock)| {
                let of_column = |column| [clock.label(&axis, column), clock.moment(axis.seconds(column))];
                Vec::from_iter((0..=axis.columns).map(of_column))
            }),
        })
    }
}

fn write_counts(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let mut gzip = Gzip::new(out, COMPRESSION_LEVEL)?;
    let stacks: Vec<_> = profile.stacks().collect();
    gzip.add(&Vec::from_iter(stacks.chunks(ITEMS_PER_PART)), |stacks| {
        encode_stacks(profile, stacks)
    })?;
    gzip.add(&Vec::from_iter(profile.rows().chunks(ITEMS_PER_PART)), |rows| {
        encode_rows(profile, rows)
    })?;
    gzip.finish()
}

fn encode_stacks(profile: &Profile, stacks: &[StackId]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for &stack in stacks {
        encode_varint((stack.index() - profile.parent(stack).index()) as u64, &mut bytes);
        encode_varint(profile.last(stack).index() as u64, &mut bytes);
    }
    bytes
}

fn encode_rows(profile: &Profile, rows: &[Row]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let head = |row: &Row| [row.stack.index(), 2 * row.group.index() + usize::from(row.is_idle)];
    for cells in rows.chunk_by(|a, b| head(a) == head(b)) {
        for number in head(&cells[0]).into_iter().chain([cells.len()]) {
            encode_varint(number as u64, &mut bytes);
        }
        for cell in cells {
            encode_varint(cell.bucket.into(), &mut bytes);
            encode_varint(profile.amount(cell), &mut bytes);
        }
    }
    bytes
}
