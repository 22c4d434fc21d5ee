//! The findings as labelled paragraphs.

use jiff::Timestamp;
use pmc_image::Outcome;
use pmc_output::advice::{self, Status};
use pmc_output::text::{counted, lossy, percent, printable};
use pmc_profile::{
    Event, Facts, GUESSED_LENGTH, ImageUse, Import, PageSizeSource, Recording, Role, Source,
    Warning,
};
use pmclog_format::{ByteOrder, Mode, PmcFlags};

use super::findings::{self, Health, Selected};
use super::threads;

const LABEL_WIDTH: usize = 11;

/// Labelled paragraphs, wrapped to a terminal.
pub struct Page {
    pub text: String,
    width: usize,
}

impl Page {
    pub fn new(width: Option<usize>) -> Self {
        Self { text: String::new(), width: width.unwrap_or(80).clamp(40, 120) }
    }

    pub fn add(&mut self, label: &str, text: &str) {
        let (first, others) = (format!("{label:LABEL_WIDTH$}"), " ".repeat(LABEL_WIDTH));
        let options = textwrap::Options::new(self.width)
            .initial_indent(&first)
            .subsequent_indent(&others)
            .break_words(false)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        self.text += &textwrap::fill(&printable(text), options);
        self.text.push('\n');
    }

    pub fn add_all(&mut self, label: &str, texts: impl IntoIterator<Item = String>) {
        for (index, text) in texts.into_iter().enumerate() {
            self.add(if index == 0 { label } else { "" }, &text);
        }
    }

    pub fn heading(&mut self, text: &str) {
        self.text += &format!("\n{}\n", printable(text));
    }
}

impl Health<'_> {
    /// With `every_place`, it lists each place in which a debug file was not found too.
    pub fn text(&self, every_place: bool, width: Option<usize>) -> String {
        let mut page = Page::new(width);
        match self.source {
            Source::Log(log) => of_log(&mut page, self, log, every_place),
            Source::Import(import) => of_import(&mut page, self, import),
        }
        page.text
    }

    fn share(&self, part: u64) -> String {
        format!("{} ({part})", percent(part, self.samples))
    }
}

fn of_import(page: &mut Page, health: &Health<'_>, import: &Import) {
    page.add("Input", &format!("{}: {}", import.name, import.kind.name()));
    let contents = health.source.contents();
    let kinds = [
        (contents.times, "times"),
        (contents.processes, "processes"),
        (contents.threads, "threads"),
        (contents.cpus, "CPUs"),
        (contents.periods, "periods"),
        (contents.lines, "source lines"),
        (false, "addresses"),
    ];
    let lacking: Vec<_> = kinds.into_iter().filter(|kind| !kind.0).map(|kind| kind.1).collect();
    page.add("Lacks", &lacking.join(", "));
    page.add_all("Time span", health.source.span().map(|span| format!("{:.3} s", span.end())));
    let event = |event: &Event| format!("{}: {}", event.name, counted(event.samples(), "sample"));
    page.add_all("Events", import.events.iter().map(event));
    selected_and_idle(page, health);
    page.add("Unnamed", &health.share(health.unnamed));
    page.add_all("Warnings", import.warnings.iter().map(ToString::to_string));
}

fn of_log(page: &mut Page, health: &Health<'_>, log: &Recording, every_place: bool) {
    origin(page, log);
    page.text.push('\n');
    page.add_all("Events", log.events().iter().map(event));
    page.add_all("Waits", advice::about_waits(log.facts()));
    wholeness(page, log.facts());
    let Some(event) = health.event.filter(|_| health.samples > 0) else {
        return page.heading("The log has no samples.");
    };
    page.heading(&format!("Of the {} of {}", counted(health.samples, "sample"), event.name));
    if !log.facts().lacks_cpus {
        cpus(page, event);
    }
    selected_and_idle(page, health);
    unnamed(page, health, log);
    stacks(page, health, log);
    page.add_all("TLS", threads::findings(health, log).into_iter().map(|(words, _)| words));
    page.heading("  Samples  Status    Image");
    for used in &health.images {
        image(page, used, &health.images, every_place);
    }
    if health.images.iter().any(|used| used.has_guessed_extent) {
        let cap = GUESSED_LENGTH >> 20;
        page.heading(&format!("* Its extent is a guess: to the next mapping, at most {cap} MiB."));
    }
}

