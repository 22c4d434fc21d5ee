//! `--stat`: the usual counts of a command with the ratios between them, as `pmc stat` has them.

use std::time::Duration;

use kmod_shim::os::Usage;
use pmclog_format::Mode;
use serde_json::{Value, json};

use super::Printer;
use crate::backend::Count;
use crate::cli::{Options, Request, Toggles};
use crate::events::Spec;
use crate::failure::Result;

/// What a count is divided by.
#[derive(Clone, Copy)]
enum Per {
    CpuSecond,
    Event(&'static str),
}

/// Each event with its ratio: the divisor, a factor and the unit.
const USUAL: [(&str, Per, f64, &str); 7] = [
    ("page-faults", Per::CpuSecond, 1e-3, " K/sec"),
    ("cycles", Per::CpuSecond, 1e-9, " GHz"),
    ("instructions", Per::Event("cycles"), 1.0, " inst/cycle"),
    ("branches", Per::CpuSecond, 1e-6, " M/sec"),
    ("branch-misses", Per::Event("branches"), 100.0, "%"),
    ("cache-references", Per::Event("instructions"), 1.0, " refs/inst"),
    ("cache-misses", Per::Event("cache-references"), 100.0, "%"),
];

/// Adds the usual events after the user's own, which so get the first pick of the counters.
pub fn add_requests(options: &mut Options) -> Result<()> {
    for (name, ..) in USUAL {
        let spec = Spec::parse(name)?;
        if options.requests.iter().all(|request| request.spec != spec) {
            let (mode, toggles) = (Mode::ProcessCounting, Toggles::default());
            options.requests.push(Request {
                spec,
                mode,
                toggles,
                is_optional: true,
                is_default: true,
            });
        }
    }
    options.requests.iter_mut().for_each(|request| request.toggles.descendants = true);
    Ok(())
}

struct Line<'a> {
    name: &'a str,
    count: Option<&'a Count>,
    ratio: Option<(f64, &'static str)>,
}

impl Line<'_> {
    /// Its count, unless the event never got a counter.
    fn counted(&self) -> Option<&Count> {
        self.count.filter(|count| count.coverage > 0.0)
    }
}

fn lines<'a>(options: &'a Options, counts: &'a [Count], cpu_seconds: f64) -> Vec<Line<'a>> {
    let amount = |count: &Count| (count.coverage > 0.0).then(|| count.unit.amount(count.total));
    let total = |name| counts.iter().find(|count| count.name == name).and_then(amount);
    let line = |(index, request): (usize, &'a Request)| {
        let count = counts.iter().find(|count| count.request == index);
        let name = count.map_or(&request.spec.name, |count| &count.name);
        let ratio =
            USUAL.iter().find(|usual| usual.0 == name).and_then(|&(_, per, factor, unit)| {
                let divisor = match per {
                    Per::CpuSecond => cpu_seconds,
                    Per::Event(other) => total(other)?,
                };
                Some((amount(count?)? / divisor * factor, unit)).filter(|_| divisor > 0.0)
            });
        Line { name, count, ratio }
    };
    options.requests.iter().enumerate().map(line).collect()
}

/// `usage` is `None` if the command still runs.
pub fn print(
    options: &Options,
    counts: &[Count],
    real: Duration,
    usage: Option<Usage>,
    printer: &mut Printer,
) -> Result<()> {
    let cpu_seconds =
        usage.map_or(0.0, |usage| (usage.user_time + usage.system_time).as_secs_f64());
    let lines = lines(options, counts, cpu_seconds);
    printer.print(&match options.json {
        true => format!("{:#}\n", as_json(&lines, real, usage)),
        false => as_text(&lines, real, usage),
    })
}

