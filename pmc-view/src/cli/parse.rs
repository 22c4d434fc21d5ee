//! Builds the command line from the list of views, and refuses the options that a view lacks.

use std::ffi::OsString;
use std::path::Path;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, FromArgMatches, ValueEnum};

use super::invocation::{Invocation, OutputOptions};
use super::suffix;
use crate::error::Error;
use crate::output::{Format, Output};
use crate::view::{Entry, Spec, View};
use crate::views;

/// A script that completes this program's arguments in a shell
#[derive(Debug, Args)]
struct Completions {
    shell: clap_complete::Shell,
}

impl View for Completions {
    fn spec() -> Spec {
        Spec::new("completions", "bash")
    }

    fn inputs(&self) -> Vec<&Path> {
        Vec::new()
    }

    fn run(&self, out: &mut Output<'_>) -> Result<(), Error> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command(&entries()), "pmc-view", &mut script);
        Ok(out.sink.write_all(&script)?)
    }
}

fn entries() -> Vec<Entry> {
    views::all().into_iter().chain([Entry::of::<Completions>()]).collect()
}

/// A shared option that a view lacks. The view takes only these values, and its help omits it.
struct Lacking {
    id: &'static str,
    harmless: &'static [&'static str],
    reason: &'static str,
}

fn lacking(spec: &Spec) -> impl Iterator<Item = Lacking> {
    let format = Lacking {
        id: "format",
        harmless: &["text"],
        reason: "this view does not have that --format",
    };
    let weight = Lacking {
        id: "weight",
        harmless: &["auto", "samples"],
        reason: "this view does not have --weight period",
    };
    let group_by = Lacking {
        id: "group_by",
        harmless: &[],
        reason: "this view has no root frames, and so no --group-by",
    };
    let all = [
        (spec.formats.len() > 1, format),
        (spec.has_weight, weight),
        (spec.has_group_by, group_by),
    ];
    all.into_iter().filter(|(has, _)| !has).map(|(_, option)| option)
}

fn command(entries: &[Entry]) -> Command {
    Command::new("pmc-view")
        .about("Call graphs, tables and flame graphs from hwpmc logs, on any machine")
        .version(env!("CARGO_PKG_VERSION"))
        .max_term_width(100)
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommand_value_name("VIEW")
        .subcommand_help_heading("Views")
        .subcommands(entries.iter().map(subcommand))
}

fn subcommand(Entry { spec, add_arguments, .. }: &Entry) -> Command {
    let mut command = Command::new(spec.name);
    if spec.name != Completions::spec().name {
        command = OutputOptions::augment_args(command).next_help_heading(None::<&str>);
    }
    let example = format!("Example: pmc-view {} {}", spec.name, spec.example);
    add_arguments(command).after_help(example).mut_args(|argument| {
        match argument.get_id().as_str() {
            id if lacking(spec).any(|option| option.id == id) => argument.hide(true),
            "format" => {
                let names = spec.formats.iter().filter_map(Format::to_possible_value);
                let format = |name: String| Format::from_str(&name, false).unwrap_or_default();
                argument.value_parser(PossibleValuesParser::new(names).map(format))
            }
            _ => argument,
        }
    })
}

/// The first of `arguments` is the program's name.
pub fn parse(
    arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>,
) -> Result<Invocation, clap::Error> {
    let entries = entries();
    let mut command = command(&entries);
    let matches = command.try_get_matches_from_mut(arguments)?;
    let found = entries.iter().find_map(|entry| {
        let name = entry.spec.name;
        Some((entry, matches.subcommand_matches(name)?, command.find_subcommand(name)?.clone()))
    });
    let Some((entry, given, usage)) = found else {
        return Err(command.error(ErrorKind::MissingSubcommand, "give a view"));
    };
    let has_output = given.try_contains_id("format").is_ok_and(|has| has);
    let options = has_output.then(|| OutputOptions::from_arg_matches(given)).transpose()?;
    let view = (entry.read_arguments)(given)?;
    let mut invocation = Invocation { view, options: options.unwrap_or_default(), usage };
    match settle(&mut invocation, &entry.spec, given) {
        Ok(()) => Ok(invocation),
        Err(reason) => Err(invocation.usage_error(&reason)),
    }
}

/// Lets the output's name choose the format, and refuses the options that the view lacks.
fn settle(invocation: &mut Invocation, spec: &Spec, given: &ArgMatches) -> Result<(), String> {
    let suffix = invocation.output_path().and_then(|path| path.extension()?.to_str());
    if let Some(suffix) = suffix.map(str::to_ascii_lowercase)
        && given.value_source("format") != Some(ValueSource::CommandLine)
    {
        invocation.view.take_suffix(&suffix);
        invocation.options.format = suffix::format_of(&suffix, spec, &invocation.view.product())?;
    }
    for option in lacking(spec) {
        let mut values = given.try_get_raw(option.id).ok().flatten().into_iter().flatten();
        if values.any(|value| option.harmless.iter().all(|harmless| value != *harmless)) {
            return Err(option.reason.into());
        }
    }
    Ok(())
}
