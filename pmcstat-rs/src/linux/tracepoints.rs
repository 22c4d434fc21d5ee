//! Finds the kernel's tracepoints, such as `sched:sched_switch`.

use std::path::PathBuf;
use std::{fs, io};

use kmod_shim::os::PrivateMount;
use kmod_shim::perf_event::Source;

use crate::events::{Listed, Spec};
use crate::failure::Result;

const MOUNTED: [&str; 2] = ["/sys/kernel/tracing/events", "/sys/kernel/debug/tracing/events"];

/// `None` unless `spec` is spelt as a tracepoint.
pub fn find(spec: &Spec) -> Option<Result<Source>> {
    let is_word = |word: &str| {
        !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    };
    let (system, name) =
        spec.name.split_once(':').filter(|(system, name)| is_word(system) && is_word(name))?;
    // `cycles:u` is perf's way to say `cycles,usr`.
    if Spec::parse(system).is_ok_and(|own| own.common().is_some()) {
        return None;
    }
    let mounted = MOUNTED.iter().map(PathBuf::from).find(|folder| folder.is_dir());
    let mount = mounted.is_none().then(|| PrivateMount::new(c"tracefs").ok()).flatten();
    let folder = mounted.or(mount.as_ref().map(|mount| mount.path().join("events")));
    let id =
        folder.as_ref().map(|events| fs::read_to_string(events.join(system).join(name).join("id")));
    Some(match id.map(|id| id.map(|id| id.trim().parse())) {
        Some(Ok(Ok(id))) => Ok(Source::tracepoint(id)),
        Some(Err(error)) if error.kind() == io::ErrorKind::NotFound => {
            let entries =
                folder.iter().flat_map(|events| events.join(system).read_dir()).flatten().flatten();
            let listed = entries.filter(|entry| entry.path().is_dir()).map(|entry| Listed {
                name: format!("{system}:{}", entry.file_name().display()),
                description: String::new(),
            });
            Err(spec.unknown_among(&Vec::from_iter(listed), "tracefs lists them in `events`"))
        }
        _ => Err(spec.refuse(
            "the numbers of tracepoints are in tracefs, which cannot be read; run as root",
        )),
    })
}
