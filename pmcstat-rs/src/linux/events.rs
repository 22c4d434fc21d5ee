//! From an event's name to perf_event's numbers. Model-specific names come from sysfs.

use std::fs;
use std::path::{Path, PathBuf};

use kmod_shim::perf_event::Source;

use crate::events::{COMMON, Listed, Spec, is_same_name, parse_number};
use crate::failure::Result;

const DEVICES: &str = "/sys/bus/event_source/devices";
const RAW: u32 = 4;
const IS_X86: bool = cfg!(any(target_arch = "x86", target_arch = "x86_64"));

/// hwpmc's timers, and the nanoseconds between their ticks on a default FreeBSD.
const TIMERS: [(&str, u64); 3] =
    [("CLOCK.HARD", 1_000_000), ("CLOCK.STAT", 7_874_016), ("CLOCK.PROF", 123_031)];
const ONLY_ON_FREEBSD: [&str; 3] = ["PAGE_FAULT.READ", "PAGE_FAULT.WRITE", "LOCK.FAILED"];

pub fn list() -> Vec<Listed> {
    let timers = TIMERS.iter().map(|(name, _)| Listed {
        name: (*name).into(),
        description: "cpu-clock, under the name of one of hwpmc's timers".into(),
    });
    let from_sysfs = in_sysfs(DEVICES.as_ref()).into_iter().map(|(name, file)| Listed {
        name,
        description: fs::read_to_string(file).unwrap_or_default().trim().into(),
    });
    COMMON.iter().map(|event| event.listed()).chain(timers).chain(from_sysfs).collect()
}

/// The length of a tick, if `spec` is one of hwpmc's timers.
pub fn tick(spec: &Spec) -> Option<u64> {
    TIMERS.iter().find(|timer| is_same_name(timer.0, &spec.name)).map(|timer| timer.1)
}

pub fn source(spec: &Spec) -> Result<Source> {
    let raw = |code| Source { kind: RAW, config: [code | spec.x86_qualifier_bits(), 0, 0] };
    let source = if let Some(event) = spec.common() {
        let is_amd =
            || fs::read_to_string("/proc/cpuinfo").is_ok_and(|text| text.contains("AuthenticAMD"));
        let (kind, config) = event.linux.ok_or_else(|| spec.refuse("Linux has no such event"))?;
        // The generic events take no qualifiers, so the processor's own code is needed for those.
        let code = (IS_X86 && spec.shapes_counting())
            .then(|| if is_amd() { event.amd } else { event.intel });
        code.flatten().map_or(Source { kind, config: [config, 0, 0] }, raw)
    } else if tick(spec).is_some() {
        Source::CPU_CLOCK
    } else if let Some(code) = spec.raw {
        raw(code)
    } else if let Some(source) = from_sysfs(DEVICES.as_ref(), spec) {
        return source;
    } else if ONLY_ON_FREEBSD.iter().any(|name| is_same_name(name, &spec.name)) {
        return Err(spec.refuse("only FreeBSD has it"));
    } else {
        return Err(spec.unknown(&list()));
    };
    match spec.shapes_counting() && !(IS_X86 && source.kind == RAW) {
        true => Err(spec.refuse("edge, inv and cmask are for the hardware events of x86")),
        false => Ok(source),
    }
}

/// The processor's events by their own names, and those of other PMUs as `PMU/NAME/`.
fn in_sysfs(devices: &Path) -> Vec<(String, PathBuf)> {
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    let mut events = Vec::new();
    for pmu in entries(devices) {
        let pmu_name = pmu.file_name().to_string_lossy().into_owned();
        let is_core = pmu_name == "cpu" || pmu_name.starts_with("armv");
        for event in entries(&pmu.path().join("events")) {
            let name = event.file_name().to_string_lossy().into_owned();
            // Files such as NAME.scale describe an event.
            if !name.contains('.') {
                events.push((
                    if is_core { name } else { format!("{pmu_name}/{name}/") },
                    event.path(),
                ));
            }
        }
    }
    events.sort();
    events
}

fn from_sysfs(devices: &Path, spec: &Spec) -> Option<Result<Source>> {
    let events = in_sysfs(devices);
    let is_named =
        |name: &str| is_same_name(name.trim_end_matches('/'), spec.name.trim_end_matches('/'));
    let by_last_part =
        || events.iter().find(|event| event.0.split('/').nth(1).is_some_and(is_named));
    let (_, file) = events.iter().find(|event| is_named(&event.0)).or_else(by_last_part)?;
    let pmu = file.parent()?.parent()?;
    let mut terms = fs::read_to_string(file).ok()?.trim().to_owned();
    for (term, value) in
        [("edge", spec.edge.into()), ("inv", spec.invert.into()), ("cmask", spec.counter_mask)]
    {
        if value != 0 {
            terms += &format!(",{term}={value}");
        }
    }
    let kind = fs::read_to_string(pmu.join("type")).ok()?.trim().parse().ok()?;
    let mut source = Source { kind, config: [0; 3] };
    let unset = terms.split(',').find(|term| set_term(&mut source, pmu, term).is_none());
    Some(unset.map_or(Ok(source), |term| Err(spec.refuse(format!("its PMU does not take {term}")))))
}

/// Spreads the value of `NAME=VALUE` over the bits that `format/NAME` lists, as in `config:0-7,32-35`.
fn set_term(source: &mut Source, pmu: &Path, term: &str) -> Option<()> {
    let (name, value) = term.split_once('=').unwrap_or((term, "1"));
    let format = fs::read_to_string(pmu.join("format").join(name))
        .unwrap_or_else(|_| format!("{name}:0-63"));
    let (word, bits) = format.trim().split_once(':')?;
    let word = &mut source.config
        [["config", "config1", "config2"].iter().position(|name| *name == word)?];
    let value = parse_number(value)?;
    for (index, bit) in
        crate::cli::cpu_list(bits)?.into_iter().take_while(|&bit| bit < 64).enumerate()
    {
        *word = *word & !(1 << bit) | (value >> index & 1) << bit;
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sysfs_events_are_encoded_by_their_pmu_s_format() {
        let devices = tempfile::tempdir().unwrap();
        for (path, text) in [
            ("cpu/type", "4\n"),
            ("cpu/format/event", "config:0-7,32-35\n"),
            ("cpu/format/cmask", "config:24-31\n"),
            ("cpu/format/ldlat", "config1:0-15\n"),
            ("cpu/events/mem-loads", "event=0x1cd,ldlat=3\n"),
            ("cpu/events/mem-loads.scale", "2\n"),
        ] {
            let path = devices.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let find = |text| from_sysfs(devices.path(), &Spec::parse(text).unwrap()).unwrap();
        assert_eq!(
            find("MEM_LOADS,cmask=2").unwrap(),
            Source { kind: 4, config: [0x1_0200_00cd, 3, 0] }
        );
        assert!(find("mem-loads,edge").unwrap_err().message.contains("does not take edge"));
        assert_eq!(in_sysfs(devices.path()).len(), 1);
    }
}
