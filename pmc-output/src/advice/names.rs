//! Why code has no names, or may have wrong ones.

use std::collections::BTreeMap;

use pmc_image::{Image, Outcome, Role};
use pmc_profile::{Fit, ImageUse, Profile, Recording, Row, StackId};

use crate::text::{lossy, percent};

/// From this percentage of unnamed samples on, every view warns.
const MUCH_UNNAMED: u64 = 5;

/// The names of a runtime's files up to their first dot, and what makes it name its code.
const RUNTIMES: [(&[&str], &str); 3] = [
    (&["node", "nodejs", "libnode"], "run node with --perf-prof --interpreted-frames-native-stack"),
    (
        &["libjvm"],
        "run java with -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit, or run `jcmd PID Compiler.perfmap`",
    ),
    (&["python3", "libpython3"], "run Python 3.12 or later with -X perf"),
];

/// Where an image's names come from, or why it has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Status {
    Found,
    InLog,
    Doubtful,
    Refused,
    Missing,
    Anonymous,
}

impl Status {
    /// That of an image. A text brings its own names.
    pub fn of(used: &ImageUse) -> Self {
        let Some(image) = &used.files else { return Self::InLog };
        match used.fit {
            Fit::Refused(_) => Self::Refused,
            Fit::Doubtful(_) => Self::Doubtful,
            _ if image.has_logged_functions() => Self::InLog,
            _ if matches!(image.identity().role, Role::Anonymous(_)) => Self::Anonymous,
            _ if used.unplaced.is_some() => Self::Refused,
            _ if image.file().is_some() => Self::Found,
            _ if first_refusal(image).is_some() => Self::Refused,
            _ => Self::Missing,
        }
    }

    /// Whether the image has a file that would give it names, and that is not at hand.
    pub fn is_missing(self) -> bool {
        matches!(self, Self::Missing | Self::Refused)
    }

    /// What `info` calls it.
    pub fn word(self) -> &'static str {
        match self {
            Self::Found => "found",
            Self::InLog => "in log",
            Self::Doubtful => "doubtful",
            Self::Refused => "refused",
            Self::Missing => "missing",
            Self::Anonymous => "no file",
        }
    }

    /// What would give the image's samples their names. `all` are the images of its profile.
    pub fn cure<'a>(
        self,
        used: &ImageUse,
        all: impl IntoIterator<Item = &'a ImageUse>,
    ) -> Option<String> {
        let image = used.files.as_ref()?;
        Some(match (self, image.identity().role) {
            (Self::Found | Self::InLog | Self::Anonymous, _) if used.unnamed == 0 => return None,
            (_, Role::Anonymous(pid)) => about_runtimes(pid, all),
            // These samples lie between its functions.
            (Self::Found | Self::InLog, _) if image.has_all_symbols() => return None,
            (Self::Found | Self::InLog, _) if is_the_system_s(&used.path) => match image.identity().ran_on_freebsd {
                true => "install the system's debug files (base-dbg, kernel-dbg), or give them with --debug-dir DIR",
                false => "set DEBUGINFOD_URLS to the system's debuginfod server, install its debug package \
                          (-dbgsym, -dbg or -debuginfo), or give --debug-dir DIR",
            }.into(),
            (Self::Found | Self::InLog, _) => "give its debug file with --debug-dir DIR".into(),
            (_, Role::Kernel) => {
                "give the build that ran with --kernel-dir DIR or --sysroot DIR".into()
            }
            _ => "give the build that ran with --sysroot DIR".into(),
        })
    }
}

fn is_the_system_s(path: &str) -> bool {
    let folders = ["/usr/", "/lib", "/bin/", "/sbin/", "/boot/"];
    folders.iter().any(|folder| path.starts_with(folder)) && !path.starts_with("/usr/local/")
}

/// How to have the runtimes among `images` name their code.
fn about_runtimes<'a>(pid: i32, images: impl IntoIterator<Item = &'a ImageUse>) -> String {
    let names: Vec<_> = images.into_iter().map(ImageUse::base_name).collect();
    let is_used = |own: &[&str]| {
        names.iter().any(|name| name.split('.').next().is_some_and(|stem| own.contains(&stem)))
    };
    let cures: Vec<_> =
        RUNTIMES.iter().filter(|runtime| is_used(runtime.0)).map(|runtime| runtime.1).collect();
    if cures.is_empty() {
        format!("have the JIT write a jitdump or /tmp/perf-{pid}.map")
    } else {
        cures.join("; ")
    }
}

