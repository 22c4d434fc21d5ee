//! Says what there was to match, when the filters leave no sample.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use pmc_profile::{Profile, Query, Row};
use pmc_view::By;

use crate::Failure;
use crate::session::Session;

const MOST_LISTED: usize = 12;

/// The values that the rows have, those with most samples first.
fn listing<I: IntoIterator<Item = String>>(
    profile: &Profile,
    values: impl Fn(&Row) -> I,
) -> String {
    let mut sums = BTreeMap::<String, u64>::new();
    for row in profile.rows() {
        values(row).into_iter().for_each(|value| *sums.entry(value).or_default() += row.samples);
    }
    let mut sums = Vec::from_iter(sums);
    sums.sort_by_key(|sum| Reverse(sum.1));
    let more = sums.len().checked_sub(MOST_LISTED + 1).map(|more| format!("and {} more", more + 1));
    let names: Vec<_> = sums.into_iter().take(MOST_LISTED).map(|sum| sum.0).chain(more).collect();
    if names.is_empty() { "none".into() } else { names.join(", ") }
}

pub fn explain(session: &Session<'_>) -> Result<Vec<String>, Failure> {
    let (choice, mut everything, mut profiles) = (session.choice, Query::default(), Vec::new());
    (everything.no_inline, everything.no_demangle) = (choice.no_inline, choice.no_demangle);
    (everything.by_process, everything.by_thread) =
        (choice.needs_records(), choice.needs_records());
    (everything.by_cpu, everything.by_labels) = (!choice.cpu.is_empty(), !choice.label.is_empty());
    for source in &session.sources {
        profiles.push(source.profile(&session.query_for(source, &everything)?)?);
    }
    let all = &Profile::merge(profiles);
    let titles = |by: By| listing(all, |row| [by.title(all.group(row))]);
    let leaves = |text: fn(&pmc_profile::Frame) -> &str| {
        listing(all, |row| all.stack(row).next_back().map(|leaf| text(leaf).into()))
    };

    let mut lines = vec![format!("none of the {} samples passes the filters", all.samples())];
    let mut tell = |is_given: bool, what: &str, values: &dyn Fn() -> String| {
        lines.extend(is_given.then(|| format!("{what}: {}", values())));
    };
    tell(!choice.pid.is_empty() || !choice.comm.is_empty(), "the processes are", &|| {
        titles(By::Process)
    });
    tell(!choice.tid.is_empty() || !choice.comm.is_empty(), "the threads are", &|| {
        titles(By::Thread)
    });
    tell(!choice.cpu.is_empty(), "the CPUs are", &|| titles(By::Cpu));
    tell(!choice.label.is_empty(), "the labels are", &|| {
        listing(all, |row| {
            Vec::from_iter(
                all.group(row).labels.iter().map(|(key, value)| format!("{key}={value}")),
            )
        })
    });
    tell(!choice.time.is_empty(), "the samples are in", &|| {
        let spans = session.sources.iter().filter_map(|source| {
            let facts = source.recording()?.facts();
            let (first, last) = facts.sample_stamps?;
            Some(format!("--time {:.3}..{:.3}", facts.seconds(first)?, facts.seconds(last)?))
        });
        spans.collect::<Vec<_>>().join(", ")
    });
    tell(!choice.image.is_empty(), "the images are", &|| {
        leaves(|leaf| leaf.image.as_deref().unwrap_or("[unknown]"))
    });
    tell(choice.user != choice.kernel, "the samples are in", &|| {
        leaves(|leaf| if leaf.is_kernel { "the kernel" } else { "user code" })
    });
    tell(
        !choice.focus.is_empty() || !choice.ignore.is_empty(),
        "the busiest functions are",
        &|| leaves(|leaf| &leaf.name),
    );
    tell(choice.no_idle, "idle are", &|| {
        let is_idle = all.is_idle();
        all.rows().iter().filter(|row| is_idle(row)).map(|row| row.samples).sum::<u64>().to_string()
    });
    Ok(lines)
}
