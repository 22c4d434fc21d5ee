//! The combinations of flags that pmcstat refuses.

use std::path::Path;

use super::{CAN_UNWIND, Options, Request, Unwind};
use crate::failure::{Result, Status};
use crate::log::is_address;

/// Each flag of the first string needs one of the second, and the third says which in words.
/// `@` stands for a command.
const NEEDS: [(&str, &str, &str); 10] = [
    ("ma", "R", "-R"),
    ("pPdEW", "@t", "a command or -t"),
    ("dEWt", "pP", "a per-process event (-p or -P)"),
    ("CEW", "ps", "a counting event (-p or -s)"),
    ("nNU", "PS", "a sampling event (-P or -S)"),
    ("c", "sSR", "a system-wide event (-s or -S) or -R"),
    ("gGFT", "PSR", "a sampling event (-P or -S) or -R"),
    ("O", "PSEW", "something to log (-P, -S, -E or -W)"),
    ("De", "g", "-g"),
    ("M", "gR", "-g or -R"),
];

/// No flag of the first string goes with any of the second.
const EXCLUDES: [(&str, &str); 3] = [("R", "OtpPsS@"), ("T", "l"), ("ma", "gGF")];

/// Refuses what makes no sense, and notes in `options` what is probably not meant.
pub fn check(options: &mut Options, flags: &str) -> Result<()> {
    let refuse = |reason: String| Err(Status::Usage.because(reason));
    let flags = format!("{flags}{}", if options.command.is_empty() { "" } else { "@" });
    let given = |among: &str| among.chars().find(|&flag| flags.contains(flag));
    let name = |flag| if flag == '@' { "a command".into() } else { format!("-{flag}") };

    check_rotation(options, &flags).map_err(|reason| Status::Usage.because(reason))?;
    if options.stat && options.off_cpu {
        return refuse("--stat does not go with --off-cpu".into());
    } else if options.stat {
        return match (given("@t"), flags.chars().find(|&flag| !"@tlpoqv".contains(flag))) {
            (None, _) => refuse("--stat needs a command or -t".into()),
            (_, Some(flag)) => refuse(format!("--stat does not go with -{flag}")),
            _ => Ok(()),
        };
    }
    if given("pPsSR").is_none() {
        return refuse(
            "give a command, -t or --all to profile, or an event (-P, -S, -p or -s), -R or \
             --stat; --help lists the flags"
                .into(),
        );
    }
    for (some, others) in EXCLUDES {
        if let (Some(flag), Some(other)) = (given(some), given(others)) {
            return refuse(format!("-{flag} does not go with {}", name(other)));
        }
    }
    for (some, needed, words) in NEEDS {
        if let (Some(flag), None) = (given(some), given(needed)) {
            return refuse(format!("-{flag} needs {words}"));
        }
    }
    if given("ps").is_some() && given("PS").is_some() && given("O").is_none() {
        return refuse("counting and sampling together need -O".into());
    }
    let for_sampling = [
        ("--freq", options.frequency.is_some()),
        ("--off-cpu", options.off_cpu),
        ("--labels", options.labels),
        ("--tls", !options.variables.is_empty()),
        ("--unwind", options.unwind == Unwind::Dwarf),
        ("--stack-size", options.stack_size.is_some()),
        ("--no-user-callers", options.no_user_callers),
    ];
    if let Some((option, _)) = for_sampling.iter().find(|option| option.1 && given("PS").is_none())
    {
        return refuse(format!("{option} needs a sampling event (-P or -S)"));
    }
    if options.stack_size.is_some() && options.unwind == Unwind::FramePointers {
        return refuse("--stack-size does not go with --unwind fp, which copies no stack".into());
    }
    if options.variables.len() > super::MAX_VARIABLES {
        return refuse(format!("--tls may be given at most {} times", super::MAX_VARIABLES));
    }
    let is_partial = |request: &Request| {
        request.toggles.cpus.is_some() && request.mode.is_system()
            || request.is_clock() && request.spec.user != request.spec.kernel
    };
    if options.off_cpu
        && options.requests.iter().filter(|own| own.mode.is_sampling()).any(is_partial)
    {
        return refuse("--off-cpu accounts for all of each thread's time, so it goes with no -c, nor with usr or os on cpu-clock".into());
    }
    let needs_copies = options.unwind == Unwind::Dwarf || options.stack_size.is_some();
    if (needs_copies || !options.variables.is_empty()) && !CAN_UNWIND {
        return refuse(
            "--unwind dwarf, --stack-size and --tls need Linux on amd64 or arm64; elsewhere use \
             frame pointers, and pmc-labels with --labels"
                .into(),
        );
    }
    if [options.log_to.as_deref(), options.print_to.as_deref().map(Path::as_os_str)]
        == [Some("-".as_ref()); 2]
    {
        return refuse("-O and -o cannot both be standard output".into());
    }
    let analyses = &options.analyses;
    // The kernel's folder may lie inside the root.
    let folder = analyses
        .root
        .as_ref()
        .map(|root| ('r', root))
        .or(analyses.kernel_dir.as_ref().map(|kernel| ('k', kernel)));
    if let Some((flag, folder)) =
        folder.filter(|(_, path)| !path.as_os_str().is_empty() && !path.exists())
    {
        options.warnings.push(format!("-{flag} {}: no such folder", folder.display()));
    }
    if options.json {
        return refuse("JSON is for --stat; `pmc-view dump --format json` gives a log's".into());
    }
    let after_events = flags.rfind(['p', 'P', 's', 'S']).map_or("", |last| &flags[last..]);
    // On Linux, -U asks for what happens anyway.
    let toggles = if cfg!(target_os = "linux") { "cnCdEWN" } else { "cnCdEWNU" };
    for flag in after_events.chars().filter(|&flag| toggles.contains(flag)) {
        options.warnings.push(format!("-{flag} has no effect after the last event; put it first"));
    }
    Ok(())
}

fn check_rotation(options: &Options, flags: &str) -> Result<(), &'static str> {
    if options.rotate.is_none() {
        let keeps = options.keep.time.is_some() || options.keep.bytes.is_some();
        return if keeps { Err("--keep needs --rotate") } else { Ok(()) };
    }
    let folder = options.log_to.as_deref().filter(|_| flags.contains('O'));
    if folder.is_none_or(|name| name == "-" || is_address(name).is_some()) {
        Err("--rotate needs -O FOLDER")
    } else if !options.samples() {
        Err("--rotate needs a sampling event (-P or -S)")
    } else if options.off_cpu {
        Err("--rotate does not go with --off-cpu, as a wait may span many segments")
    } else if options.analyses.has_report() {
        Err("--rotate does not go with -G, -F or -g; pmc-view reads the folder")
    } else {
        Ok(())
    }
}