fn as_text(lines: &[Line<'_>], real: Duration, usage: Option<Usage>) -> String {
    let row = |value: String, name: &str, notes: Vec<String>| match notes.join(", ") {
        notes if notes.is_empty() => format!("{value:>16}  {name}\n"),
        notes => format!("{value:>16}  {name:20}#  {notes}\n"),
    };
    let mut text = String::new();
    for line in lines {
        let Some(count) = line.counted() else {
            text += &match line.count {
                Some(_) => row("not counted".into(), line.name, vec!["no counter was free".into()]),
                None => row("no counter".into(), line.name, Vec::new()),
            };
            continue;
        };
        let mut notes = Vec::from_iter(line.ratio.map(|(ratio, unit)| format!("{ratio:.3}{unit}")));
        if !count.unit.name.is_empty() {
            notes.push(count.unit.name.clone());
        }
        if count.coverage < 1.0 {
            notes.push(format!("scaled from {:.1}% of the time", 100.0 * count.coverage));
        }
        if count.is_user_only {
            notes.push("user space only".into());
        }
        text += &row(count.unit.format(count.total), line.name, notes);
    }
    let mut times = vec![("real", real, None)];
    if let Some(usage) = usage {
        text += &row(usage.voluntary_switches.to_string(), "voluntary csw", Vec::new());
        text += &row(usage.involuntary_switches.to_string(), "involuntary csw", Vec::new());
        times[0].2 = Some(usage.user_time + usage.system_time);
        times.extend(
            [("user", usage.user_time), ("sys", usage.system_time)]
                .map(|(name, time)| (name, time, Some(time))),
        );
    }
    for (name, time, busy) in times {
        let share = busy.map(|busy| format!("{:.2}% cpu", 100.0 * busy.div_duration_f64(real)));
        text += &row(format!("{:.3}", time.as_secs_f64()), name, Vec::from_iter(share));
    }
    text
}

fn as_json(lines: &[Line<'_>], real: Duration, usage: Option<Usage>) -> Value {
    let amount = |Count { total, unit, .. }: &Count| match unit.whole(*total) {
        Some(whole) => json!(whole),
        None => json!(unit.amount(*total)),
    };
    let event = |line: &Line<'_>| {
        let Line { name, count, ratio } = line;
        json!({
            "name": name,
            "count": line.counted().map(amount),
            "count_unit": count.map(|count| &count.unit.name).filter(|name| !name.is_empty()),
            "scaled": line.counted().is_some_and(|count| count.coverage < 1.0),
            "coverage": count.map(|count| count.coverage),
            "user_only": count.is_some_and(|count| count.is_user_only),
            "ratio": ratio.map(|ratio| ratio.0),
            "unit": ratio.map(|ratio| ratio.1.trim()),
        })
    };
    json!({
        "events": Value::from_iter(lines.iter().map(event)),
        "real_seconds": real.as_secs_f64(),
        "user_seconds": usage.map(|usage| usage.user_time.as_secs_f64()),
        "system_seconds": usage.map(|usage| usage.system_time.as_secs_f64()),
        "voluntary_switches": usage.map(|usage| usage.voluntary_switches),
        "involuntary_switches": usage.map(|usage| usage.involuntary_switches),
        "exit_code": usage.and_then(|usage| usage.status.code()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::Unit;

    fn count(request: usize, total: u64, coverage: f64) -> Count {
        let name = USUAL[request].0.into();
        let unit = Unit::default();
        Count { request, name, cpu: None, bits: 64, total, coverage, is_user_only: false, unit }
    }

    #[test]
    fn a_counter_that_never_ran_has_no_count_and_a_unit_is_applied() {
        let mut options = Options::default();
        add_requests(&mut options).unwrap();
        let unit = Unit { scale: 0.25, name: "MiB".into() };
        let counts = [Count { unit, ..count(0, 10, 1.0) }, count(1, 2000, 1.0), count(2, 0, 0.0)];
        let lines = lines(&options, &counts, 0.0);
        let text = as_text(&lines, Duration::from_secs(1), None);
        assert!(text.contains("2.500000  page-faults         #  MiB\n"), "{text}");
        assert!(
            text.contains("not counted  instructions        #  no counter was free\n"),
            "{text}"
        );
        let events = &as_json(&lines, Duration::ZERO, None)["events"];
        assert_eq!([&events[0]["count"], &events[0]["count_unit"]], [&json!(2.5), &json!("MiB")]);
        assert!(events[2]["count"].is_null() && events[2]["ratio"].is_null(), "{events}");
    }

    #[test]
    fn ratios_are_derived_and_multiplexing_is_marked() {
        let mut options = Options::default();
        add_requests(&mut options).unwrap();
        let counts = [count(1, 2000, 1.0), count(2, 3000, 0.5), count(4, 7, 1.0)];
        let lines = lines(&options, &counts, 1e-6);
        let text = as_text(&lines, Duration::from_secs(1), None);
        assert!(text.contains("2000  cycles              #  2.000 GHz\n"), "{text}");
        assert!(text.contains("#  1.500 inst/cycle, scaled from 50.0% of the time\n"), "{text}");
        assert!(text.contains("no counter  branches\n               7  branch-misses\n"), "{text}");
        assert_eq!(as_json(&lines, Duration::ZERO, None)["events"][2]["scaled"], true);
    }
}
