//! From words to [`Options`].

use std::ffi::OsString;
use std::time::Duration;

use lexopt::Arg::{Long, Short, Value};
use pmc_output::text::span;
use pmclog_format::Mode;

use super::{Options, Query, Request, Target, Unwind, check, defaults};
use crate::events::{Spec, parse_number};
use crate::failure::{Failure, Result, Status};

const MAX_CPU: u64 = 0xffff;

impl From<lexopt::Error> for Failure {
    fn from(error: lexopt::Error) -> Self {
        Status::Usage.because(format!("{error}; --help lists the flags"))
    }
}

pub fn parse(words: impl IntoIterator<Item = OsString>) -> Result<Options> {
    let mut parser = Parser {
        words: lexopt::Parser::from_args(words),
        options: Options { verbosity: 1, ..Options::default() },
        flags: String::new(),
        has_format: false,
    };
    while let Some(word) = parser.words.next()? {
        match word {
            Short(flag) => parser.short(flag)?,
            Long(name) => {
                let name = name.to_owned();
                parser.long(&name)?;
            }
            Value(program) => {
                parser.options.command =
                    [program].into_iter().chain(parser.words.raw_args()?).collect();
            }
        }
    }
    let Parser { mut options, mut flags, has_format, .. } = parser;
    if options.query.is_none() {
        defaults::complete_short_form(&mut options, &mut flags)?;
        check::check(&mut options, &flags)?;
        defaults::complete(&mut options, has_format)?;
    }
    Ok(options)
}

struct Parser {
    words: lexopt::Parser,
    options: Options,
    /// The short flags so far, in order.
    flags: String,
    has_format: bool,
}

impl Parser {
    fn short(&mut self, flag: char) -> Result<()> {
        if "OR".contains(flag) && self.flags.contains(flag) {
            return Err(Status::Usage.because(format!("-{flag} may be given only once")));
        }
        let value = match "aDFfGMOPRSciklmnoprstuwz".contains(flag) {
            true => self.words.value()?,
            false => OsString::new(),
        };
        let (name, text) = (format!("-{flag}"), value.to_string_lossy().into_owned());
        let invalid = |wanted: &str| invalid(&name, &text, wanted);
        let positive =
            || parse_number(&text).filter(|&n| n > 0).ok_or_else(|| invalid("a positive number"));
        let seconds = || seconds(&text).ok_or_else(|| invalid("a positive number of seconds"));
        let options = &mut self.options;
        let (toggles, analyses) = (&mut options.toggles, &mut options.analyses);
        match flag {
            'p' | 'P' | 's' | 'S' => {
                let mode = match flag {
                    'p' => Mode::ProcessCounting,
                    'P' => Mode::ProcessSampling,
                    's' => Mode::SystemCounting,
                    _ => Mode::SystemSampling,
                };
                let (spec, toggles) = (Spec::parse(&text)?, toggles.clone());
                options.requests.push(Request {
                    spec,
                    mode,
                    toggles,
                    is_optional: false,
                    is_default: false,
                });
            }
            'c' if text == "*" => toggles.cpus = None,
            'c' => {
                toggles.cpus = Some(cpu_list(&text).ok_or_else(|| invalid("CPUs such as 0,2,4-7"))?)
            }
            'n' => toggles.period = Some(positive()?),
            'C' => toggles.cumulative ^= true,
            'd' => toggles.descendants ^= true,
            'E' => toggles.logs_exits ^= true,
            'W' => toggles.logs_switches ^= true,
            'N' => toggles.no_call_chains ^= true,
            'U' => toggles.user_call_chains ^= true,
            't' => options.targets.push(
                target(&text).ok_or_else(|| invalid("a process id or a regular expression"))?,
            ),
            'l' => options.duration = Some(seconds()?),
            'w' => options.interval = Some(seconds()?),
            'O' => options.log_to = Some(value),
            'R' => options.log_from = Some(value),
            'o' => options.print_to = Some(value.into()),
            'G' => analyses.call_graph = Some(value.into()),
            'F' => analyses.call_tree = Some(value.into()),
            'm' => analyses.leaves = Some(value.into()),
            'a' => analyses.frames = Some(value.into()),
            'g' => analyses.gprof = true,
            'D' if !std::path::Path::new(&value).is_dir() => {
                return Err(invalid("a folder that exists"));
            }
            'D' => analyses.gprof_dir = Some(value.into()),
            'e' => analyses.wide_counters = true,
            'M' => analyses.image_map = Some(value.into()),
            'T' => analyses.top = true,
            'f' if !self.flags.contains(['G', 'F', 'm', 'a', 'g', 'T']) => {
                return Err(Status::Usage.because("-f must follow -G, -F, -g, -m, -a or -T"));
            }
            'f' => match text.split_once('=').map(|(key, value)| (key, value.parse::<f64>())) {
                Some(("threshold", Ok(percent @ 0.0..=100.0))) => {
                    analyses.threshold = Some(percent)
                }
                Some(("skiplink", Ok(choice @ (0.0 | 1.0)))) => analyses.skip_links = choice == 1.0,
                _ => return Err(invalid("threshold=PERCENT or skiplink=0|1")),
            },
            'z' => analyses.depth = Some(positive()? as usize),
            'A' => analyses.by_address = true,
            'I' => analyses.by_offset = true,
            'i' => {
                analyses.thread = Some(positive()?.try_into().map_err(|_| invalid("a thread id"))?)
            }
            'r' => analyses.root = Some(value.into()),
            'k' => analyses.kernel_dir = Some(value.into()),
            'q' => options.verbosity = 0,
            'v' => options.verbosity += 1,
            'L' => options.query = Some(Query::List),
            'u' => options.query = options.query.take().or(Some(Query::Describe(text.clone()))),
            _ => return Err(Short(flag).unexpected().into()),
        }
        self.flags.push(flag);
        Ok(())
    }

