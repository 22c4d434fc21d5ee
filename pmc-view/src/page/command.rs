//! The profiled program's name, without the arguments that may hold passwords.

/// The options of a recorder, which come before the program in its command line.
struct Syntax {
    short_flags: &'static str,
    short_with_value: &'static str,
    long_flags: &'static str,
    long_with_value: &'static str,
}

const PMCSTAT_RS: Syntax = Syntax {
    short_flags: "ACdEegILNqTUvW",
    short_with_value: "aDFfGMOPRSciklmnoprstuwz",
    long_flags: "all json labels no-symbols no-user-callers off-cpu stat",
    long_with_value: "buffer-size format freq keep rotate stack-size tls unwind",
};

const PERF_RECORD: Syntax = Syntax {
    short_flags: "abBdgiNnPqRsTvW",
    short_with_value: "cCDeFGjkmoprtu",
    long_flags: "all-cpus all-kernel all-user branch-any buildid-all buildid-mmap data no-buildid \
                 no-buildid-cache no-inherit per-thread period quiet sample-cpu switch-events \
                 timestamp verbose weight",
    long_with_value: "branch-filter call-graph cgroup clockid count cpu delay event filter freq \
                      mmap-pages output pid realtime tid uid",
};

/// The file name of the program in a recorder's command line. `None` if it has none, or if an
/// option that is not known here might take the next word as its value.
fn program(command: &[String]) -> Option<&str> {
    let (syntax, arguments) = match command {
        [_, tool, arguments @ ..]
            if tool == "record" && file_name(&command[0]).starts_with("perf") =>
        {
            (PERF_RECORD, arguments)
        }
        [recorder, arguments @ ..] if file_name(recorder).starts_with("pmcstat") => {
            (PMCSTAT_RS, arguments)
        }
        _ => return None,
    };
    let mut words = arguments.iter();
    while let Some(word) = words.next() {
        if word == "--" {
            return words.next().map(|word| file_name(word));
        }
        let Some(option) = word.strip_prefix('-') else { return Some(file_name(word)) };
        if syntax.takes_next_word(option)? {
            words.next();
        }
    }
    None
}

impl Syntax {
    /// `option` lacks its first dash.
    fn takes_next_word(&self, option: &str) -> Option<bool> {
        if let Some(name) = option.strip_prefix('-') {
            let is_among = |names: &str| names.split(' ').any(|known| known == name);
            if name.contains('=') || is_among(self.long_flags) {
                return Some(false);
            }
            return is_among(self.long_with_value).then_some(true);
        }
        let mut rest = option.chars().skip_while(|&flag| self.short_flags.contains(flag));
        match rest.next() {
            None => Some(false),
            Some(flag) => self.short_with_value.contains(flag).then(|| rest.next().is_none()),
        }
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The text of `info` about one log, with the program's name in place of its `Command` paragraph.
pub fn without_arguments(info: &str, command: &[String]) -> String {
    let mut text = String::new();
    let mut is_in_command = false;
    for line in info.split_inclusive('\n') {
        if line.split([' ', '\n']).next() == Some("Command") {
            is_in_command = true;
            if let Some(program) = program(command) {
                text += &format!("Program    {}\n", pmc_output::text::printable(program));
            }
        } else if !is_in_command || !line.starts_with([' ', '\n']) {
            is_in_command = false;
            text += line;
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::program;

    #[test]
    fn the_program_is_the_first_word_that_belongs_to_no_option() {
        for (line, wanted) in [
            ("pmcstat-rs /bin/db secret", Some("db")),
            ("./pmcstat-rs -qP cycles -Olog --unwind dwarf --freq=9 db -- secret", Some("db")),
            ("pmcstat-rs -S cycles -- db secret", Some("db")),
            ("pmcstat-rs --off-cpu --rotate 1m db secret", Some("db")),
            ("pmcstat-rs -S cycles -t db", None),
            ("pmcstat-rs --later value db secret", None),
            ("/usr/bin/perf record -g -F 99 --call-graph fp db secret", Some("db")),
            ("perf record -z db secret", None),
            ("perf sched record db secret", None),
            ("", None),
        ] {
            let command: Vec<_> = line.split_whitespace().map(String::from).collect();
            assert_eq!(program(&command), wanted, "{line}");
        }
    }
}
