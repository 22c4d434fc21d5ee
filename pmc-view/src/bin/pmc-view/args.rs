//! The command line.

use std::path::{Path, PathBuf};

use clap::{Args, Parser, Subcommand, ValueEnum};
use pmc_output::Kind;
use pmc_view::{By, Format};

use crate::options::{Choice, Files, Output};
use crate::values;

/// Call graphs, tables and flame graphs from hwpmc logs, on any machine.
#[derive(Debug, Parser)]
#[command(name = "pmc-view", version, max_term_width = 100)]
#[command(subcommand_value_name = "VIEW", subcommand_help_heading = "Views")]
pub struct Command {
    #[command(subcommand)]
    pub view: View,
}

#[derive(Debug, Subcommand)]
pub enum View {
    #[command(flatten)]
    OfSamples(Box<SampleView>),
    /// One file with a log and all that its samples need; every view reads it
    #[command(after_help = "Example: pmc-view archive out.pmclog -o out.tar.gz")]
    Archive(Archive),
    /// A process's executable mappings, with their offsets and files
    #[command(after_help = "Example: pmc-view maps out.pmclog --pid 812 --ptxed")]
    Maps(Maps),
    /// The calls, instructions or stacks in an Intel PT trace
    #[command(after_help = "Example: pmc-view trace perf.data --folded")]
    Trace(Trace),
    /// A script that completes this program's arguments in a shell
    #[command(after_help = "Example: pmc-view completions bash")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Debug, Subcommand)]
pub enum SampleView {
    /// What a log is, and whether to trust it
    #[command(after_help = "Example: pmc-view info out.pmclog --sysroot router/")]
    Info {
        /// List every place in which a file was not found
        #[arg(short, long)]
        verbose: bool,
        #[command(flatten)]
        common: Common,
    },
    /// The records, as text or JSON lines
    #[command(after_help = "Example: pmc-view dump out.pmclog --format json")]
    Dump(Common),
    /// A tree of calls with self and total shares
    #[command(after_help = "Example: pmc-view callgraph out.pmclog --callers --depth 4")]
    Callgraph {
        /// Start from the sampled functions and show their callers
        #[arg(long)]
        callers: bool,
        #[command(flatten)]
        pruning: Pruning,
        #[command(flatten)]
        common: Common,
    },
    /// A table of where the samples fell
    #[command(after_help = "Example: pmc-view top out.pmclog --by image --no-idle")]
    Top {
        /// The rows: function, image, line, process, comm, thread, cpu, event or label:KEY
        #[arg(long, value_name = "WHAT", default_value = "function")]
        by: By,
        /// Add a column with one event over another, such as cycles/instructions
        #[arg(long, value_name = "A/B")]
        ratio: Option<String>,
        /// Leave out the rows whose total is under this share
        #[arg(long, value_name = "PERCENT", value_parser = values::percentage)]
        min_percent: Option<f64>,
        #[command(flatten)]
        limit: Limit,
        #[command(flatten)]
        common: Common,
    },
    /// For each event, the programs that had most of it
    #[command(after_help = "Example: pmc-view summary out.pmclog --limit 5")]
    Summary {
        #[command(flatten)]
        limit: Limit,
        #[command(flatten)]
        common: Common,
    },
    /// One line for each distinct stack, with its samples
    #[command(after_help = "Example: pmc-view folded out.pmclog --no-inline")]
    Folded(Common),
    /// A flame graph in SVG
    #[command(after_help = "Example: pmc-view flamegraph out.pmclog -o out.svg")]
    Flamegraph {
        /// The heading of the picture
        #[arg(long, default_value = "Flame graph")]
        title: String,
        /// Colour by one event over another, such as cycles/instructions
        #[arg(long, value_name = "A/B")]
        ratio: Option<String>,
        #[command(flatten)]
        pruning: Pruning,
        #[command(flatten)]
        common: Common,
    },
    /// A function's source lines and instructions, with their samples
    #[command(
        after_help = "Example: pmc-view annotate out.pmclog ip_input --source-map /usr/src=src"
    )]
    #[command(override_usage = "pmc-view annotate [OPTIONS] <LOG>... <FUNCTION>")]
    Annotate {
        #[command(flatten)]
        common: Common,
        #[arg(skip)]
        function: String,
        #[command(flatten)]
        listing: Listing,
    },
    /// What changed between two inputs, as a table or a flame graph
    #[command(after_help = "Example: pmc-view diff before.pmclog after.pmclog -o change.svg")]
    #[command(override_usage = "pmc-view diff [OPTIONS] <BEFORE> <AFTER>")]
    Diff(Diff),
    /// Activity over time
    #[command(after_help = "Example: pmc-view timeline out.pmclog --by process --no-idle")]
    Timeline {
        /// The rows: cpu, process, comm, thread or label:KEY [default: cpu]
        #[arg(long, value_name = "WHAT", value_parser = values::group)]
        by: Option<By>,
        /// The seconds in each column [default: what fits]
        #[arg(long, value_name = "SECONDS", value_parser = values::seconds)]
        step: Option<f64>,
        #[command(flatten)]
        limit: Limit,
        #[command(flatten)]
        common: Common,
    },
    /// Latencies and miss rates of AMD IBS fetches, loads and stores
    #[command(after_help = "Example: pmc-view ibs out.pmclog --by address")]
    Ibs {
        /// The rows
        #[arg(long, default_value = "function", value_parser = ["function", "address"])]
        by: String,
        #[command(flatten)]
        limit: Limit,
        #[command(flatten)]
        common: Common,
    },
    /// A browser in the terminal
    #[command(after_help = "Example: pmc-view browse out.pmclog")]
    Browse {
        #[command(flatten)]
        common: Common,
        #[command(flatten)]
        listing: Listing,
    },
    /// One page with a flame graph, a table and a timeline, which needs no network
    #[command(after_help = "Example: pmc-view html out.pmclog -o out.html")]
    Html {
        /// The heading of the page [default: the log's name]
        #[arg(long)]
        title: Option<String>,
        /// Show the whole recorded command line, and not just the program's name
        #[arg(long)]
        command_line: bool,
        #[command(flatten)]
        common: Common,
    },
    /// The samples in another tool's format
    #[command(after_help = "Example: pmc-view export out.pmclog --to pprof -o out.pb.gz")]
    Export {
        /// The format
        #[arg(long, value_enum, value_name = "FORMAT")]
        to: Target,
        #[command(flatten)]
        common: Common,
    },
    /// A smaller log, with only the chosen samples and their processes
    #[command(
        after_help = "Example: pmc-view filter out.pmclog --comm nginx --time 2..3 -o small.pmclog"
    )]
    Filter(Common),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Target {
    Pprof,
    Firefox,
    Speedscope,
    Callgrind,
    Parquet,
}

