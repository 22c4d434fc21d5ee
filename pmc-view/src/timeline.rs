//! Activity over time.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::Write;

use foldhash::HashMap;
use pmc_profile::{Index, Recording};
use pmclog_format::{Body, Kind};
use serde_json::json;

use crate::text::{counted, printable, shorten};
use crate::{By, Error, Format, Style, table};

const LEVELS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const NAME_WIDTH: usize = 20;
const COUNT_WIDTH: usize = 8;
const MAX_COLUMNS: usize = 100_000;
const MAX_MARKERS_LISTED: usize = 20;

/// What timeline to draw.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// What its rows are.
    pub by: By,
    /// The most rows.
    pub limit: Option<usize>,
    /// The seconds in a column; by default a round number that fits the terminal.
    pub step: Option<f64>,
    /// The seconds to show; by default those that have samples.
    pub range: Option<(f64, f64)>,
}

/// A row of a profile and a column of time, with their samples.
pub(crate) type Cell = ((u32, u32), u64);

/// Time, cut into columns.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Axis {
    pub start: f64,
    pub step: f64,
    pub columns: usize,
}

impl Axis {
    /// An axis of at most `room` columns, unless `step` is given, over the samples of `logs`.
    pub fn new<'a>(
        logs: impl Iterator<Item = &'a Recording>,
        range: Option<(f64, f64)>,
        room: usize,
        step: Option<f64>,
    ) -> Option<Self> {
        let spans = logs.filter_map(|log| {
            let (facts, (first, last)) = (log.facts(), log.facts().sample_stamps?);
            facts.seconds(first).zip(facts.seconds(last))
        });
        let (first, last) = spans.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
        let (first, last) = range.map_or((first, last), |(from, to)| {
            (from.clamp(first, last), (to - 1e-9).clamp(first, last))
        });
        let with = |step: f64| {
            let start = (first / step + 1e-6).floor() * step;
            Self { start, step, columns: (((last - start) / step) as usize).saturating_add(1) }
        };
        let round =
            (-6..30).flat_map(|power| [1.0, 2.0, 5.0].map(|digit| digit * 10f64.powi(power)));
        let given = step.map(with).filter(|axis| axis.columns <= MAX_COLUMNS);
        given.or_else(|| round.map(with).find(|axis| axis.columns <= room))
    }

    pub fn column(&self, seconds: f64) -> usize {
        (((seconds - self.start) / self.step + 1e-9) as usize).min(self.columns - 1)
    }

    fn label(&self, column: usize) -> String {
        let digits = (0..9)
            .find(|&digits| (self.step * 10f64.powi(digits) + 1e-6).fract() < 1e-5)
            .unwrap_or(9);
        format!("{:.*}", digits as usize, self.start + column as f64 * self.step)
    }

    /// The samples in each row of `index` and column.
    pub fn count(&self, recording: &Recording, index: &Index) -> Result<Vec<Cell>, Error> {
        let parts = recording.fold_chunks(
            || (index.finder(), HashMap::<_, u64>::default()),
            |(finder, cells), chunk| {
                chunk.for_each_sample(|sample| {
                    if let Some(row) = finder.row_of(sample) {
                        *cells
                            .entry((
                                row as u32,
                                self.column(sample.seconds().unwrap_or(0.0)) as u32,
                            ))
                            .or_default() += 1;
                    }
                });
            },
        )?;
        let mut cells: Vec<_> = parts.into_iter().flat_map(|part| part.1).collect();
        rayon::slice::ParallelSliceMut::par_sort_unstable(&mut cells[..]);
        cells.dedup_by(|next, kept| (next.0 == kept.0).then(|| kept.1 += next.1).is_some());
        Ok(cells)
    }
}

/// The seconds and value of each marker that a program wrote into the log.
pub(crate) fn markers(recording: &Recording) -> Result<Vec<(f64, u32)>, Error> {
    if !recording.facts().records.contains_key(&Kind::UserData) {
        return Ok(Vec::new());
    }
    let parts = recording.fold_chunks(Vec::new, |markers, chunk| {
        for raw in chunk.records().filter(|raw| raw.kind() == Kind::UserData && !raw.is_extension())
        {
            if let Ok(Body::UserData(data)) = raw.decode().map(|record| record.body) {
                markers.push((raw.time(), data.value));
            }
        }
    })?;
    let mut markers = parts.concat();
    markers.sort_unstable();
    Ok(markers
        .into_iter()
        .filter_map(|(stamp, value)| Some((recording.facts().seconds(stamp)?, value)))
        .collect())
}

