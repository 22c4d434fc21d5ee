//! The places where threads wait, as text and as data.

use std::cmp::Reverse;
use std::io::{self, Write};

use pmc_output::names::shorten_name;
use pmc_output::text::{counted, number, percent, printable};
use pmc_profile::{Event, State, Unit};
use serde_json::{Value, json};

use super::places::{Key, Place, Places, Woken};
use super::wakers::{Stack, Waker};
use crate::IndexMap;
use crate::inputs::Caption;
use crate::output::{Format, Output};
use crate::render::table;

const FIELDS: [&str; 14] = [
    "stack", "state", "kind", "idle", "count", "total", "median", "p99", "longest", "threads",
    "process", "waker", "wakers", "groups",
];
const IDLE_SHOWN: usize = 3;
const WAKERS_SHOWN: usize = 2;
const WAKERS_LISTED: usize = 10;
const INDENT: usize = 11;
const MAX_NAME_WIDTH: usize = 48;

pub struct Report {
    caption: Caption,
    places: Vec<(Key, Place)>,
    /// By the titles of `--group-by`: the time running, runnable, blocked and idle.
    sums: IndexMap<Vec<String>, [u64; 4]>,
}

fn time(nanoseconds: u64) -> String {
    number(nanoseconds, Unit::Nanoseconds)
}

impl Report {
    pub fn new(mut gathered: Places, caption: Caption) -> Self {
        let places = gathered.ranked();
        let running = gathered.running.into_iter();
        let mut sums: IndexMap<_, _> =
            running.map(|(titles, own)| (titles, [own, 0, 0, 0])).collect();
        for (key, place) in &places {
            let sum = &mut sums.entry(key.titles.clone()).or_default()
                [key.state as usize + usize::from(key.is_idle)];
            *sum = sum.saturating_add(place.nanoseconds);
        }
        sums.sort_by_cached_key(|titles, own| {
            (Reverse(own[..3].iter().map(|&n| u128::from(n)).sum::<u128>()), titles.clone())
        });
        Self { caption, places, sums }
    }

    fn whole(&self) -> [u64; 4] {
        std::array::from_fn(|at| {
            self.sums.values().fold(0u64, |sum, own| sum.saturating_add(own[at]))
        })
    }

    pub fn write_data(&self, limit: usize, out: &mut Output<'_>) -> io::Result<()> {
        let is_csv = out.format == Format::Csv;
        let mut facts = self.caption.json();
        for (key, sum) in ["running", "runnable", "blocked", "idle"].into_iter().zip(self.whole()) {
            facts[key] =
                (key != "running" || self.caption.event == Event::WALL).then_some(sum).into();
        }
        let rows = self.places.iter().take(limit).map(|(key, place)| {
            let wakers = place.ranked_wakers();
            let described = wakers.iter().take(WAKERS_LISTED).map(|(waker, woken)| waker_json(waker, woken));
            let chief = wakers.first().map(|(waker, woken)| match is_csv {
                true => json!([&waker.thread].into_iter().map(|own| &**own).chain(names(&waker.stack)).collect::<Vec<_>>()),
                false => waker_json(waker, woken),
            });
            json!({
                "stack": Vec::from_iter(names(&key.stack)), "state": key.state.name(),
                "kind": key.kind.name(), "idle": key.is_idle, "count": place.count(),
                "total": place.nanoseconds, "median": place.quantile(0.5), "p99": place.quantile(0.99),
                "longest": place.longest(), "threads": place.threads.len(), "process": process(place),
                "waker": chief, "wakers": Value::from_iter(described), "groups": key.titles,
            })
        });
        let fields: Vec<_> =
            FIELDS.into_iter().filter(|&field| !is_csv || field != "wakers").collect();
        table::write_data(&facts, "rows", &fields, rows, out)
    }

    pub fn write_text(&self, limit: usize, out: &mut Output<'_>) -> io::Result<()> {
        self.caption.write("", out)?;
        self.write_sums(limit, out)?;
        let (busy, idle) = self.places.split_at(self.places.partition_point(|own| !own.0.is_idle));
        if busy.is_empty() {
            writeln!(out, "\nNo thread waited for anything but work.")?;
        }
        self.write_places("", busy, limit, out)?;
        let limit = if limit == usize::MAX { limit } else { limit.min(IDLE_SHOWN) };
        self.write_places(
            "Idle: threads that wait for work, a signal or a child\n\n",
            idle,
            limit,
            out,
        )
    }

    fn write_sums(&self, limit: usize, out: &mut Output<'_>) -> io::Result<()> {
        let row = |sums: [u64; 4], title: String| {
            let mut cells = Vec::from_iter(sums.map(time).into_iter().chain([title]));
            if self.caption.event != Event::WALL {
                cells[0] = "unknown".into();
            }
            cells
        };
        let mut rows = vec![row(self.whole(), "all".into())];
        let groups = self.sums.iter().filter(|(titles, _)| !titles.is_empty());
        rows.extend(groups.take(limit).map(|(titles, &sums)| row(sums, titles.join(", "))));
        table::write_text(&["Running", "Runnable", "Blocked", "Idle", "Threads"], 4, rows, out)
    }

