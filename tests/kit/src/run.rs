//! Runs programs in a folder that is removed afterwards.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

pub type Counts = BTreeMap<String, u64>;

pub fn counts<'a>(pairs: impl IntoIterator<Item = (&'a str, u64)>) -> Counts {
    pairs.into_iter().map(|(name, count)| (name.into(), count)).collect()
}

#[track_caller]
pub fn assert_near(found: f64, expected: f64, percent: f64) {
    assert!((found / expected - 1.0).abs() < percent / 100.0, "{found} and not {expected}");
}

/// Whether a stack in JSON has this function.
pub fn has_frame(stack: &serde_json::Value, name: &str) -> bool {
    stack.as_array().unwrap().iter().any(|frame| frame == name)
}

pub fn parse_folded(text: &str) -> Counts {
    counts(
        text.lines()
            .map(|line| line.rsplit_once(' ').unwrap())
            .map(|(stack, n)| (stack, n.parse().unwrap())),
    )
}

/// Asserts that the functions' shares of their sum, in the JSON of `top`, are within sampling error
/// of `split`: four standard deviations, and two points for a machine whose speed varies.
#[track_caller]
pub fn assert_split(top: &serde_json::Value, split: &[(&str, f64)]) {
    let own = |name: &str| {
        let rows = top["rows"].as_array().unwrap().iter().filter(|row| row["name"] == name);
        rows.map(|row| row["self"].as_f64().unwrap()).sum::<f64>()
    };
    assert_parts(own, split, top);
}

/// The share of the samples whose stack holds all of `parts`, in order.
pub fn share(stacks: &Counts, parts: &[&str]) -> f64 {
    let has_all = |stack: &str| {
        parts.iter().try_fold(stack, |rest, part| Some(rest.split_once(part)?.1)).is_some()
    };
    let matching: u64 =
        stacks.iter().filter(|(stack, _)| has_all(stack)).map(|stack| stack.1).sum();
    matching as f64 / stacks.values().sum::<u64>() as f64
}

/// As [`assert_split`], for the stacks that hold each text.
#[track_caller]
pub fn assert_shares(stacks: &Counts, split: &[(&str, f64)]) {
    let all = stacks.values().sum::<u64>() as f64;
    assert_parts(|text| share(stacks, &[text]) * all, split, &format_args!("{stacks:#?}"));
}

#[track_caller]
fn assert_parts(own: impl Fn(&str) -> f64, split: &[(&str, f64)], source: &dyn Display) {
    let samples: f64 = split.iter().map(|part| own(part.0)).sum();
    assert!(samples >= 300.0, "too few samples in {source}");
    for &(name, share) in split {
        let (found, error) =
            (own(name) / samples, 4.0 * (share * (1.0 - share) / samples).sqrt() + 0.02);
        assert!(
            (found - share).abs() < error,
            "{name} has {found:.3} of {samples} samples, not {share}"
        );
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub status: Option<i32>,
    pub out: String,
    pub err: String,
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { status: output.status.code(), out: text(&output.stdout), err: text(&output.stderr) }
    }
}

impl Outcome {
    #[track_caller]
    pub fn ok(self) -> Self {
        self.fails(0, "")
    }

    #[track_caller]
    pub fn fails(self, status: i32, message: &str) -> Self {
        assert!(
            self.status == Some(status) && self.err.contains(message),
            "wanted {status}, {message:?}: {self:#?}"
        );
        self
    }

    #[track_caller]
    pub fn warns(self, message: &str) -> Self {
        self.fails(0, message)
    }

    /// Asserts that it succeeded without a word on standard error.
    #[track_caller]
    pub fn quiet(self) -> Self {
        assert_eq!(self.err, "");
        self.ok()
    }

    #[track_caller]
    pub fn shows(self, text: &str) -> Self {
        let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(
            words(&self.out).contains(&words(text)),
            "no {text:?} in:\n{}{}",
            self.out,
            self.err
        );
        self.ok()
    }

    #[track_caller]
    pub fn json(self) -> serde_json::Value {
        serde_json::from_str(&self.ok().out).unwrap()
    }

    #[track_caller]
    pub fn folded(self) -> Counts {
        parse_folded(&self.ok().out)
    }
}

pub struct Scratch {
    folder: tempfile::TempDir,
    /// Where the programs under test are.
    programs: Option<PathBuf>,
}

impl Scratch {
    /// A folder whose commands find `program`, and those that were built beside it, by name.
    pub fn beside(program: &str) -> Self {
        Self { programs: Path::new(program).parent().map(Into::into), ..Self::default() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join(name.trim_start_matches('/'))
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// A shell for `script`. `$REPO` is the repository, and `$SHARED` the folder beside it.
    pub fn shell(&self, script: &str) -> Command {
        let inherited = std::env::var_os("PATH").unwrap_or_default();
        let path = std::env::join_paths(
            self.programs.iter().cloned().chain(std::env::split_paths(&inherited)),
        );
        let mut command = Command::new("sh");
        command.args(["-ec", script]).current_dir(self.path("")).env("PATH", path.unwrap());
        command
            .env("REPO", crate::in_repository(""))
            .env("SHARED", crate::in_repository("../shared"));
        command.env("LC_ALL", "C").env_remove("SYSROOT").env_remove("DEBUGINFOD_URLS");
        command
    }

    pub fn run(&self, script: &str) -> Outcome {
        self.shell(script).output().unwrap().into()
    }

    /// Runs a script that must succeed, and returns its output.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.run(script).ok().out
    }
}

impl Default for Scratch {
    fn default() -> Self {
        let folder = tempfile::tempdir().unwrap();
        // Some tests run a program as another user.
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o777)).unwrap();
        Self { folder, programs: None }
    }
}
