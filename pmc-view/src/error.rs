//! Why a view fails. Each message names the input, the cause and the cure.

use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The options make no sense together.
    #[error("{0}")]
    Usage(String),
    #[error(transparent)]
    Input(#[from] pmc_profile::Error),
    #[error(transparent)]
    Output(#[from] pmc_output::Error),
    /// The result could not be written. The command line turns it into [`Self::Output`].
    #[error(transparent)]
    Write(#[from] io::Error),
    #[error("{path}: {source}")]
    Unreadable { path: PathBuf, source: io::Error },
    #[error("{path}: refused: it has more than {limit} bytes")]
    TooLarge { path: PathBuf, limit: u64 },
    #[error("--threads: {0}")]
    Threads(#[from] rayon::ThreadPoolBuildError),
    #[error("{defect}, and --strict was given")]
    Strict { defect: String },

    #[error("{input} has only sums of stacks, and no {wanted}; {cure}")]
    OnlySums { input: String, wanted: &'static str, cure: String },
    #[error("{input} does not tell the {wanted} of its samples; {cure}")]
    Lacks { input: String, wanted: &'static str, cure: String },
    #[error("{input} has no waits; record with `pmcstat-rs --off-cpu`")]
    NoWaits { input: String },
    #[error("{input} has no time scale; give --tsc-freq HZ")]
    NoTimeScale { input: String },
    #[error("{input} does not tell its date; give --time in seconds")]
    NoDate { input: String },
    #[error(
        "{path} is a folder without a readable *.pmclog file; give a log, or the folder of --rotate"
    )]
    EmptyFolder { path: PathBuf },
    #[error(
        "{path}: one file holds at most {most} logs; choose fewer segments with `filter --time`, or copy the folder"
    )]
    TooManyToJoin { path: PathBuf, most: u64 },
    #[error("{path} holds several logs; give one")]
    SeveralLogs { path: PathBuf },
    #[error("{input}: no event is called {wanted}; the events are: {events}")]
    NoSuchEvent { input: String, wanted: String, events: String },
    #[error("--hide or --frames removes the frames that --root matches; leave one of them out")]
    RootRemoved,
    #[error("--ratio takes two of these events as A/B: {events}")]
    NoRatio { events: String },
    #[error("the periods add up to over 2^62, which no real log does; leave out --weight")]
    TooHeavy,

    #[error("no sample has a function called {name} with an address; {others}")]
    NoSuchFunction { name: String, others: String },
    #[error("{input}: choose a process with --pid; there is: {processes}")]
    WhichProcess { input: String, processes: String },
    #[error("{input}: process {pid} has no mappings; there is: {processes}")]
    NoSuchProcess { input: String, pid: i32, processes: String },
    #[error(
        "--step {step} would give over {most} columns; give at least --step {least}, \
         or fewer seconds with --time"
    )]
    TooManyColumns { step: f64, most: usize, least: f64 },
    #[error(
        "--step {step} would cut the waits into too many pieces; give --step {least}, or choose fewer threads or seconds"
    )]
    TooManyPieces { step: f64, least: f64 },
    #[error(
        "no sample is an IBS fetch, load or store; record ibs-fetch or ibs-op on an AMD processor"
    )]
    NoIbs,
    #[error(
        "no chosen sample of {input} has taken branches; record with `perf record -b`, or ibs-op on an AMD processor"
    )]
    NoBranches { input: String },
    #[error(
        "no chosen sample of {input} is a load or a store; record with `perf mem record`, or ibs-op on an AMD processor"
    )]
    NoAccesses { input: String },
    #[error(
        "{path} has samples, but its file is missing or another build; give the recorded one with --sysroot DIR, or choose another with --image"
    )]
    NoFileToOptimise { path: String },
    #[error("--image matches none of the images that have samples: {others}")]
    NothingToOptimise { others: String },
    #[error("no chosen sample is in a program or a library; `top --by image` shows what there is")]
    NoSamplesToOptimise,
    #[error(
        "no sampled x86 or arm64 code of {path} has line numbers; build with -g or -gline-tables-only, or give --debug-dir DIR"
    )]
    NoLinesToOptimise { path: String },
    #[error("no sampled code of {path} has a symbol; BOLT needs a program that is not stripped")]
    NoSymbolsToOptimise { path: String },
    #[error("BOLT takes the profile of one build of one file, but --image matches {paths}")]
    SeveralToOptimise { paths: String },
    #[error("browse needs a terminal; `top` and `callgraph` write text")]
    NoTerminal,
    #[error("the terminal: {0}")]
    Terminal(io::Error),
    #[error("--fail-above has nothing to judge, as the runs after have no such samples")]
    NothingToJudge,
    #[error("{verdict}, which is more than --fail-above {limit}")]
    Grew { verdict: String, limit: f64 },
    #[error(
        "--fail-above needs amounts, and these inputs do not tell in one unit what their samples \
         stand for; if all were sampled alike, --per 1 compares their counts"
    )]
    NoAmounts,
    #[error(
        "{input} does not tell how long it is, or has nothing in those times; --per takes a count instead"
    )]
    NoLength { input: String },
    #[error("the labels have over {most} keys, too many for columns")]
    TooManyLabelKeys { most: usize },

    #[error("{path}: {reason}")]
    BadImage { path: PathBuf, reason: String },
    #[error(
        "{path} lists no executable mapping; give a copy of /proc/PID/maps or the output of \
         `procstat -v PID`"
    )]
    NoMappings { path: PathBuf },
    #[error("{path} is no perf.data, so it needs a memory image: give --log, --maps or --elf")]
    NoMemoryImage { path: PathBuf },
    #[error("{input} holds no Intel PT trace; record with `perf record -e intel_pt//u`")]
    NoTrace { input: String },
    #[error("{path}: nothing was traced; an Intel PT trace starts with a PSB packet")]
    EmptyTrace { path: PathBuf },
    #[error("{path}: no instruction could be decoded with this memory image")]
    NothingDecoded { path: PathBuf },
}

impl Error {
    /// Whether only the reader of the result has left, which needs no word.
    pub fn is_closed_pipe(&self) -> bool {
        match self {
            Self::Write(source) | Self::Output(pmc_output::Error::Write { source, .. }) => {
                source.kind() == io::ErrorKind::BrokenPipe
            }
            _ => false,
        }
    }
}

/// Refuses the options if `condition` holds.
pub fn refuse_if(condition: bool, reason: &str) -> Result<(), Error> {
    if condition { Err(Error::Usage(reason.into())) } else { Ok(()) }
}
