//! What a user should know before trusting a result, and what would cure it.

use pmc_image::{Image, Outcome, Role};
use pmc_profile::{Cut, Facts, Fit, ImageUse, Profile, Recording, Warning};
use pmclog_format::extension::LossCause;

use crate::text::{base_name, counted, lossy, percent};

/// From this percentage of unnamed samples on, every view warns.
const MUCH_UNNAMED: u64 = 5;
/// The same for samples whose stack is cut for one cause.
const MUCH_CUT: u64 = 5;
const MAX_STACK_COPY: u32 = 63 << 10;

/// Where an image's names come from, or why it has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Found,
    InLog,
    Doubtful,
    Refused,
    Missing,
    Anonymous,
}

impl Status {
    pub fn of(used: &ImageUse, recording: &Recording) -> Self {
        let image = &used.image;
        let is_unplaced = recording.image(used.id).unplaced.is_some();
        match used.fit {
            Fit::Refused(_) => Self::Refused,
            Fit::Doubtful(_) => Self::Doubtful,
            _ if image.has_logged_functions() => Self::InLog,
            _ if matches!(image.identity().role, Role::Anonymous(_)) => Self::Anonymous,
            _ if is_unplaced => Self::Refused,
            _ if image.file().is_some() => Self::Found,
            _ if refusals(used).next().is_some() => Self::Refused,
            _ => Self::Missing,
        }
    }

    pub fn is_missing(self) -> bool {
        matches!(self, Self::Missing | Self::Refused)
    }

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

    /// What would give the image's samples their names.
    pub fn cure(self, used: &ImageUse) -> Option<String> {
        let identity = used.image.identity();
        Some(match (self, identity.role) {
            (Self::Found | Self::InLog | Self::Anonymous, _) if used.unnamed == 0 => return None,
            (_, Role::Anonymous(pid)) => format!("have the JIT write /tmp/perf-{pid}.map"),
            (Self::Found | Self::InLog, _) => "give its debug file with --debug-dir DIR".into(),
            (_, Role::Kernel) => {
                "give the build that ran with --kernel-dir DIR or --sysroot DIR".into()
            }
            _ => "give the build that ran with --sysroot DIR".into(),
        })
    }
}

/// The candidates that were refused for parts of which none was found, as `PLACE: REASON`.
fn refusals(used: &ImageUse) -> impl Iterator<Item = String> + use<> {
    let attempts = used.image.attempts();
    let found: Vec<_> =
        attempts.iter().filter(|a| a.outcome == Outcome::Used).map(|a| a.part.clone()).collect();
    attempts.into_iter().filter_map(move |attempt| match attempt.outcome {
        Outcome::Refused(reason)
            if !found.contains(&attempt.part) || attempt.place == "its DWARF" =>
        {
            Some(format!("{}: {reason}", attempt.place))
        }
        _ => None,
    })
}

/// Why the file that was found for an image is in doubt or gives no names.
pub(crate) fn misfit(used: &ImageUse, recording: &Recording) -> Option<String> {
    match &used.fit {
        Fit::Doubtful(reason) => Some(format!("may be another build, with wrong names: {reason}")),
        Fit::Refused(reason) => Some(format!("another build, so its names are not used: {reason}")),
        _ => recording.image(used.id).unplaced.clone(),
    }
}

pub(crate) fn loss_key(cause: LossCause) -> &'static str {
    match cause {
        LossCause::BufferFull => "buffer_full",
        LossCause::Throttled => "throttled",
        LossCause::RingFull => "ring_full",
        LossCause::UserStackLate => "user_stack_late",
        LossCause::Discarded => "discarded",
        LossCause::TaskRecords => "task_records",
        LossCause::Multiplexed => "multiplexed_ms",
        LossCause::LabelChanges => "label_changes",
        LossCause::LabelReads => "label_reads",
        LossCause::LabelRecords => "label_records",
        _ => "other",
    }
}