#[derive(Debug, Args)]
pub struct Common {
    /// Logs, archives, perf.data, `pmcstat -G` text or folded stacks, plain or compressed; `-` is
    /// standard input. Several are merged
    #[arg(value_name = "LOG", required = true)]
    pub logs: Vec<PathBuf>,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub choice: Choice,
    #[command(flatten)]
    pub files: Files,
}

#[derive(Debug, Args)]
pub struct Limit {
    /// The most rows to show; 0 for all [default: 40 for text, else all]
    #[arg(long, value_name = "ROWS")]
    limit: Option<usize>,
}

impl Limit {
    pub fn rows(&self, format: Format) -> Option<usize> {
        self.limit.or((format == Format::Text).then_some(40)).filter(|&rows| rows > 0)
    }
}

#[derive(Debug, Args)]
pub struct Pruning {
    /// Leave out what has less than this share [default: 0.5 for a text tree, else 0]
    #[arg(long, value_name = "PERCENT", value_parser = values::percentage)]
    pub min_percent: Option<f64>,
    /// Leave out what lies beyond so many levels
    #[arg(long, value_name = "LEVELS", alias = "max-depth")]
    pub depth: Option<std::num::NonZeroUsize>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Annotation")]
pub struct Listing {
    /// The syntax of x86 instructions
    #[arg(long, default_value = "att", value_parser = ["att", "intel"])]
    pub syntax: String,
}

#[derive(Debug, Args)]
#[command(mut_arg("logs", |logs| logs.help("The two inputs, of any kind that the other views read")))]
pub struct Diff {
    /// The rows: function, image, line, comm, thread, cpu or label:KEY
    #[arg(long, value_name = "WHAT", default_value = "function")]
    pub by: By,
    /// Compare the total shares, which include callees, and not the self shares
    #[arg(long)]
    pub total: bool,
    /// Draw a flame graph, as an output whose name ends in .svg also asks
    #[arg(long)]
    pub flamegraph: bool,
    /// The heading of the picture
    #[arg(long, default_value = "What changed")]
    pub title: String,
    /// A sysroot for the first input only; repeatable
    #[arg(long, value_name = "DIR")]
    pub before_sysroot: Vec<PathBuf>,
    /// A sysroot for the second input only; repeatable
    #[arg(long, value_name = "DIR")]
    pub after_sysroot: Vec<PathBuf>,
    #[command(flatten)]
    pub pruning: Pruning,
    #[command(flatten)]
    pub limit: Limit,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Debug, Args)]
