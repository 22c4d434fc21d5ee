//! What a view is. The command line's help, refusals and completions follow from this.

use std::path::Path;

use clap::{ArgMatches, Args, Command};
use pmc_output::Kind;

use crate::error::Error;
use crate::output::{Format, Output};

pub const TABLE_FORMATS: &[Format] = &[Format::Text, Format::Json, Format::Csv];

/// A view's name, and which of the shared options it has.
#[derive(Clone, Copy, Debug)]
pub struct Spec {
    pub name: &'static str,
    /// What follows the name in the example of its help.
    pub example: &'static str,
    /// The forms that `--format` can choose.
    pub formats: &'static [Format],
    /// Whether its JSON has an object on each line.
    pub has_json_lines: bool,
    pub has_weight: bool,
    pub has_group_by: bool,
}

impl Spec {
    /// With one format, and with `--weight` and `--group-by` if it reads samples at all.
    pub const fn new(name: &'static str, example: &'static str) -> Self {
        let formats = &[Format::Text];
        Self { name, example, formats, has_json_lines: false, has_weight: true, has_group_by: true }
    }
}

/// What a run makes.
#[derive(Clone, Copy, Debug)]
pub struct Product {
    /// This decides what it may replace.
    pub kind: Kind,
    /// The suffixes that fit it, unless `--format` chooses its form.
    pub suffixes: &'static [&'static str],
    pub is_binary: bool,
}

impl Product {
    pub const fn text(suffixes: &'static [&'static str]) -> Self {
        Self { kind: Kind::Report, suffixes, is_binary: false }
    }

    pub const fn binary(kind: Kind, suffixes: &'static [&'static str]) -> Self {
        Self { kind, suffixes, is_binary: true }
    }
}

/// The arguments of one view. The comment on the type is its line in the help.
pub trait View {
    fn spec() -> Spec
    where
        Self: Sized;

    /// The files that it is told to read.
    fn inputs(&self) -> Vec<&Path>;

    fn product(&self) -> Product {
        Product::text(&[])
    }

    /// Hears the suffix of the output's name, in lower case, before [`Self::product`] is asked.
    fn take_suffix(&mut self, _suffix: &str) {}

    /// Whether its output, if one is named, is a folder that it fills itself.
    fn writes_folder(&self) -> bool {
        false
    }

    /// Whether it takes the terminal, and so handles signals itself.
    fn is_interactive(&self) -> bool {
        false
    }

    fn run(&self, out: &mut Output<'_>) -> Result<(), Error>;
}

/// A kind of view, as the command line knows it.
pub struct Entry {
    pub spec: Spec,
    pub add_arguments: fn(Command) -> Command,
    pub read_arguments: fn(&ArgMatches) -> Result<Box<dyn View>, clap::Error>,
}

impl Entry {
    pub fn of<V: View + Args + 'static>() -> Self {
        Self {
            spec: V::spec(),
            add_arguments: V::augment_args,
            read_arguments: |matches| Ok(Box::new(V::from_arg_matches(matches)?)),
        }
    }
}