    fn long(&mut self, name: &str) -> Result<()> {
        let text = match name {
            "freq" | "buffer-size" | "format" | "tls" | "unwind" | "stack-size" | "rotate"
            | "keep" => self.words.value()?.to_string_lossy().into_owned(),
            _ => String::new(),
        };
        let invalid = |wanted: &str| invalid(&format!("--{name}"), &text, wanted);
        let options = &mut self.options;
        match name {
            "freq" => {
                let frequency = text.parse().ok().filter(|&frequency| frequency > 0);
                options.frequency = Some(frequency.ok_or_else(|| invalid("a positive number"))?);
            }
            "buffer-size" => {
                options.buffer_size =
                    Some(size(&text).ok_or_else(|| invalid("a size from 4k to 1024m"))?)
            }
            "format" if text != "text" && text != "json" => return Err(invalid("text or json")),
            "format" => {
                options.json = text == "json";
                self.has_format = true;
            }
            "labels" => options.labels = true,
            "tls" => options.variables.push(
                variable(&text)
                    .ok_or_else(|| invalid("SYMBOL or SYMBOL:BYTES, with at most 256 bytes"))?,
            ),
            "unwind" => {
                options.unwind = match &*text {
                    "auto" => Unwind::Auto,
                    "fp" => Unwind::FramePointers,
                    "dwarf" => Unwind::Dwarf,
                    _ => return Err(invalid("auto, fp or dwarf")),
                }
            }
            "stack-size" => {
                let size = size(&text)
                    .filter(|&size| size <= 63 << 10)
                    .ok_or_else(|| invalid("a size from 4k to 63k"))?;
                options.stack_size = Some(size.next_multiple_of(8) as u32);
            }
            "rotate" => {
                let length =
                    span(&text).or_else(|| seconds(&text)).filter(|own| own.as_secs() >= 1);
                options.rotate =
                    Some(length.ok_or_else(|| invalid("a time from 1s on, such as 60s or 5m"))?);
            }
            "keep" => match (span(&text), disk_size(&text)) {
                (Some(time), _) => options.keep.time = Some(time),
                (_, Some(bytes)) => options.keep.bytes = Some(bytes),
                _ => {
                    return Err(invalid(
                        "a time such as 90m, 24h or 7d, or a size such as 500M or 2G",
                    ));
                }
            },
            "json" => options.json = true,
            "no-symbols" => options.no_symbols = true,
            "no-user-callers" => options.no_user_callers = true,
            "off-cpu" => options.off_cpu = true,
            "all" => options.whole_machine = true,
            "stat" => options.stat = true,
            "help" => options.query = Some(Query::Help),
            "version" => options.query = Some(Query::Version),
            _ => return Err(Long(name).unexpected().into()),
        }
        Ok(())
    }
}

fn invalid(flag: &str, value: &str, wanted: &str) -> Failure {
    Status::Usage.because(format!("{flag} needs {wanted}, not \"{value}\""))
}

fn seconds(text: &str) -> Option<Duration> {
    let seconds = text.parse::<f64>().ok().filter(|seconds| *seconds < f64::from(u32::MAX))?;
    Duration::try_from_secs_f64(seconds).ok().filter(|duration| !duration.is_zero())
}