    fn write_places(
        &self,
        heading: &str,
        places: &[(Key, Place)],
        limit: usize,
        out: &mut Output<'_>,
    ) -> io::Result<()> {
        if places.is_empty() {
            return Ok(());
        }
        let width = out.width.filter(|&width| width < usize::MAX).unwrap_or(120).max(40) - INDENT;
        writeln!(
            out,
            "\n{heading}{:>9}{:>9}{:>9}{:>9}{:>9}  Waits for",
            "Total", "Count", "Median", "99%", "Longest"
        )?;
        for (key, place) in places.iter().take(limit) {
            let lengths = [place.quantile(0.5), place.quantile(0.99), place.longest()];
            let [median, most, longest] = lengths.map(|length| length.map_or("-".into(), time));
            let count = place.count().map_or("-".into(), |count| count.to_string());
            let threads = counted(place.threads.len() as u64, "thread");
            let what = if key.state == State::Runnable { "a CPU" } else { key.kind.name() };
            let others = match place.by_process.len() as u64 {
                ..2 => String::new(),
                count => format!(" and {}", counted(count - 1, "other program")),
            };
            let who = [format!("{what}: {threads} of {}{others}", process(place))]
                .into_iter()
                .chain(key.titles.clone());
            let who = Vec::from_iter(who).join(", ");
            writeln!(
                out,
                "{:>9}{count:>9}{median:>9}{most:>9}{longest:>9}  {}",
                time(place.nanoseconds),
                printable(&who)
            )?;
            write_stack("in", "", &key.stack, width, out)?;
            for (waker, woken) in place.ranked_wakers().into_iter().take(WAKERS_SHOWN) {
                let lead =
                    format!("{} {}: ", percent(woken.nanoseconds, place.nanoseconds), waker.thread);
                write_stack("woken by", &lead, &waker.stack, width, out)?;
            }
        }
        let hidden = places.get(limit..).unwrap_or_default();
        if !hidden.is_empty() {
            let sum = hidden.iter().fold(0u64, |sum, own| sum.saturating_add(own.1.nanoseconds));
            writeln!(
                out,
                "\n{} with {}; --limit 0 shows all.",
                counted(hidden.len() as u64, "more place"),
                time(sum)
            )?;
        }
        Ok(())
    }
}

fn names(stack: &Stack) -> impl Iterator<Item = &str> {
    stack.names.iter().map(|name| &**name)
}

/// The name of the one that waited longest there.
fn process(place: &Place) -> &str {
    let chief = place.by_process.iter().max_by_key(|&(name, time)| (time, Reverse(name)));
    chief.map_or("", |(name, _)| name)
}

fn waker_json(waker: &Waker, woken: &Woken) -> Value {
    let [pid, tid] = woken.chief_ids();
    json!({
        "process": waker.process, "thread": waker.thread, "pid": pid, "tid": tid,
        "total": woken.nanoseconds, "stack": Vec::from_iter(names(&waker.stack)),
    })
}

/// Innermost first, on at most three lines. Of a program's call into the kernel one frame tells
/// enough, and none of a waker's, which has a `lead`.
fn write_stack(
    label: &str,
    lead: &str,
    stack: &Stack,
    width: usize,
    out: &mut dyn Write,
) -> io::Result<()> {
    if stack.names.is_empty() && lead.is_empty() {
        return Ok(());
    }
    let (user, kernel) = stack.names.split_at(stack.user_depth);
    let kernel = kernel
        .iter()
        .rev()
        .filter(|name| !matches!(&***name, "try_to_wake_up" | "setrunnable" | "sched_wakeup"));
    let of_kernel = if user.is_empty() { usize::MAX } else { usize::from(lead.is_empty()) };
    let frames = kernel.take(of_kernel).chain(user.iter().rev());
    let frames = frames
        .take(width)
        .map(|name| shorten_name(&printable(name), Some(MAX_NAME_WIDTH)).replace(' ', "\u{a0}"));
    let text = format!("{}{}", printable(lead), Vec::from_iter(frames).join(" <\u{a0}"));
    let options = textwrap::Options::new(width).word_separator(textwrap::WordSeparator::AsciiSpace);
    let lines = textwrap::wrap(&text, options.word_splitter(textwrap::WordSplitter::NoHyphenation));
    for (index, line) in lines.iter().take(3).enumerate() {
        let (label, more) = (
            if index == 0 { label } else { "" },
            if index == 2 && lines.len() > 3 { " …" } else { "" },
        );
        writeln!(out, "{label:>9}  {}{more}", line.replace('\u{a0}', " "))?;
    }
    Ok(())
}
