//! One page that holds a profile and the means to explore it.
//!
//! The counts travel as a list of numbers, in LEB128, gzip and base64. First come the nodes of the
//! call tree, each its distance to its parent and its frame. Then the rows: each its node, its
//! series and the number of its cells, and for each cell its column of time and its samples.

mod command;

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
pub use command::without_arguments;
use pmc_profile::{Frame, Index, Profile, Recording};
use prost::encoding::encode_varint;
use serde_json::{Value, json};

use crate::text::{base_name, json_text, markup, printable};
use crate::timeline::{Axis, Cell, markers};
use crate::{By, Error, IndexSet};

/// Each row may have a cell in every column, so large profiles get fewer.
const COLUMNS: usize = 400;
const COLUMNS_OF_LARGE: usize = 80;
const LARGE: usize = 50_000;

/// What a page shows.
#[derive(Default)]
#[non_exhaustive]
pub struct Content<'a> {
    /// Its heading.
    pub title: &'a str,
    /// The event to show first.
    pub event: &'a str,
    /// What `info` says.
    pub health: &'a str,
    /// The logs, whose indexes should keep threads and labels apart.
    pub logs: &'a [(&'a Recording, Index)],
    /// Profiles without times.
    pub untimed: &'a [Profile],
    /// What to put root frames in front of the stacks for.
    pub roots: &'a [By],
}

#[derive(Default)]
struct Data {
    frames: IndexSet<Frame>,
    /// Parent and frame. The root is node 0, and is not among them.
    nodes: IndexSet<(u32, u32)>,
    /// Event, thread and set of labels.
    series: IndexSet<[usize; 3]>,
    events: IndexSet<String>,
    threads: IndexSet<String>,
    labels: IndexSet<pmc_profile::Labels>,
    rows: Vec<u8>,
}

impl Data {
    /// `cells` has the samples by row and column, in order.
    fn add(&mut self, profile: &Profile, cells: &[Cell], roots: &[By]) {
        let frames: Vec<_> = profile
            .frames()
            .iter()
            .map(|frame| self.frames.insert_full(frame.clone()).0 as u32)
            .collect();
        for cells in cells.chunk_by(|a, b| a.0.0 == b.0.0) {
            let row = &profile.rows()[cells[0].0.0 as usize];
            let group = profile.group(row);
            let roots = roots
                .iter()
                .map(|by| self.frames.insert_full(Frame::named(&by.title(group))).0 as u32);
            let stack = roots.chain(
                crate::tree::without_gaps(profile, row)
                    .into_iter()
                    .map(|frame| frames[frame as usize]),
            );
            let node =
                stack.fold(0, |parent, frame| self.nodes.insert_full((parent, frame)).0 as u32 + 1);
            let series = [
                self.events.insert_full(group.event.to_string()).0,
                self.threads.insert_full(By::Thread.title(group)).0,
                self.labels.insert_full(group.labels.clone()).0,
            ];
            let head = [node.into(), self.series.insert_full(series).0 as u64, cells.len() as u64];
            let cells = cells.iter().flat_map(|&((_, column), samples)| [column.into(), samples]);
            head.into_iter().chain(cells).for_each(|number| encode_varint(number, &mut self.rows));
        }
    }

    fn packed(&self) -> std::io::Result<String> {
        let mut nodes = Vec::new();
        for (&(parent, frame), own) in self.nodes.iter().zip(1..) {
            [own - parent, frame]
                .into_iter()
                .for_each(|number| encode_varint(number.into(), &mut nodes));
        }
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::new(3));
        gzip.write_all(&[nodes, self.rows.clone()].concat())?;
        Ok(BASE64_STANDARD.encode(gzip.finish()?))
    }
}

/// Writes the page. It needs no network.
pub fn write(content: &Content<'_>, out: &mut dyn Write) -> Result<(), Error> {
    let rows: usize = content.logs.iter().map(|log| log.1.profile().rows().len()).sum();
    let has_times = content.untimed.is_empty()
        && content.logs.iter().all(|log| log.0.facts().stamps_per_second > 0);
    let room = if rows > LARGE { COLUMNS_OF_LARGE } else { COLUMNS };
    let timed =
        Axis::new(content.logs.iter().map(|log| log.0), None, room, None).filter(|_| has_times);
    let axis = timed.unwrap_or(Axis { start: 0.0, step: 1.0, columns: 1 });
    let (mut data, mut marks) = (Data::default(), Vec::new());
    data.events.insert(content.event.into());
    for (recording, index) in content.logs {
        data.add(index.profile(), &axis.count(recording, index)?, content.roots);
        marks.extend(markers(recording)?);
    }
    for profile in content.untimed {
        let cells: Vec<_> =
            profile.rows().iter().zip(0..).map(|(row, index)| ((index, 0), row.samples)).collect();
        data.add(profile, &cells, content.roots);
    }

    let shown = |text: &str| Value::from(printable(text));
    let frames = data.frames.iter().map(|frame| {
        let image = base_name(frame.image.as_deref().unwrap_or_default());
        json!([
            shown(&frame.name),
            shown(image),
            u8::from(frame.is_kernel)
                + 2 * u8::from(frame.is_inlined)
                + 4 * u8::from(!frame.is_named)
        ])
    });
    let labels = data.labels.iter().map(|labels| {
        Value::from_iter(labels.iter().map(|(key, value)| shown(&format!("{key}={value}"))))
    });
    let tables = json!({
        "frames": Value::from_iter(frames), "nodes": data.nodes.len(), "series": Vec::from_iter(&data.series),
        "events": Value::from_iter(data.events.iter().map(|name| shown(name))),
        "threads": Value::from_iter(data.threads.iter().map(|name| shown(name))),
        "labels": Value::from_iter(labels), "markers": marks,
        "axis": timed.map(|axis| json!({"start": axis.start, "step": axis.step, "columns": axis.columns})),
        "counts": data.packed()?,
    });
    let (title, health) = (markup(&printable(content.title)), markup(content.health));
    // Without `<`, no name can end the script element that holds it.
    let tables = json_text(&tables).replace('<', r"\u003c");
    let (style, model, page) =
        (include_str!("page.css"), include_str!("model.js"), include_str!("page.js"));
    Ok(write!(
        out,
        include_str!("page.html"),
        title = title,
        health = health,
        tables = tables,
        style = style,
        model = model,
        page = page
    )?)
}