/// A candidate that was refused for a part of which none was found, as `PLACE: REASON`.
fn first_refusal(image: &Image) -> Option<String> {
    let attempts = image.attempts();
    let is_found =
        |part: &str| attempts.iter().any(|own| own.part == part && own.outcome == Outcome::Used);
    attempts.iter().find_map(|attempt| match &attempt.outcome {
        Outcome::Refused(reason) if !is_found(&attempt.part) || attempt.place == "its DWARF" => {
            Some(format!("{}: {reason}", attempt.place))
        }
        _ => None,
    })
}

/// Why the file that was found for an image is in doubt or gives no names.
pub fn misfit(used: &ImageUse) -> Option<String> {
    match &used.fit {
        Fit::Doubtful(reason) => Some(format!("may be another build, with wrong names: {reason}")),
        Fit::Refused(reason) => Some(format!("another build, so its names are not used: {reason}")),
        Fit::Plausible => used.unplaced.clone(),
    }
}

/// The samples whose sampled function has no name.
pub fn unnamed(profile: &Profile) -> u64 {
    let is_named = profile.locations().map(|location| profile[location.function].is_named);
    let rows = profile.rows().iter().filter(|row| row.stack != StackId::EMPTY);
    rows.filter(|row| !is_named[profile.last(row.stack)]).map(|row| row.samples).sum()
}

/// The paths of the images that the profile touches and that have no names to give.
pub fn missing_images(profile: &Profile) -> impl Iterator<Item = &str> {
    profile.images().iter().filter(|used| Status::of(used).is_missing()).map(|used| &*used.path)
}

/// Whether the log names an image's functions while its file, and so its lines and code, are missing.
pub fn has_names_only(image: &Image) -> bool {
    // Linux's kernel and generated code have names in brackets, and no file to miss.
    let has_path = image.identity().path.starts_with(b"/");
    has_path && image.has_logged_functions() && image.bytes().is_none()
}

/// Warnings about files that are, or may be, of other builds than those that ran.
pub fn about_builds(profile: &Profile) -> Vec<String> {
    let mut warnings = Vec::new();
    for used in profile.images().iter() {
        warnings.extend(misfit(used).map(|misfit| format!("{}: {misfit}", used.path)));
        if let Some(image) = &used.files
            && let Some(refusal) = first_refusal(image)
        {
            let left = match has_names_only(image) {
                true => "; the log has its names, but no lines or inlined frames",
                false => "",
            };
            warnings.push(format!("not using {refusal}{left}"));
        }
    }
    warnings.dedup();
    warnings
}

/// A warning if many of the samples in `rows` have no name.
pub fn about_unnamed<'a>(profile: &Profile, rows: impl Iterator<Item = &'a Row>) -> Option<String> {
    let (mut samples, mut by_image) = (0, BTreeMap::<_, u64>::new());
    let unnamed_in = profile.locations().map(|location| {
        let function = &profile[location.function];
        (!function.is_named).then_some(function.image)
    });
    for row in rows {
        samples += row.samples;
        if row.stack != StackId::EMPTY
            && let Some(image) = unnamed_in[profile.last(row.stack)]
        {
            *by_image.entry(image).or_default() += row.samples;
        }
    }
    let unnamed: u64 = by_image.values().sum();
    if unnamed == 0 || unnamed * 100 < samples * MUCH_UNNAMED {
        return None;
    }
    let share = percent(unnamed, samples);
    let worst = by_image.into_iter().max_by_key(|&(_, samples)| samples)?.0;
    let cause = match worst.map(|image| &profile[image]) {
        Some(worst) => cause_of_unnamed(worst, profile),
        None => "most outside any mapping: see `pmc-view info`".into(),
    };
    Some(format!("{share} of samples have no name, {cause}"))
}

fn cause_of_unnamed(worst: &ImageUse, profile: &Profile) -> String {
    let (status, name) = (Status::of(worst), worst.base_name());
    let Some(image) = &worst.files else { return format!("most in {name}") };
    let state = match status {
        _ if matches!(image.identity().role, Role::Anonymous(_)) => Status::Anonymous.word(),
        Status::Found | Status::InLog => "stripped",
        _ => status.word(),
    };
    match status.cure(worst, profile.images().iter()) {
        Some(cure) => format!("most in {name} ({state}): {cure}"),
        None => format!("most between the functions of {name}"),
    }
}

/// The programs that no sample could be traced to, as it is not known where they lay, with why.
pub fn unplaced(profile: &Profile, recording: &Recording) -> Vec<String> {
    let mut warnings = Vec::new();
    for entry in recording.images().iter().filter(|entry| !entry.has_guessed_extent) {
        let Some(reason) = &entry.unplaced else { continue };
        let path = lossy(&entry.image.identity().path);
        if profile.images().iter().all(|used| *used.path != *path) {
            warnings.push(format!("{path}: {reason}"));
        }
    }
    warnings
}
