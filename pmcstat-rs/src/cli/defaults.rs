//! What a command line means without saying it.

use pmclog_format::Mode;

use super::{Options, Request, Toggles};
use crate::events::Spec;
use crate::failure::{Result, Status};

const LOG: &str = "out.pmclog";
/// Waits are in time, so the samples that they are added to must be too.
const CLOCK: &str = "cpu-clock";

/// Gives a command, `-t` or `--all` without any event flag its event and its log. `flags` are the
/// short flags that were given, and gains those that they stand for.
pub fn complete_short_form(options: &mut Options, flags: &mut String) -> Result<()> {
    let has_events = flags.contains(['p', 'P', 's', 'S', 'R']) || options.stat;
    if options.whole_machine && (has_events || flags.contains('t')) {
        return Err(Status::Usage.because(
            "--all goes with no event flag, -t, -R or --stat; -S EVENT samples the whole machine \
             by an event of your choice",
        ));
    }
    let has_subject =
        options.whole_machine || !options.command.is_empty() || !options.targets.is_empty();
    if has_events || !has_subject {
        return Ok(());
    }
    let (mode, flag) = if options.whole_machine {
        (Mode::SystemSampling, 'S')
    } else {
        (Mode::ProcessSampling, 'P')
    };
    let mut toggles = options.toggles.clone();
    toggles.descendants = !options.whole_machine;
    let spec = Spec::parse(if options.off_cpu { CLOCK } else { "cycles" })?;
    options.requests.push(Request { spec, mode, toggles, is_optional: false, is_default: true });
    flags.push(flag);
    options.is_short_form = true;
    options.keeps_previous_log = options.log_to.is_none();
    options.log_to.get_or_insert(LOG.into());
    Ok(())
}

/// Fills in what depends on the system, or on the name of an output.
pub fn complete(options: &mut Options, has_format: bool) -> Result<()> {
    let first = options.requests.iter().find(|request| request.mode.is_sampling());
    if let Some(first) = first.filter(|_| options.off_cpu && options.waits_like().is_none()) {
        let toggles = Toggles { period: None, no_call_chains: false, ..first.toggles.clone() };
        options.requests.push(Request { spec: Spec::parse(CLOCK)?, toggles, ..first.clone() });
    }
    let has_period =
        |request: &Request| !request.mode.is_sampling() || request.toggles.period.is_some();
    if options.rotate.is_some()
        && options.frequency.is_none()
        && !options.requests.iter().all(has_period)
    {
        options.frequency = Some(crate::rotation::FREQUENCY);
    }
    // On FreeBSD it depends on the event whether user callers would change the shares.
    if cfg!(target_os = "linux") || options.no_user_callers {
        for request in &mut options.requests {
            request.toggles.user_call_chains = !options.no_user_callers;
        }
    }
    let Some(path) = options.print_to.as_deref().filter(|_| options.stat && !has_format) else {
        return Ok(());
    };
    let suffix = path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    options.json |= suffix == "json";
    if !options.json && pmc_output::names_format(&suffix) {
        return Err(Status::Usage.because(format!(
            "-o {}: --stat writes text or JSON; end the name with .txt or .json, or give --format",
            path.display()
        )));
    }
    Ok(())
}
