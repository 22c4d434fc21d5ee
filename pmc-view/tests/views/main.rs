//! Runs `pmc-view` as a user would. Ignored tests are the second tier, which `.ci/run` runs.

mod annotation;
mod archives;
mod branches;
mod comparing;
mod compilers;
mod counting;
mod damage;
mod debug_files;
mod dtrace_texts;
mod exports;
mod filters;
mod folders;
mod freebsd;
mod hard_names;
mod html;
mod input;
mod interactive;
mod kernels;
mod memory;
mod mutation;
mod names;
mod outputs;
mod pages;
mod perf_data;
mod perf_script;
mod pprof_files;
mod real_logs;
mod stack_texts;
mod time;
mod traces;
mod trees;
mod verdicts;
mod waits;
mod weights;

use testkit::{Counts, Linked, LogBuilder, Scratch};

/// Where made-up logs have their library.
const BIAS: u64 = 0x8_0040_0000;

/// A real log of a known split, with its files.
const SPLIT: &str =
    "$REPO/tests/logs/freebsd-12.1/split.pmclog --sysroot $REPO/tests/logs/freebsd-12.1/sysroot";

/// The self samples of each row that has any, in the JSON of `top`.
fn own_samples(top: &serde_json::Value) -> Counts {
    let mut counts = Counts::new();
    for row in top["rows"].as_array().unwrap().iter().filter(|row| row["self"] != 0) {
        *counts.entry(row["name"].as_str().unwrap().into()).or_default() +=
            row["self"].as_u64().unwrap();
    }
    counts
}

fn scratch() -> Scratch {
    Scratch::beside(env!("CARGO_BIN_EXE_pmc-view"))
}

/// The stacks of `log`, with `root` as the recording machine's files.
#[track_caller]
fn folded(scratch: &Scratch) -> Counts {
    scratch.run("pmc-view folded log --sysroot root").folded()
}

/// A log with `/lib/app.so` mapped.
struct Fixture {
    scratch: Scratch,
    library: Linked,
    log: LogBuilder,
}

impl Fixture {
    /// With the functions `main`, `a`, `b` and `c`.
    fn new() -> Self {
        Self::of(
            "",
            "void c(void) {} void b(void) { c(); } void a(void) { b(); } int main(void) { a(); return 0; }",
        )
    }

    fn of(flags: &str, source: &str) -> Self {
        let scratch = scratch();
        let library = scratch.link("root/lib/app.so", &format!("-shared {flags}"), source);
        let mut log = LogBuilder::default();
        log.page_shift(12).map(BIAS + library.mapped_at(12), "/lib/app.so");
        Self { scratch, library, log }
    }

    /// 100 samples of two processes, two threads, two CPUs and three sets of labels.
    fn busy() -> Self {
        let mut fixture = Self::new();
        fixture.log.name_thread("red").fork(800).labels(&[("tenant", "acme")]);
        fixture
            .samples(40, "main;a;b")
            .log
            .tid(2)
            .cpu(1)
            .name_thread("blue")
            .at(3000)
            .labels(&[("tenant", "beta")]);
        fixture.samples(30, "main;a").log.pid(800).tid(3).at(5000).labels(&[]);
        fixture.samples(20, "main;b;c").log.samples(10, &[1 << 63]);
        fixture
    }

    /// `stack` is as in a folded line; `?` is an address outside any mapping.
    fn samples(&mut self, count: usize, stack: &str) -> &mut Self {
        let address = |name| if name == "?" { 0x1234 } else { BIAS + self.library.start(name) + 1 };
        self.log.samples(count, &stack.rsplit(';').map(address).collect::<Vec<_>>());
        self
    }

    fn save(&self) {
        self.log.save(&self.scratch);
    }

    /// Runs a view on the log.
    fn view(&self, arguments: &str) -> testkit::Outcome {
        self.save();
        self.scratch.run(&format!("pmc-view {arguments} log --sysroot root"))
    }
}
