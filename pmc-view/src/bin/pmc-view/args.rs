//! The command line.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use pmc_image::PageSize;
use pmc_view::Format;
use pmc_view::top::By;
use pmclog_format::EventCode;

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
    Dump {
        #[command(flatten)]
        common: Common,
    },
    /// A tree of calls with self and total shares
    #[command(after_help = "Example: pmc-view callgraph out.pmclog --callers")]
    Callgraph {
        /// Start from the sampled functions and show their callers
        #[arg(long)]
        callers: bool,
        /// Sum up branches under this share [default: 0.5 for text, else 0]
        #[arg(long, value_name = "PERCENT", value_parser = percentage)]
        min_percent: Option<f64>,
        #[command(flatten)]
        common: Common,
    },
    /// A table of where the samples fell
    #[command(after_help = "Example: pmc-view top out.pmclog --by image")]
    Top {
        /// What the rows are
        #[arg(long, value_enum, default_value_t)]
        by: By,
        /// The most rows to show; 0 for all [default: 40 for text, else all]
        #[arg(long, value_name = "ROWS")]
        limit: Option<usize>,
        #[command(flatten)]
        common: Common,
    },
    /// One line for each distinct stack, with its samples
    #[command(after_help = "Example: pmc-view folded out.pmclog --no-inline")]
    Folded {
        #[command(flatten)]
        common: Common,
    },
    /// A flame graph in SVG
    #[command(after_help = "Example: pmc-view flamegraph out.pmclog -o out.svg")]
    Flamegraph {
        /// The heading of the picture
        #[arg(long, default_value = "Flame graph")]
        title: String,
        #[command(flatten)]
        common: Common,
    },
    /// One file with a log and all that its samples need; every view reads it
    #[command(after_help = "Example: pmc-view archive out.pmclog -o out.tar.gz")]
    Archive {
        /// Add the source files that the samples touch
        #[arg(long)]
        sources: bool,
        #[command(flatten)]
        common: Common,
    },
}

impl View {
    pub fn common(&self) -> &Common {
        match self {
            Self::Info { common, .. }
            | Self::Dump { common }
            | Self::Callgraph { common, .. }
            | Self::Top { common, .. }
            | Self::Folded { common }
            | Self::Flamegraph { common, .. }
            | Self::Archive { common, .. } => common,
        }
    }

    /// Says why the options make no sense together.
    pub fn check(&self) -> Result<(), &'static str> {
        let common = self.common();
        let has_json =
            matches!(self, Self::Info { .. } | Self::Dump { .. } | Self::Callgraph { .. });
        match (self, common.format) {
            (Self::Archive { .. }, _) if common.logs.len() > 1 => Err("an archive holds one log"),
            (Self::Archive { .. }, _) if common.output.is_none() => Err("archive needs -o FILE"),
            (Self::Dump { .. } | Self::Archive { .. }, _) if common.event.is_some() => {
                Err("this view takes the whole log, and so no --event")
            }
            (_, Format::Text) | (Self::Top { .. }, _) => Ok(()),
            (_, Format::Json) if has_json => Ok(()),
            _ => Err("this view does not have that --format"),
        }
    }
}

#[derive(Debug, Args)]
pub struct Common {
    /// Logs or archives, plain or compressed; `-` is standard input. Several are merged
    #[arg(value_name = "LOG", required = true)]
    pub logs: Vec<PathBuf>,
    /// Write the result here
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// The form of the result
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    /// Fail if the log is damaged or an image is missing
    #[arg(long)]
    pub strict: bool,
    /// The threads to use [default: one for each CPU]
    #[arg(long, value_name = "N")]
    pub threads: Option<NonZeroUsize>,

    /// The event to show, by name or number [default: the first that has samples]
    #[arg(long, value_name = "NAME", help_heading = "Samples and frames")]
    pub event: Option<String>,
    /// Give inlined functions no frames of their own
    #[arg(long, help_heading = "Samples and frames")]
    pub no_inline: bool,
    /// Leave C++ and Rust names mangled
    #[arg(long, help_heading = "Samples and frames")]
    pub no_demangle: bool,

    /// A copy of the recording machine's files, used in place of this host's; repeatable
    #[arg(long, value_name = "DIR", env = "SYSROOT", help_heading = "Finding files")]
    #[arg(value_parser = any_path)]
    pub sysroot: Vec<PathBuf>,
    /// The folder of the kernel and its modules; repeatable
    #[arg(long, value_name = "DIR", help_heading = "Finding files")]
    pub kernel_dir: Vec<PathBuf>,
    /// A folder of debug files; repeatable
    #[arg(long, value_name = "DIR", help_heading = "Finding files")]
    pub debug_dir: Vec<PathBuf>,

    /// The recording machine's page size, if the log lacks it
    #[arg(long, value_name = "BYTES", value_parser = page_size)]
    #[arg(help_heading = "What the log omits")]
    pub page_size: Option<PageSize>,
    /// Name the event that the log knows by this number; repeatable
    #[arg(long, value_name = "INDEX=NAME", value_parser = event_name)]
    #[arg(help_heading = "What the log omits")]
    pub event_name: Vec<(EventCode, String)>,
    /// The ticks of the log's clock in a second
    #[arg(long, value_name = "HZ", value_parser = clap::value_parser!(u64).range(1..))]
    #[arg(help_heading = "What the log omits")]
    pub tsc_freq: Option<u64>,
}

/// Unlike clap's own parser this takes an empty path, which is how scripts unset `SYSROOT`.
fn any_path(text: &str) -> Result<PathBuf, String> {
    Ok(text.into())
}

fn number(text: &str) -> Option<u64> {
    text.strip_prefix("0x").map_or(text.parse(), |digits| u64::from_str_radix(digits, 16)).ok()
}

fn page_size(text: &str) -> Result<PageSize, &'static str> {
    let in_kib = text.strip_suffix(['k', 'K']).and_then(|kib| number(kib)?.checked_mul(1024));
    (in_kib.or(number(text)).and_then(PageSize::new))
        .ok_or("a page size is a power of two from 4096 on, such as 16384")
}

fn event_name(text: &str) -> Result<(EventCode, String), &'static str> {
    let parse = |(index, name): (&str, &str)| {
        Some((EventCode(number(index)?.try_into().ok()?), name.to_owned()))
            .filter(|_| !name.is_empty())
    };
    text.split_once('=')
        .and_then(parse)
        .ok_or("give the number that `info` shows, as in 0x6a=cycles")
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let share = text.trim_end_matches('%').parse().ok();
    share.filter(|share| (0.0..=100.0).contains(share)).ok_or("give a number from 0 to 100")
}