/// A sentence for each kind of loss that a log reports.
pub fn losses(facts: &Facts) -> Vec<String> {
    let is_linux = facts.capture.as_ref().is_some_and(|capture| capture.system == "Linux");
    let describe = |(&cause, &count): (&LossCause, &u64)| {
        let (records, samples) = (counted(count, "record"), counted(count, "sample"));
        match cause {
            LossCause::BufferFull if facts.is_from_perf => format!(
                "{records} lost to a full buffer; raise perf's --mmap-pages or sample less often"
            ),
            LossCause::BufferFull if is_linux => {
                format!("{records} lost to a full buffer; raise --buffer-size or sample less often")
            }
            LossCause::BufferFull => {
                format!("{records} lost to full buffers; raise kern.hwpmc.nbuffers_pcpu")
            }
            LossCause::RingFull => {
                format!("{samples} lost to a full ring; raise kern.hwpmc.nsamples")
            }
            LossCause::UserStackLate => format!("{samples} lost while waiting for a user stack"),
            LossCause::Discarded => format!(
                "{samples} lost in the kernel although its buffer had room, so a larger one would not help"
            ),
            LossCause::TaskRecords => format!(
                "{records} of mappings and forks lost, so some processes may have wrong names or none; raise --buffer-size"
            ),
            LossCause::Multiplexed => format!(
                "events had no hardware counter for {count} ms of CPU time in all, and the log lacks that time; record fewer events at once"
            ),
            LossCause::LabelChanges => format!(
                "the labels of {samples} are unknown: the recorder did not see the program's changes in time; if they are many, give it more CPU time or change labels less often"
            ),
            LossCause::LabelReads => format!(
                "{} of a thread's labels failed, and those samples lack them: the labels lay in a page that the program had not touched, or that was swapped out or unmapped",
                counted(count, "read")
            ),
            LossCause::LabelRecords => format!(
                "{records} of labels lost to a full buffer, mostly along with their samples; raise --buffer-size"
            ),
            LossCause::Throttled => {
                format!("the kernel paused sampling {}; sample less often", counted(count, "time"))
            }
            _ => format!("{records} lost"),
        }
    };
    let notices = facts.records.get(&pmclog_format::Kind::DropNotify);
    let notices =
        notices.map(|&count| format!("the kernel noted drops {}", counted(count, "time")));
    facts.losses.iter().filter(|loss| *loss.1 > 0).map(describe).chain(notices).collect()
}

/// Why stacks hang under `[cut]`, with a cure if one can work. It follows their number.
pub(crate) fn about_cut(cause: Cut, recording: &Recording) -> String {
    let facts = recording.facts();
    let is_linux = facts.capture.as_ref().is_some_and(|capture| capture.system == "Linux");
    let stack_copy = facts.capture.as_ref().map_or(0, |capture| capture.stack_copy);
    let reason = match cause {
        Cut::Depth if is_linux => "at the kernel's limit; raise kernel.perf_event_max_stack",
        Cut::Depth => "at the kernel's limit; raise kern.hwpmc.callchaindepth",
        Cut::Copy if stack_copy < MAX_STACK_COPY => {
            "where the copy of the stack ended; raise --stack-size, to at most 63k"
        }
        Cut::Copy => {
            "where the largest copy of a stack ends; build with -fno-omit-frame-pointer, and for \
             over 127 frames raise kernel.perf_event_max_stack"
        }
        Cut::FramePointer if is_linux => {
            "in code without frame pointers; record with pmcstat-rs --unwind dwarf, \
             or build with -fno-omit-frame-pointer"
        }
        Cut::FramePointer => "in code without frame pointers; build with -fno-omit-frame-pointer",
        Cut::Generated if runs_java(recording) => {
            "in generated code that keeps no frame pointer; run Java with -XX:+PreserveFramePointer"
        }
        Cut::Generated => "in generated code; have its compiler keep frame pointers",
        Cut::Other => "where no caller could be found",
    };
    format!("are cut {reason}")
}

fn runs_java(recording: &Recording) -> bool {
    recording.images().iter().any(|entry| entry.image.identity().base_name() == b"libjvm.so")
}

