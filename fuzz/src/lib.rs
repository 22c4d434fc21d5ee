//! What each fuzz target does with its input. `fuzz/run` searches, and the tests replay the seeds
//! and past findings.
//!
//! An input may be refused. It must not panic, hang, exhaust memory or lose a sample. Where a
//! target runs a view, the input's last byte chooses it.

mod code;
mod records;
pub mod seeds;
mod views;

use std::path::PathBuf;
use std::sync::Arc;

pub use code::{elf, listings, trace};
use pmc_image::Search;
pub use records::{container, extensions, log};
use testkit::Scratch;
pub use views::VIEW_COUNT;

pub type Target = fn(&[u8]);

pub const TARGETS: [(&str, Target); 12] = [
    ("archive", archive),
    ("container", container),
    ("dtrace", dtrace),
    ("elf", elf),
    ("extensions", extensions),
    ("listings", listings),
    ("log", log),
    ("perf_data", perf_data),
    ("perf_script", perf_script),
    ("pprof", pprof),
    ("text", text),
    ("trace", trace),
];

thread_local! {
    static SCRATCH: Scratch = {
        // libFuzzer needs the same input to take the same path.
        _ = rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global();
        Scratch::default()
    };
}

fn saved(name: &str, content: &[u8]) -> PathBuf {
    SCRATCH.with(|scratch| {
        scratch.write(name, content);
        scratch.path(name)
    })
}

/// The files of the real logs, and nothing of this host's.
fn search() -> Arc<Search> {
    let mut search = Search::default();
    let roots = ["tests/logs/freebsd-12.1/sysroot", "tests/logs/perf/sysroot"];
    search.sysroots.extend(roots.map(testkit::in_repository));
    search.into()
}

pub fn text(input: &[u8]) {
    let Some((&view, text)) = input.split_last() else { return };
    views::run(text, view, &search());
}

/// Its first lines make sure that the text is taken for this kind, as those below do.
pub fn dtrace(input: &[u8]) {
    text(&[b"              kernel`cpu_idle+0x1\n                1\n", input].concat());
}

pub fn perf_script(input: &[u8]) {
    text(
        &["sh 7 1.000001: cycles:\n\t 4011 main (/bin/sh)\n\n".repeat(4).as_bytes(), input]
            .concat(),
    );
}

pub fn pprof(input: &[u8]) {
    text(&[&b"\x32\x00\x48\x01\x50\x01"[..], input].concat());
}

/// A tar file, or anything compressed.
pub fn archive(input: &[u8]) {
    let Some((&view, archive)) = input.split_last() else { return };
    let mut archive = archive.to_vec();
    // Without its checksum, no changed header would get past the tar reader.
    for header in
        archive.as_chunks_mut::<512>().0.iter_mut().filter(|block| &block[257..262] == b"ustar")
    {
        header[148..156].fill(b' ');
        let sum: u32 = header.iter().map(|&byte| u32::from(byte)).sum();
        header[148..155].copy_from_slice(format!("{sum:06o}\0").as_bytes());
    }
    views::run(&archive, view, &search());
}

pub fn perf_data(input: &[u8]) {
    if input.starts_with(b"PERF") || input.starts_with(b"2ELI") {
        text(input);
    }
}