fn size(text: &str) -> Option<u64> {
    let digits = text.trim_end_matches(['k', 'K', 'm', 'M']);
    let unit = match &*text[digits.len()..].to_ascii_lowercase() {
        "" => 1,
        "k" => 1 << 10,
        "m" => 1 << 20,
        _ => return None,
    };
    digits.parse::<u64>().ok()?.checked_mul(unit).filter(|size| (4096..=1 << 30).contains(size))
}

/// With a capital, as `m` is for minutes.
fn disk_size(text: &str) -> Option<u64> {
    let (digits, unit) =
        text.trim_end_matches(['i', 'B']).split_at_checked(text.find(char::is_alphabetic)?)?;
    let power = ["K", "M", "G", "T"].iter().position(|own| *own == unit || unit == "k")?;
    let bytes = digits.parse::<f64>().ok()? * 1024f64.powi(power as i32 + 1);
    (bytes >= 1.0).then_some(bytes as u64)
}

fn variable(text: &str) -> Option<(String, Option<u32>)> {
    let (symbol, size) = match text.split_once(':') {
        Some((symbol, size)) => (
            symbol,
            Some(size.parse().ok().filter(|size| (1..=super::MAX_VARIABLE_SIZE).contains(size))?),
        ),
        None => (text, None),
    };
    (!symbol.is_empty()).then(|| (symbol.into(), size))
}

fn target(text: &str) -> Option<Target> {
    match text.parse() {
        Ok(pid) => (pid > 0).then_some(Target::Pid(pid)),
        Err(_) => {
            regex::bytes::Regex::new(text).ok().filter(|_| !text.is_empty()).map(Target::Name)
        }
    }
}

/// Numbers and ranges between commas or blanks, as `-c` and Linux's sysfs have them.
pub fn cpu_list(text: &str) -> Option<Vec<u32>> {
    let number =
        |text: &str| parse_number(text).filter(|&cpu| cpu <= MAX_CPU).map(|cpu| cpu as u32);
    let mut cpus = Vec::new();
    for item in text.split([',', ' ', '\t', '\n']).filter(|item| !item.is_empty()) {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        cpus.extend(Some(number(first)?..=number(last)?).filter(|range| !range.is_empty())?);
    }
    cpus.sort_unstable();
    cpus.dedup();
    (!cpus.is_empty()).then_some(cpus)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(line: &str) -> Options {
        parse(line.split(' ').map(Into::into)).unwrap()
    }

    #[test]
    fn toggles_apply_to_later_events_only() {
        let options = options("-P a -dn 0x10 -P b -d -N -Pc -O log program -d x");
        let toggles = options.requests.iter().map(|request| &request.toggles);
        let toggles: Vec<_> =
            toggles.map(|t| (t.descendants, t.period, t.no_call_chains)).collect();
        assert_eq!(
            toggles,
            [(false, None, false), (true, Some(16), false), (false, Some(16), true)]
        );
        assert_eq!(options.command, ["program", "-d", "x"]);
        assert_eq!(options.warnings, [""; 0]);
    }

    #[test]
    fn a_toggle_after_the_last_event_draws_a_warning() {
        let options = options("-S cycles -N -O log");
        assert!(!options.requests[0].toggles.no_call_chains);
        assert!(options.warnings[0].starts_with("-N"));
    }

    #[test]
    fn without_an_event_flag_the_subject_is_profiled_with_its_children() {
        for (line, mode) in [
            ("make -j2", Mode::ProcessSampling),
            ("-t 7", Mode::ProcessSampling),
            ("--all -l 1", Mode::SystemSampling),
        ] {
            let options = options(line);
            let [request] = &options.requests[..] else { panic!("{options:?}") };
            assert_eq!((request.mode, &*request.spec.name), (mode, "cycles"));
            assert_eq!(request.toggles.descendants, !mode.is_system());
            assert_eq!(options.log_to, Some("out.pmclog".into()));
            assert!(options.keeps_previous_log && options.passes_status_on());
        }
        assert!(!options("-O log make").keeps_previous_log);
        assert!(!options("-P cycles -O log make").passes_status_on());
    }

    #[test]
    fn cpu_lists_may_have_holes() {
        assert_eq!(cpu_list("7,0 2-4\n"), Some(vec![0, 2, 3, 4, 7]));
        assert_eq!([cpu_list("4-2"), cpu_list("x"), cpu_list("")], [None, None, None]);
    }
}
