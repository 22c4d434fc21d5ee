//! Runs `pmc-view` as a user would. Ignored tests are the second tier, which `.ci/run` runs.

mod archives;
mod counting;
mod debug_files;
mod input;
mod kernels;
mod names;
mod pages;
mod real_logs;

use testkit::{Counts, Linked, LogBuilder, Scratch};

/// Where made-up logs have their library.
const BIAS: u64 = 0x8_0040_0000;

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

    /// `stack` is as in a folded line; `?` is an address outside any mapping.
    fn samples(&mut self, count: usize, stack: &str) -> &mut Self {
        let address = |name| if name == "?" { 0x1234 } else { BIAS + self.library.start(name) + 1 };
        self.log.samples(count, &stack.rsplit(';').map(address).collect::<Vec<_>>());
        self
    }

    /// Runs a view on the log.
    fn view(&self, arguments: &str) -> testkit::Outcome {
        self.log.save(&self.scratch);
        self.scratch.run(&format!("pmc-view {arguments} log --sysroot root"))
    }
}