#[command(mut_arg("output", |output| output.required(true)))]
pub struct Archive {
    /// A log or perf.data, plain or compressed; `-` is standard input
    pub log: PathBuf,
    /// Add the sampled source files that every user may read, or that lie in a folder given
    #[arg(long)]
    pub sources: bool,
    /// Add every image that was mapped, sampled or not, as `trace` needs
    #[arg(long)]
    pub all: bool,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub files: Files,
}

#[derive(Debug, Args)]
pub struct Maps {
    /// A log, archive or perf.data
    pub log: PathBuf,
    #[command(flatten)]
    pub process: Process,
    /// Print them as arguments for libipt's ptxed
    #[arg(long, conflicts_with = "format")]
    pub ptxed: bool,
    /// Write the images that are only in the archive or the log into this folder
    #[arg(long, value_name = "DIR", requires = "ptxed")]
    pub unpack: Option<PathBuf>,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub files: Files,
}

#[derive(Debug, Args)]
pub struct Trace {
    /// A raw trace, or the perf.data of `perf record -e intel_pt//u`
    #[arg(value_name = "PT_FILE")]
    pub trace: PathBuf,
    /// Take the memory image from this log or archive
    #[arg(long, value_name = "LOG")]
    pub log: Option<PathBuf>,
    #[command(flatten)]
    pub process: Process,
    /// Take the memory image from a saved /proc/PID/maps or `procstat -v` listing
    #[arg(long, value_name = "FILE")]
    pub maps: Option<PathBuf>,
    /// Add an ELF file to the memory image, loaded at BASE if it is position-independent; repeatable
    #[arg(long, value_name = "FILE[:BASE]", value_parser = values::placed_file)]
    pub elf: Vec<(PathBuf, u64)>,
    /// Print a line for each instruction
    #[arg(long, conflicts_with = "folded")]
    pub instructions: bool,
    /// Print stacks with their numbers of instructions, which the other views read
    #[arg(long)]
    pub folded: bool,
    /// Leave C++ and Rust names mangled
    #[arg(long)]
    pub no_demangle: bool,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub files: Files,
}

#[derive(Debug, Args)]
pub struct Process {
    /// The process, if the log has several; -1 is the kernel
    #[arg(long, allow_negative_numbers = true)]
    pub pid: Option<i32>,
    /// Take its mappings so many seconds after the log's first record [default: its last]
    #[arg(long, value_name = "SECONDS", value_parser = values::seconds)]
    pub time: Option<f64>,
}

