//! Which options go with which view, and the refusal of the rest.

use std::io::{self, IsTerminal};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{ArgMatches, CommandFactory, FromArgMatches};
use pmc_view::Format;

use crate::args::{Command, Common, SampleView, Target, View};
use crate::options::Weight;
use crate::suffix;

/// A shared option that some views lack. They take only its default, and their help omits it.
struct Lacking {
    id: &'static str,
    default: &'static str,
    views: &'static [&'static str],
    reason: &'static str,
}

const NO_FORMAT: &str = "this view does not have that --format";
const NO_WEIGHT: &str = "this view does not have --weight period";
const NO_ROOTS: &str = "this view has no root frames, and so no --group-by";

const LACKING: [Lacking; 3] = [
    Lacking {
        id: "format",
        default: "text",
        views: &["folded", "flamegraph", "browse", "html", "export", "filter", "archive", "trace"],
        reason: NO_FORMAT,
    },
    Lacking {
        id: "weight",
        default: "samples",
        views: &["info", "dump", "summary", "timeline", "ibs", "html", "filter"],
        reason: NO_WEIGHT,
    },
    Lacking {
        id: "group_by",
        default: "",
        views: &["info", "dump", "summary", "ibs", "filter"],
        reason: NO_ROOTS,
    },
];

fn lacking(view: &str) -> impl Iterator<Item = &'static Lacking> {
    LACKING.iter().filter(move |option| option.views.contains(&view))
}

/// Whether `--format` can give the view that form.
pub fn has_format(view: &str, format: Format) -> bool {
    !lacking(view).any(|option| option.id == "format")
        && (format != Format::Csv || !matches!(view, "info" | "dump"))
}

/// The command line, with each view's own options.
pub fn command() -> clap::Command {
    Command::command().mut_subcommands(|view| {
        let name = view.get_name().to_owned();
        view.mut_args(|arg| match arg.get_id().as_str() {
            id if lacking(&name).any(|option| option.id == id) => arg.hide(true),
            "format" if matches!(&*name, "info" | "dump") => {
                let forms = PossibleValuesParser::new(["text", "json"]);
                arg.value_parser(
                    forms.map(|form| if form == "json" { Format::Json } else { Format::Text }),
                )
            }
            _ => arg,
        })
    })
}

/// Exits with status 2 unless the command line makes sense.
pub fn parse() -> View {
    let mut command = command();
    let matches = command.get_matches_mut();
    let mut view = Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()).view;
    // clap allows no option between a list of arguments and one that follows it.
    if let View::OfSamples(view) = &mut view
        && let SampleView::Annotate { common, function, .. } = &mut **view
    {
        *function = common.logs.pop().unwrap_or_default().to_string_lossy().into();
    }
    if let Some((name, given)) = matches.subcommand()
        && let Err(reason) = settle(&mut view, name, given)
        && let Some(command) = command.find_subcommand_mut(name)
    {
        command.error(ErrorKind::ArgumentConflict, reason).exit();
    }
    view
}

/// Lets the output's name choose the format, and says why the result makes no sense if it does not.
fn settle(view: &mut View, name: &str, given: &ArgMatches) -> Result<(), String> {
    if view.output_path().is_some()
        && given.value_source("format") != Some(ValueSource::CommandLine)
    {
        suffix::choose_format(view, name)?;
    }
    fault(view, name, given).map_or(Ok(()), |reason| Err(reason.into()))
}

fn fault(view: &View, name: &str, given: &ArgMatches) -> Option<&'static str> {
    let is_given = |option: &&Lacking| {
        given.get_raw(option.id).into_iter().flatten().any(|value| value != option.default)
    };
    let would_garble =
        view.is_binary() && view.output_path().is_none() && io::stdout().is_terminal();
    let of_samples = || if let View::OfSamples(view) = view { conflict(view) } else { None };
    (lacking(name).find(is_given).map(|option| option.reason))
        .or_else(of_samples)
        .or(would_garble.then_some("the result is no text; give -o FILE"))
}

/// Why options that the view has make no sense together.
fn conflict(view: &SampleView) -> Option<&'static str> {
    use SampleView::{Diff, Export, Timeline};
    let Common { logs, output, choice, .. } = view.common();
    let exports_to = |targets: &[Target]| matches!(view, Export { to, .. } if targets.contains(to));
    let faults = [
        (logs.is_empty(), "give a log, and then a function as `top` names it"),
        (output.format != Format::Text && matches!(view, Diff(diff) if diff.flamegraph), NO_FORMAT),
        (
            choice.event.len() > 1 && !view.takes_all_events(),
            "this view shows one event, so give one --event",
        ),
        (
            choice.weight == Weight::Period
                && exports_to(&[Target::Pprof, Target::Firefox, Target::Parquet]),
            NO_WEIGHT,
        ),
        (!choice.group_by.is_empty() && exports_to(&[Target::Firefox, Target::Parquet]), NO_ROOTS),
        (
            choice.invert && !choice.needs_records() && choice.label.is_empty(),
            "--invert needs --pid, --tid, --comm, --cpu, --time or --label",
        ),
        (
            matches!(view, Diff(diff) if !diff.flamegraph && diff.pruning.depth.is_some()),
            "--depth is for the picture of --flamegraph",
        ),
        (matches!(view, Timeline { step: Some(0.0), .. }), "--step must be more than 0"),
        (matches!(view, Diff(_)) && logs.len() != 2, "diff takes two inputs: BEFORE and AFTER"),
    ];
    faults.iter().find(|fault| fault.0).map(|fault| fault.1)
}
