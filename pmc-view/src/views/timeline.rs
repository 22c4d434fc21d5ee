//! `timeline`: busy time, column by column.

use std::cmp::Reverse;
use std::io::{self, Write};
use std::ops::RangeInclusive;
use std::path::Path;

use clap::Args;
use foldhash::HashMap;
use pmc_output::names::shorten_name;
use pmc_output::privacy;
use pmc_output::text::{counted, number, printable};
use pmc_profile::{Axis, Detail, Event, GroupId, Profile, Query, Track, Weighting};
use serde_json::json;

use crate::error::{Error, refuse_if};
use crate::inputs::{Caption, Inputs, Need};
use crate::options::{By, Common, Limit, values};
use crate::output::Output;
use crate::render::clock::Clock;
use crate::render::lines::Lines;
use crate::render::{labels, table};
use crate::view::{Spec, TABLE_FORMATS, View};

const LEVELS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const STATE_MARKS: [char; 3] = ['█', '▒', '─'];
const NAME_WIDTH: usize = 20;
const FUNCTION_WIDTH: usize = 28;
const COUNT_WIDTH: usize = 8;
const MAX_COLUMNS: usize = 100_000;
/// A wait takes memory in each column that it crosses.
const MAX_PIECES_OF_WAITS: f64 = 2e6;
const MAX_MARKERS_LISTED: usize = 20;

/// Busy time, column by column
#[derive(Debug, Args)]
pub struct Timeline {
    /// The rows: cpu, process, comm, thread, function, image or label:KEY [default: cpu; for waits, thread]
    #[arg(long, value_name = "WHAT")]
    by: Option<By>,
    /// The time in each column, such as 0.1 or 5m [default: what fits]
    #[arg(long, value_name = "SECONDS", value_parser = values::step)]
    step: Option<f64>,
    #[command(flatten)]
    limit: Limit,
    #[command(flatten)]
    common: Common,
}

impl View for Timeline {
    fn spec() -> Spec {
        Spec { formats: TABLE_FORMATS, ..Spec::new("timeline", "out.pmclog --by function") }
    }

    fn inputs(&self) -> Vec<&Path> {
        self.common.paths()
    }

    fn run(&self, out: &mut Output<'_>) -> Result<(), Error> {
        refuse_if(self.step == Some(0.0), "--step must be more than 0")?;
        let inputs = Inputs::of_one_event(&self.common, out.messages)?;
        inputs.require(Need::Times)?;
        let tracks_by =
            [(Need::Cpus, By::Cpu), (Need::Threads, By::Thread), (Need::Processes, By::Comm)];
        let default =
            tracks_by.into_iter().find(|own| inputs.have(own.0)).map_or(By::Function, |own| own.1);
        let is_of_waits = Event::is_of_waits(inputs.event());
        let default = if is_of_waits && inputs.have(Need::Threads) { By::Thread } else { default };
        let by = self.by.as_ref().or(inputs.choice.group_by.first()).unwrap_or(&default);
        let (span, clock) = (inputs.chosen_span().unwrap_or(0.0..=0.0), inputs.clock());
        let name_width = if by.shows_frames() { FUNCTION_WIDTH } else { NAME_WIDTH };
        let axis = self.axis(&span, clock.as_ref(), name_width, out.width)?;
        let mut query = inputs.query();
        if let Some(step) = self.step.filter(|_| is_of_waits) {
            let sum =
                Query { detail: Detail::NoStacks, weighting: Weighting::Auto, ..query.clone() };
            let waiting = inputs.count(&sum, |_, _| Ok(()))?.total(inputs.event()) as f64 / 1e9;
            let least = 10f64.powf((waiting / MAX_PIECES_OF_WAITS).log10().ceil());
            if waiting / step > MAX_PIECES_OF_WAITS {
                return Err(Error::TooManyPieces { step, least });
            }
        }
        by.prepare_with_idle(&mut query);
        query.split.time = Some(axis);
        let profile = inputs.profile(&query)?;
        out.is_private = by.shows_frames() && privacy::has_kernel_addresses(&profile);

        let (all, mut tracks) = tracks(&profile, by);
        let hidden = self.limit.split_off(&mut tracks, out.format).len();
        let mut markers = inputs.markers();
        markers.retain(|(at, _)| query.selection.seconds.is_empty() || span.contains(at));
        let (caption, shows_states) = (inputs.caption(&profile), is_of_waits && *by == By::Thread);
        let drawing = Drawing { caption, axis, clock, all, tracks, markers, shows_states };
        Ok(if out.is_text() {
            drawing.write_text(name_width, hidden, out)
        } else {
            drawing.write_data(out)
        }?)
    }
}

