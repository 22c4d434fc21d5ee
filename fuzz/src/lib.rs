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

pub const TARGETS: [(&str, Target); 9] = [
    ("archive", archive),
    ("container", container),
    ("elf", elf),
    ("extensions", extensions),
    ("listings", listings),
    ("log", log),
    ("perf_data", perf_data),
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
    search.sysroots.push(testkit::in_repository("tests/logs/freebsd-12.1/sysroot"));
    search.into()
}

pub fn text(input: &[u8]) {
    let Some((&view, text)) = input.split_last() else { return };
    views::run(text, view, &search());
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
    let Some((&view, [b'P', b'E', b'R', b'F', ..])) = input.split_last() else { return };
    views::run(&input[..input.len() - 1], view, &search());
}