fn origin(page: &mut Page, recording: &Recording) {
    let (facts, log) = (recording.facts(), recording.log());
    if facts.is_from_perf {
        page.add("Log", &format!("{}, a perf.data file", log.name()));
    } else {
        page.add("Log", &format!("{}, {} bytes of records", log.name(), log.size()));
        let format = facts.format;
        let order = if format.byte_order == ByteOrder::Little { "little" } else { "big" };
        let bits = 8 * format.width.bytes();
        page.add("Version", &format!("hwpmc {}, {bits}-bit, {order}-endian", format.version));
    }
    let system = facts.container.as_ref().and_then(|container| container.system_info());
    let machine = match (&facts.capture, system) {
        (Some(c), _) => format!("{}: {} {} {}", c.host, c.system, c.release, c.machine)
            .trim_start_matches(": ")
            .into(),
        (None, Some(s)) => format!("FreeBSD {}, {}", lossy(s.os_release), lossy(s.cpu_model)),
        _ => facts.cpu_type.name().map_or(format!("CPU type {:#x}", facts.cpu_type.0), Into::into),
    };
    page.add("Machine", [&*machine, &facts.cpu_id].join(", ").trim_end_matches(", "));
    if let Ok(date) = Timestamp::UNIX_EPOCH.checked_add(facts.started)
        && facts.started.as_secs() > 0
    {
        let by = facts.capture.as_ref().map_or(String::new(), |c| format!(" by {}", c.recorder));
        page.add("Recorded", &format!("{date:.0}{by}"));
    }
    page.add_all("Command", facts.capture.iter().map(|capture| capture.command.join(" ")));
    let hint = match facts.page_size_source {
        PageSizeSource::Recorded | PageSizeSource::Given => "",
        PageSizeSource::Inferred => " from the mappings; --page-size sets it",
        PageSizeSource::Ambiguous => ": it may be 16384; --page-size sets it",
        _ => "; --page-size sets it",
    };
    page.add(
        "Page size",
        &format!("{} ({}{hint})", facts.page_size.bytes(), findings::page_size_source(facts)),
    );
    match facts.span().map(|span| span.into_inner()) {
        Some((first, last)) => {
            let length = last - first;
            let digits = if length < 1.0 { 3 } else { 1 };
            page.add(
                "Time span",
                &format!("{length:.digits$} s, from {first:.digits$} to {last:.digits$} s"),
            );
        }
        None if facts.capture.as_ref().is_some_and(|capture| capture.lacks_times) => {
            page.add("Time span", "unknown: record with `perf record --timestamp`");
        }
        None if facts.sample_stamps.is_some() => {
            page.add("Time span", "unknown: the log has no time scale; give --tsc-freq HZ");
        }
        None => {}
    }
}

fn event(event: &Event) -> String {
    match event.role {
        Role::Waiting => return format!("{}: {}", event.name, counted(event.samples(), "wait")),
        Role::Wall => return format!("{}: those, and the time on a CPU", event.name),
        _ => {}
    }
    let mut parts = vec![match event.mode.is_none_or(Mode::is_sampling) {
        true => counted(event.samples(), "sample"),
        false => "counted only".into(),
    }];
    if event.frequency > 0 {
        parts.push(format!("at {} Hz", event.frequency));
    } else if event.rate > 0 {
        parts.push(format!("period {}", event.rate));
    }
    parts.extend(
        event.mode.map(|mode| if mode.is_system() { "system-wide" } else { "per process" }.into()),
    );
    let is_sampled = event.samples() > 0 && event.code.is_some();
    parts.extend(
        (is_sampled && !event.flags.contains(PmcFlags::CALL_CHAIN))
            .then(|| "no call chains".into()),
    );
    parts.extend(event.user_only.then(|| "user space only".into()));
    parts.extend(event.requested.iter().map(|name| format!("in place of {name}")));
    parts.extend(event.sampler.iter().map(|sampler| format!("by {sampler}")));
    let hint = match event.code {
        Some(_) => advice::how_to_name(event).map_or(String::new(), |cure| format!("; {cure}")),
        None => "; the log does not say which event this is".into(),
    };
    format!("{}: {}{hint}", event.name, parts.join(", "))
}

fn wholeness(page: &mut Page, facts: &Facts) {
    let mut losses = advice::losses(facts);
    if losses.is_empty() {
        let is_recorded = facts.capture.is_some();
        losses.push(if is_recorded { "none" } else { "unknown: hwpmc does not log them" }.into());
    }
    page.add_all("Losses", losses);
    let ending = match facts.is_closed() {
        true => "closed",
        false => "no close record: the last buffers, perhaps all of a CPU's, may be missing",
    };
    page.add("Ending", ending);
    page.add_all("Warnings", facts.warnings.iter().map(ToString::to_string));
}