/// A warning for each cause that cuts many of the stacks in `profile`.
pub(crate) fn about_stacks(profile: &Profile, recording: &Recording) -> Vec<String> {
    let all = profile.samples();
    let many = profile.cuts().iter().filter(|(_, samples)| **samples * 100 >= all * MUCH_CUT);
    // A file with copies of stacks has a warning of its own.
    let many = many.filter(|_| !recording.facts().warnings.contains(&Warning::StackCopies));
    many.map(|(&cause, &samples)| {
        format!("{} of stacks {}", percent(samples, all), about_cut(cause, recording))
    })
    .collect()
}

/// The samples whose sampled function has no name.
pub(crate) fn unnamed(profile: &Profile) -> u64 {
    let rows = profile.rows().iter();
    let rows = rows.filter(|row| profile.stack(row).next_back().is_some_and(|leaf| !leaf.is_named));
    rows.map(|row| row.samples).sum()
}

/// The paths of the images that the profile touches and that have no names to give.
pub fn missing_images(profile: &Profile, recording: &Recording) -> Vec<String> {
    let is_missing = |used: &&ImageUse| Status::of(used, recording).is_missing();
    profile
        .images()
        .iter()
        .filter(is_missing)
        .map(|used| lossy(&used.image.identity().path))
        .collect()
}

/// Whether the log names an image's functions while its file, and so its lines and code, are missing.
pub(crate) fn has_names_only(image: &Image) -> bool {
    // Linux's kernel and generated code have names in brackets, and no file to miss.
    let has_path = image.identity().path.starts_with(b"/");
    has_path && image.has_logged_functions() && image.bytes().is_none()
}

/// Warnings about files that are, or may be, of other builds than those that ran.
pub(crate) fn about_builds(profile: &Profile, recording: &Recording) -> Vec<String> {
    let mut warnings = Vec::new();
    for used in profile.images() {
        let path = lossy(&used.image.identity().path);
        warnings.extend(misfit(used, recording).map(|misfit| format!("{path}: {misfit}")));
        let left = if has_names_only(&used.image) {
            "; the log has its names, but no lines or inlined frames"
        } else {
            ""
        };
        warnings.extend(refusals(used).next().map(|refusal| format!("not using {refusal}{left}")));
    }
    for (path, reason) in unplaced_and_untouched(profile, recording) {
        warnings.push(format!("{path}: {reason}"));
    }
    warnings
}

/// Warnings about the frames in `profile`: files of other builds, much that is unnamed or cut.
pub fn about_names(profile: &Profile, recording: &Recording) -> Vec<String> {
    let mut warnings = about_builds(profile, recording);
    let (unnamed, samples) = (unnamed(profile), profile.samples());
    if unnamed > 0 && unnamed * 100 >= samples * MUCH_UNNAMED {
        let worst = profile.images().iter().max_by_key(|used| used.unnamed);
        let unmapped =
            unnamed - profile.images().iter().map(|used| used.unnamed).sum::<u64>().min(unnamed);
        let cause = match worst.filter(|worst| worst.unnamed >= unmapped) {
            Some(worst) => {
                let (status, path) =
                    (Status::of(worst, recording), lossy(&worst.image.identity().path));
                let state = match status {
                    Status::Found | Status::InLog => "stripped",
                    status => status.word(),
                };
                let cure = status.cure(worst).unwrap_or_default();
                format!("most in {} ({state}): {cure}", base_name(&path))
            }
            None => "most outside any mapping: see `pmc-view info`".into(),
        };
        warnings.push(format!("{} of samples have no name, {cause}", percent(unnamed, samples)));
    }
    warnings.extend(about_stacks(profile, recording));
    warnings.dedup();
    warnings
}

/// The programs that no sample could be traced to because it is not known where they lay.
pub(crate) fn unplaced_and_untouched(
    profile: &Profile,
    recording: &Recording,
) -> Vec<(String, String)> {
    let is_touched =
        |image| profile.images().iter().any(|used| std::sync::Arc::ptr_eq(&used.image, image));
    let entries = recording.images().iter().filter(|entry| !entry.has_guessed_extent);
    let entries = entries.filter(|entry| entry.unplaced.is_some() && !is_touched(&entry.image));
    entries
        .filter_map(|entry| Some((lossy(&entry.image.identity().path), entry.unplaced.clone()?)))
        .collect()
}