impl Timeline {
    fn axis(
        &self,
        span: &RangeInclusive<f64>,
        clock: Option<&Clock>,
        name_width: usize,
        width: Option<usize>,
    ) -> Result<Axis, Error> {
        let Some(step) = self.step else {
            let width = width.filter(|&width| width < usize::MAX).unwrap_or(80);
            let room = width.saturating_sub(name_width + 2 * COUNT_WIDTH + 2).max(20);
            return Ok(
                clock.map_or_else(|| Axis::fitting(span, room), |own| own.axis_fitting(span, room))
            );
        };
        let axis =
            clock.map_or_else(|| Axis::with_step(span, step), |own| own.axis_with_step(span, step));
        if axis.columns > MAX_COLUMNS {
            let least = Axis::fitting(span, MAX_COLUMNS).step;
            return Err(Error::TooManyColumns { step, most: MAX_COLUMNS, least });
        }
        Ok(axis)
    }
}

/// The track of everything, and the others with their names.
fn tracks(profile: &Profile, by: &By) -> (Track, Vec<(String, Track)>) {
    let (all, mut tracks): (_, Vec<_>) = if *by == By::Function {
        let timeline =
            pmc_profile::Timeline::new(profile, |row| profile[profile.last(row.stack)].function);
        let labels = labels::of_functions(profile);
        let tracks = timeline.tracks.into_iter().map(|(id, track)| (labels[id].clone(), track));
        (timeline.all, tracks.collect())
    } else if by.is_of_frames() {
        let lines = Lines::new(profile, by);
        let timeline = pmc_profile::Timeline::new(profile, |row| lines.of_row(row));
        let tracks =
            timeline.tracks.into_iter().map(|(line, track)| (lines.keys[line].label(), track));
        (timeline.all, tracks.collect())
    } else {
        let chiefs = if *by == By::Thread { chief_groups(profile) } else { HashMap::default() };
        let keys = profile.groups().map(|group| {
            let named = chiefs.get(&By::Thread.ids(group)).map_or(group, |&chief| &profile[chief]);
            (group.cpu.filter(|_| *by == By::Cpu), by.title(named))
        });
        let timeline = pmc_profile::Timeline::new(profile, |row| &keys[row.group]);
        let tracks = timeline.tracks.into_iter().map(|((_, name), track)| (name.clone(), track));
        (timeline.all, tracks.collect())
    };
    if *by != By::Cpu {
        tracks.sort_by_key(|(_, track)| Reverse((track.busy, track.idle)));
    }
    (all, tracks)
}

/// A thread keeps its track when it is renamed, under the name with which it spent most.
fn chief_groups(profile: &Profile) -> HashMap<[Option<i64>; 2], GroupId> {
    let mut weights = profile.groups().map(|_| 0u64);
    for row in profile.rows() {
        weights[row.group] = weights[row.group].saturating_add(row.weight);
    }
    let mut groups = Vec::from_iter(profile.rows().iter().map(|row| row.group));
    groups.sort_unstable_by_key(|&group| (weights[group], group));
    let by_thread = groups.into_iter().map(|group| (By::Thread.ids(&profile[group]), group));
    by_thread.filter(|([_, tid], _)| tid.is_some()).collect()
}

struct Drawing {
    caption: Caption,
    axis: Axis,
    clock: Option<Clock>,
    all: Track,
    tracks: Vec<(String, Track)>,
    markers: Vec<(f64, u32)>,
    /// Whether each track is a thread's, and so is in one state at a time.
    shows_states: bool,
}

impl Drawing {
    fn write_data(&self, out: &mut Output<'_>) -> io::Result<()> {
        let at = |column| json!(self.axis.label(column).parse::<f64>().ok());
        let markers =
            self.markers.iter().map(|(seconds, value)| json!({"seconds": seconds, "value": value}));
        let mut facts = self.caption.json();
        facts["step"] = self.axis.step.into();
        facts["markers"] = markers.collect();
        let rows = self.tracks.iter().flat_map(|(name, track)| {
            track.columns.iter().map(move |(&column, own)| {
                json!({
                    "name": name, "from": at(column), "to": at(column + 1),
                    "samples": own.samples, "busy": own.busy, "idle": own.idle,
                    "clock": self.clock.as_ref().map(|clock| clock.stamp(self.axis.seconds(column))),
                    "running": own.states[0], "runnable": own.states[1], "blocked": own.states[2],
                })
            })
        });
        let mut fields = vec!["name", "from", "to", "samples", "busy", "idle"];
        if self.all.columns.values().any(|column| column.states != [0; 3]) {
            fields.extend(["running", "runnable", "blocked"]);
        }
        fields.extend(self.clock.as_ref().map(|_| "clock"));
        table::write_data(&facts, "rows", &fields, rows, out)
    }