/// Writes the samples of `event` over time. Each index must keep apart what the rows are.
pub fn write(
    logs: &[(&Recording, Index)],
    event: &str,
    options: &Options,
    style: &Style,
    out: &mut dyn Write,
) -> Result<(), Error> {
    let room = style.width.unwrap_or(80).saturating_sub(NAME_WIDTH + COUNT_WIDTH + 2).max(20);
    let axis = Axis::new(logs.iter().map(|log| log.0), options.range, room, options.step);
    let axis = axis.unwrap_or(Axis { start: 0.0, step: 1.0, columns: 1 });
    let (mut rows, mut all, mut marks) =
        (BTreeMap::<_, BTreeMap<usize, u64>>::new(), vec![0; axis.columns], Vec::new());
    for (recording, index) in logs {
        let profile = index.profile();
        for cells in axis.count(recording, index)?.chunk_by(|a, b| a.0.0 == b.0.0) {
            let group = profile.group(&profile.rows()[cells[0].0.0 as usize]);
            let row = rows.entry((group.cpu, options.by.title(group))).or_default();
            for &((_, column), samples) in cells {
                *row.entry(column as usize).or_default() += samples;
                all[column as usize] += samples;
            }
        }
        marks.extend(markers(recording)?);
    }
    marks.retain(|mark| options.range.is_none_or(|(from, to)| (from..to).contains(&mark.0)));
    let mut rows: Vec<_> =
        rows.into_iter().map(|((_, name), row)| (name, row.values().sum::<u64>(), row)).collect();
    if options.by != By::Cpu {
        rows.sort_by_key(|row| Reverse(row.1));
    }
    let hidden = rows.split_off(options.limit.unwrap_or(usize::MAX).min(rows.len())).len();
    let samples: u64 = all.iter().sum();

    if style.format != Format::Text {
        let at = |column| json!(axis.label(column).parse::<f64>().ok());
        let marks: Vec<_> = marks
            .iter()
            .map(|(seconds, value)| json!({"seconds": seconds, "value": value}))
            .collect();
        let facts =
            json!({"event": event, "samples": samples, "step": axis.step, "markers": marks});
        let cells = rows.iter().flat_map(|(name, _, row)| {
            row.iter().map(move |(&column, samples)| json!({"name": name, "from": at(column), "to": at(column + 1), "samples": samples}))
        });
        return Ok(table::write_data(
            (facts, "rows"),
            &["name", "from", "to", "samples"],
            cells,
            style.format,
            out,
        )?);
    }

    writeln!(
        out,
        "{}: {}, {} s in each column\n",
        printable(event),
        counted(samples, "sample"),
        axis.step
    )?;
    let mut line = |name: &str, count: &str, cells: &str| {
        let name = shorten(&printable(name), Some(NAME_WIDTH)).into_owned();
        writeln!(out, "{}", format!("{name:NAME_WIDTH$}{count:>COUNT_WIDTH$} {cells}").trim_end())
    };
    let bar = |count: u64, most: u64| LEVELS[(8 * count).div_ceil(most.max(1)) as usize];
    let (busiest, &peak) =
        all.iter().enumerate().rev().max_by_key(|column| column.1).unwrap_or((0, &0));
    line(
        "all",
        &samples.to_string(),
        &all.iter().map(|&count| bar(count, peak)).collect::<String>(),
    )?;
    let most = rows.iter().flat_map(|row| row.2.values()).copied().max().unwrap_or(0);
    for (name, total, row) in &rows {
        let cells =
            (0..axis.columns).map(|column| bar(row.get(&column).copied().unwrap_or(0), most));
        line(name, &total.to_string(), &cells.collect::<String>())?;
    }
    if !marks.is_empty() {
        let mut cells = vec![' '; axis.columns];
        marks.iter().for_each(|mark| cells[axis.column(mark.0)] = '▲');
        line("markers", &marks.len().to_string(), &String::from_iter(cells))?;
    }
    let ticks = (0..axis.columns.saturating_sub(4).max(1)).step_by(10);
    line(
        "seconds",
        "",
        &ticks.map(|column| format!("╵{:9}", axis.label(column))).collect::<String>(),
    )?;
    writeln!(out)?;
    if hidden > 0 {
        writeln!(out, "{}; --limit 0 shows all.", counted(hidden as u64, "more row"))?;
    }
    for (seconds, value) in marks.iter().take(MAX_MARKERS_LISTED) {
        writeln!(out, "Marker {value:#x} at {seconds:.3} s")?;
    }
    // The busy stretch is the peak with its neighbours that come near it.
    let is_busy = |count: &&u64| 4 * **count >= 3 * peak;
    let from = busiest - all[..busiest].iter().rev().take_while(is_busy).count();
    let to = busiest + all[busiest..].iter().take_while(is_busy).count();
    Ok(writeln!(out, "Busiest: --time {}..{}", axis.label(from), axis.label(to))?)
}
