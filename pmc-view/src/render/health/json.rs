//! The findings as JSON.

use pmc_image::{Attempt, Outcome};
use pmc_output::advice::{self, Status};
use pmc_profile::{Cut, Event, ImageUse, Import, Recording, Source};
use pmclog_format::{ByteOrder, Mode};
use serde_json::{Value, json};

use super::findings::{self, Health};
use super::threads;

impl Health<'_> {
    pub fn json(&self) -> Value {
        match self.source {
            Source::Log(log) => of_log(self, log),
            Source::Import(import) => of_import(self, import),
        }
    }
}

fn of_import(health: &Health<'_>, import: &Import) -> Value {
    let event = |event: &Event| json!({"name": event.name, "samples": event.samples()});
    let events = import.events.iter().map(event);
    json!({
        "log": import.name,
        "kind": import.kind.name(),
        "samples": import.events.iter().map(Event::samples).sum::<u64>(),
        "seconds": health.source.span().map(|span| *span.end()),
        "page_size": null,
        "lost": 0,
        "losses_recorded": false,
        "cpus": {},
        "events": Value::from_iter(events),
        "selected": health.selected.as_ref().map_or(health.samples, |selected| selected.samples),
        "idle": health.idle,
        "unnamed": health.unnamed,
        "probably_cut": health.cuts.values().sum::<u64>(),
        "warnings": Value::from_iter(import.warnings.iter().map(ToString::to_string)),
    })
}

fn of_log(health: &Health<'_>, log: &Recording) -> Value {
    let (facts, events) = (log.facts(), log.events());
    let cpus = findings::cpus(events.iter().filter(|own| own.is_sampled() && !facts.lacks_cpus));
    let idle_cpus = cpus.iter().filter(|cpu| *cpu.1 == 0).map(|cpu| *cpu.0);
    let losses = facts.losses.iter().map(|(&cause, &count)| (advice::loss_key(cause), count));
    let mut records = serde_json::Map::new();
    for (kind, count) in &facts.records {
        let sum = records.entry(kind.name()).or_insert(0.into());
        *sum = (sum.as_u64().unwrap_or(0) + count).into();
    }
    json!({
        "log": log.log().name(),
        "kind": if facts.is_from_perf { "perf.data" } else { "pmclog" },
        "version": format!("{:#010x}", facts.format.version.0),
        "byte_order": if facts.format.byte_order == ByteOrder::Little { "little" } else { "big" },
        "address_bits": 8 * facts.format.width.bytes(),
        "cpu_type": facts.cpu_type.name(),
        "cpu_id": facts.cpu_id,
        "started": facts.started.as_secs(),
        "capture": facts.capture.as_ref().map(|capture| json!({
            "recorder": capture.recorder, "system": capture.system, "release": capture.release,
            "machine": capture.machine, "host": capture.host, "command": capture.command,
        })),
        "page_size": facts.page_size.bytes(),
        "page_size_source": findings::page_size_source(facts),
        "seconds": facts.span().map(|span| span.end() - span.start()),
        "records": records,
        "samples": events.iter().filter(|own| own.is_sampled()).map(Event::samples).sum::<u64>(),
        "cpus": sampled_cpus(&cpus),
        "cpus_without_samples": Value::from_iter(idle_cpus),
        "lost": facts.lost(),
        "losses": Value::from_iter(losses),
        "losses_recorded": facts.capture.is_some(),
        "closed": facts.is_closed(),
        "warnings": Value::from_iter(facts.warnings.iter().map(ToString::to_string)),
        "events": Value::from_iter(events.iter().map(|own| event(own, facts.lacks_cpus))),
        "event": health.event.map(|event| &event.name),
        "selected": health.selected.as_ref().map_or(health.samples, |selected| selected.samples),
        "idle": health.idle,
        "unnamed": health.unnamed,
        "greatest_depth": health.deepest.0,
        "at_greatest_depth": health.deepest.1,
        "probably_cut": health.cuts.values().sum::<u64>(),
        "cuts": Value::from_iter(health.cuts.iter().map(|(&cause, &n)| (cut_key(cause), n))),
        "short_stacks": health.cuts.get(&Cut::FramePointer).unwrap_or(&0),
        "with_gaps": health.with_gaps,
        "tls": Value::from_iter(threads::findings(health, log).into_iter().map(|(_, json)| json)),
        "images": Value::from_iter(health.images.iter().filter_map(|used| image(used, &health.images))),
    })
}

fn cut_key(cause: Cut) -> &'static str {
    match cause {
        Cut::Depth => "depth",
        Cut::Copy => "copy",
        Cut::FramePointer => "frame_pointer",
        Cut::Generated => "generated_code",
        Cut::UserStack => "user_stack",
        Cut::Other => "other",
    }
}

fn sampled_cpus(cpus: &std::collections::BTreeMap<u32, u64>) -> Value {
    cpus.iter().filter(|cpu| *cpu.1 > 0).map(|(cpu, &samples)| (cpu.to_string(), samples)).collect()
}

fn event(event: &Event, lacks_cpus: bool) -> Value {
    json!({
        "name": event.name, "named": event.is_named, "requested": event.requested,
        "candidates": event.candidates, "sampler": event.sampler,
        "number": event.code.map(|code| code.0), "samples": event.samples(),
        "cpus": if lacks_cpus { json!({}) } else { sampled_cpus(&event.cpus) },
        "rate": event.rate, "frequency": event.frequency,
        "system_wide": event.mode.map(Mode::is_system), "user_only": event.user_only,
    })
}

fn image(used: &ImageUse, all: &[&ImageUse]) -> Option<Value> {
    let (status, files) = (Status::of(used), used.files.as_ref()?);
    let build_id = &files.identity().build_id;
    Some(json!({
        "path": *used.path,
        "build_id": (!build_id.is_empty()).then(|| hex::encode(build_id)),
        "samples": used.samples,
        "unnamed": used.unnamed,
        "status": status.word(),
        "dwarf": files.has_dwarf(),
        "extent_guessed": used.has_guessed_extent,
        "base_inferred": used.has_inferred_base,
        "problem": advice::misfit(used),
        "cure": status.cure(used, all.iter().copied()),
        "search": Value::from_iter(files.attempts().iter().map(attempt)),
    }))
}

fn attempt(attempt: &Attempt) -> Value {
    let (outcome, reason) = match &attempt.outcome {
        Outcome::Used => ("used", None),
        Outcome::Refused(reason) => ("refused", Some(reason)),
        _ => ("absent", None),
    };
    json!({"part": attempt.part, "place": attempt.place, "outcome": outcome, "reason": reason})
}
