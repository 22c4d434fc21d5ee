//! `diff`: counts both sides alike, and writes what changed.

use pmc_profile::Profile;
use pmc_view::{By, diff, privacy, top};

use crate::args::{Common, Diff};
use crate::session::Session;
use crate::views::{picture, shows_frames};
use crate::{Failure, Sink, report};

pub fn write(arguments: &Diff, sink: &mut Sink<'_>) -> Result<(), Failure> {
    let by = if arguments.flamegraph { &By::Function } else { &arguments.by };
    let sides = count(arguments, by, &mut sink.flaw)?;
    sink.is_private =
        shows_frames(by) && sides.iter().any(|(_, profile)| privacy::has_kernel_addresses(profile));
    let events = [0, 1].map(|side| sides[side].0.event());
    if events[0] != events[1] {
        report("warning", &format!("comparing different events: {} and {}", events[0], events[1]));
    }
    let comparison = diff::Comparison::new([0, 1].map(|side| (&sides[side].1, events[side])), by);
    if arguments.flamegraph {
        return Ok(
            comparison.write_picture(&picture(&arguments.title, &arguments.pruning), sink.out)?
        );
    }
    let mut options = top::Options::default();
    (options.by, options.limit) = (by.clone(), arguments.limit.rows(sink.style.format));
    options.min_percent = arguments.pruning.min_percent.unwrap_or(0.0);
    Ok(comparison.write_table(&options, arguments.total, &sink.style, sink.out)?)
}

fn count<'a>(
    arguments: &'a Diff,
    by: &By,
    flaw: &mut Option<String>,
) -> Result<Vec<(Session<'a>, Profile)>, Failure> {
    let Common { logs, choice, files, .. } = &arguments.common;
    let (mut query, mut sides) = (choice.query(), Vec::<(Session<'_>, _)>::new());
    by.prepare(&mut query);
    for (path, roots) in logs.chunks(1).zip([&arguments.before_sysroot, &arguments.after_sysroot]) {
        let mut files = files.clone();
        files.sysroot.splice(0..0, roots.iter().cloned());
        let mut session = Session::open(path, choice, &files)?;
        session
            .events
            .extend(sides.first().and_then(|first| session.find_event(first.0.event()).ok()));
        session.choose_one_event(sides.is_empty());
        let profile = session.merged(&query)?;
        *flaw = flaw.take().or(session.flaw.take());
        sides.push((session, profile));
    }
    if let Some(image) = diff::inlined_on_one_side([&sides[0].1, &sides[1].1]) {
        report(
            "note",
            &format!("only one side has DWARF for {image}, so inlined frames are left out of both"),
        );
        query.no_inline = true;
        for (session, profile) in &mut sides {
            *profile = session.weighed(session.joined(session.profiles(&query, |_| {})?))?;
        }
    }
    Ok(sides)
}