fn cpus(page: &mut Page, event: &Event) {
    let cpus = findings::cpus([event]);
    let (busy, unsampled): (Vec<_>, Vec<_>) = cpus.iter().partition(|cpu| *cpu.1 > 0);
    let mut lines = vec![match unsampled.len() {
        0 => format!("samples on {}", counted(busy.len() as u64, "CPU")),
        _ => {
            let none = ranges(unsampled.iter().map(|cpu| *cpu.0));
            format!("samples on {} of {} CPUs; none on {none}", busy.len(), cpus.len())
        }
    }];
    let counts: Vec<_> = busy.iter().map(|(cpu, samples)| format!("{cpu}:{samples}")).collect();
    lines.push(counts.join("  "));
    page.add_all("CPUs", lines);
}

fn selected_and_idle(page: &mut Page, health: &Health<'_>) {
    if let Some(Selected { samples, filters }) = &health.selected {
        page.add("Selected", &format!("{} when {filters}", health.share(*samples)));
    }
    let unknown = "unknown: without the kernel's names, idle samples look like any others";
    page.add("Idle", &health.idle.map_or(unknown.into(), |idle| health.share(idle)));
}

fn unnamed(page: &mut Page, health: &Health<'_>, log: &Recording) {
    let in_images: u64 = health.images.iter().map(|used| used.samples).sum();
    let mut lines = vec![health.share(health.unnamed)];
    if in_images < health.samples {
        lines[0] += &format!(", of which {} outside any mapping", health.samples - in_images);
    }
    lines.extend(advice::unplaced(health.profile, log));
    page.add_all("Unnamed", lines);
}

fn stacks(page: &mut Page, health: &Health<'_>, log: &Recording) {
    if log.facts().warnings.contains(&Warning::StackCopies) {
        return page.add("Stacks", "without user callers; see the warning above");
    }
    let (depth, at_depth) = health.deepest;
    let depth = counted(depth as u64, "frame");
    let mut lines = vec![format!("{} at the greatest depth, {depth}", health.share(at_depth))];
    for (&cause, &samples) in &health.cuts {
        lines.push(format!("{} {}", health.share(samples), advice::about_cut(cause, log)));
    }
    if health.with_gaps > 0 {
        lines.push(format!(
            "{} lack a caller, where they show [gap]",
            health.share(health.with_gaps)
        ));
    }
    page.add_all("Stacks", lines);
}

/// `1-3, 7`.
fn ranges(numbers: impl Iterator<Item = u32>) -> String {
    let numbers: Vec<_> = numbers.collect();
    let runs = numbers.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(", ")
}

fn image(page: &mut Page, used: &ImageUse, all: &[&ImageUse], every_place: bool) {
    let status = Status::of(used);
    let word = format!("{}{}", status.word(), if used.has_guessed_extent { "*" } else { "" });
    page.text += &format!("{:>9}  {word:8}  {}\n", used.samples, printable(&used.path));

    let attempts = used.files.as_ref().map(|files| files.attempts()).unwrap_or_default();
    let is_found =
        |part: &str| attempts.iter().any(|a| a.part == part && a.outcome == Outcome::Used);
    let lacks_debug_file = matches!(status, Status::Found | Status::InLog) && used.unnamed > 0;
    let mut notes = Vec::new();
    for attempt in &attempts {
        let (part, place) = (&attempt.part, &attempt.place);
        let is_optional =
            part == "dwp" || part == "debug" || part == "image" && status == Status::InLog;
        notes.push(match &attempt.outcome {
            Outcome::Used if part == "image" => format!("using {place}"),
            Outcome::Used => format!("using {place} ({part})"),
            Outcome::Refused(reason) => format!("not using {place}: {reason}"),
            _ if every_place || !is_optional && !is_found(part) => format!("not found: {place}"),
            _ => continue,
        });
    }
    let debug_places =
        attempts.iter().filter(|a| a.part == "debug" && a.outcome == Outcome::Absent).count();
    if lacks_debug_file && !every_place && !is_found("debug") && debug_places > 0 {
        notes.push(format!(
            "no debug file in {} (-v lists them)",
            counted(debug_places as u64, "place")
        ));
    }
    notes.extend(advice::misfit(used));
    notes.extend(used.has_inferred_base.then(|| "its base is inferred from the samples".into()));
    notes.extend(status.cure(used, all.iter().copied()).map(|cure| match lacks_debug_file {
        true => format!("{} unnamed: {cure}", counted(used.unnamed, "sample")),
        false => cure,
    }));
    page.add_all("", notes);
}