    fn write_text(&self, name_width: usize, hidden: usize, out: &mut dyn Write) -> io::Result<()> {
        let Self { caption, axis, clock, all, tracks, markers, shows_states } = self;
        let from = clock
            .as_ref()
            .map_or(String::new(), |own| format!(", from {}", own.in_full(axis.start)));
        caption.write(&format!(", {} s in each column{from}", axis.step), out)?;
        let has_idle = all.idle > 0;
        let count_width =
            number(all.busy.max(all.idle), caption.unit).len().max(COUNT_WIDTH - 1) + 1;
        let mut line = |name: &str, busy: &str, idle: &str, cells: &str| {
            let name = shorten_name(&printable(name), Some(name_width)).into_owned();
            let idle = if has_idle { format!("{idle:>count_width$}") } else { String::new() };
            let line = format!("{name:name_width$}{busy:>count_width$}{idle} {cells}");
            writeln!(out, "{}", line.trim_end())
        };
        if has_idle {
            line("", "Busy", "Idle", "")?;
        }
        let mut draw = |name: &str, track: &Track, most: Option<u64>| {
            let level = |column, most: u64| {
                LEVELS
                    [(8 * u128::from(track.busy_in(column))).div_ceil(most.max(1).into()) as usize]
            };
            let cell = |column| {
                most.map_or_else(|| state_mark(track, column, axis), |most| level(column, most))
            };
            let cells: String = (0..axis.columns).map(cell).collect();
            let [busy, idle] =
                [track.busy, track.idle].map(|sum| format!(" {}", number(sum, caption.unit)));
            line(name, &busy, &idle, &cells)
        };
        draw("all", all, Some(peak(all)))?;
        let most = tracks.iter().map(|(_, track)| peak(track)).max().filter(|_| !shows_states);
        tracks.iter().try_for_each(|(name, track)| draw(name, track, most))?;
        if !markers.is_empty() {
            let mut cells = vec![' '; axis.columns];
            for (seconds, _) in markers {
                cells[axis.column(*seconds)] = '▲';
            }
            line("markers", &markers.len().to_string(), "", &String::from_iter(cells))?;
        }
        let ticks = (0..axis.columns.saturating_sub(4).max(1)).step_by(10);
        let label = |column| {
            clock.as_ref().map_or_else(|| axis.label(column), |own| own.label(axis, column))
        };
        let ticks: String = ticks.map(|column| format!("╵{:9}", label(column))).collect();
        line(if clock.is_some() { "clock" } else { "seconds" }, "", "", &ticks)?;
        writeln!(out)?;
        if *shows_states {
            let [running, runnable, blocked] = STATE_MARKS;
            writeln!(out, "Mostly {running} running, {runnable} runnable, {blocked} blocked.")?;
        }
        if hidden > 0 {
            writeln!(out, "{}; --limit 0 shows all.", counted(hidden as u64, "more row"))?;
        }
        for (seconds, value) in markers.iter().take(MAX_MARKERS_LISTED) {
            writeln!(out, "Marker {value:#x} at {seconds:.3} s")?;
        }
        if *shows_states {
            return Ok(());
        }
        let (from, to) = self.busiest();
        match clock {
            Some(clock) => writeln!(
                out,
                "Busiest: --time {}",
                clock.range(axis.seconds(from), axis.seconds(to))
            ),
            None => writeln!(out, "Busiest: --time {}..{}", axis.label(from), axis.label(to)),
        }
    }

    /// The peak with its neighbours that come near it.
    fn busiest(&self) -> (usize, usize) {
        let (columns, peak) = (self.axis.columns, peak(&self.all));
        let first = (0..columns).find(|&column| self.all.busy_in(column) == peak).unwrap_or(0);
        let is_busy = |column: &usize| self.all.busy_in(*column) >= peak - peak / 4;
        let before = (0..first).rev().take_while(is_busy).count();
        (first - before, first + (first..columns).take_while(is_busy).count())
    }
}

/// That of the state in which a thread spent most of a column, if it spent a quarter in any.
fn state_mark(track: &Track, column: usize, axis: &Axis) -> char {
    let states = track.columns.get(&column).map(|column| column.states).unwrap_or_default();
    let chief = states.into_iter().zip(STATE_MARKS).max_by_key(|own| own.0);
    chief.filter(|own| own.0 as f64 >= axis.step * 1e9 / 4.0).map_or(' ', |own| own.1)
}

fn peak(track: &Track) -> u64 {
    track.columns.values().map(|column| column.busy).max().unwrap_or(0)
}