impl SampleView {
    pub fn common(&self) -> &Common {
        match self {
            Self::Dump(common)
            | Self::Folded(common)
            | Self::Filter(common)
            | Self::Diff(Diff { common, .. })
            | Self::Info { common, .. }
            | Self::Callgraph { common, .. }
            | Self::Top { common, .. }
            | Self::Summary { common, .. }
            | Self::Flamegraph { common, .. }
            | Self::Annotate { common, .. }
            | Self::Timeline { common, .. }
            | Self::Ibs { common, .. }
            | Self::Browse { common, .. }
            | Self::Html { common, .. }
            | Self::Export { common, .. } => common,
        }
    }

    fn common_mut(&mut self) -> &mut Common {
        match self {
            Self::Dump(common)
            | Self::Folded(common)
            | Self::Filter(common)
            | Self::Diff(Diff { common, .. })
            | Self::Info { common, .. }
            | Self::Callgraph { common, .. }
            | Self::Top { common, .. }
            | Self::Summary { common, .. }
            | Self::Flamegraph { common, .. }
            | Self::Annotate { common, .. }
            | Self::Timeline { common, .. }
            | Self::Ibs { common, .. }
            | Self::Browse { common, .. }
            | Self::Html { common, .. }
            | Self::Export { common, .. } => common,
        }
    }

    /// Whether it takes every event by default, and keeps them apart.
    pub fn takes_all_events(&self) -> bool {
        match self {
            Self::Export { to, .. } => !matches!(to, Target::Firefox | Target::Speedscope),
            Self::Top { by, .. } => *by == By::Event,
            Self::Dump(_) | Self::Filter(_) | Self::Summary { .. } | Self::Ibs { .. } => true,
            Self::Browse { .. } | Self::Html { .. } => true,
            _ => false,
        }
    }
}

impl View {
    pub fn output(&self) -> Option<&Output> {
        match self {
            Self::OfSamples(view) => Some(&view.common().output),
            Self::Archive(Archive { output, .. })
            | Self::Maps(Maps { output, .. })
            | Self::Trace(Trace { output, .. }) => Some(output),
            Self::Completions { .. } => None,
        }
    }

    pub fn output_mut(&mut self) -> Option<&mut Output> {
        match self {
            Self::OfSamples(view) => Some(&mut view.common_mut().output),
            Self::Archive(Archive { output, .. })
            | Self::Maps(Maps { output, .. })
            | Self::Trace(Trace { output, .. }) => Some(output),
            Self::Completions { .. } => None,
        }
    }

    /// The file that its result goes to, unless that is standard output.
    pub fn output_path(&self) -> Option<&Path> {
        self.output()?.output.as_deref().filter(|path| path.as_os_str() != "-")
    }

    /// The files that it is told to read.
    pub fn inputs(&self) -> Vec<&Path> {
        match self {
            Self::OfSamples(view) => view.common().logs.iter().map(PathBuf::as_path).collect(),
            Self::Archive(Archive { log, .. }) | Self::Maps(Maps { log, .. }) => vec![log],
            Self::Trace(Trace { trace, log, maps, elf, .. }) => {
                let images = log.iter().chain(maps).chain(elf.iter().map(|(path, _)| path));
                images.chain([trace]).map(PathBuf::as_path).collect()
            }
            Self::Completions { .. } => Vec::new(),
        }
    }

    /// What its result is, which decides what that may replace.
    pub fn output_kind(&self) -> Kind {
        match self {
            Self::Archive(_) => Kind::Archive,
            Self::OfSamples(view) if matches!(**view, SampleView::Filter(_)) => Kind::Log,
            _ => Kind::Report,
        }
    }

    #[cfg(unix)]
    pub fn is_interactive(&self) -> bool {
        matches!(self, Self::OfSamples(view) if matches!(**view, SampleView::Browse { .. }))
    }

    /// Whether its result is no text.
    pub fn is_binary(&self) -> bool {
        let is_binary = |view: &SampleView| {
            matches!(view, SampleView::Export { to: Target::Pprof | Target::Parquet, .. })
        };
        self.output_kind() != Kind::Report
            || matches!(self, Self::OfSamples(view) if is_binary(view))
    }
}
