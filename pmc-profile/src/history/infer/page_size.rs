//! Tells 16 KiB pages from 4 KiB pages by where files were mapped.

use std::collections::BTreeSet;

use pmc_image::{PageSize, Role, RuntimeAddress};
use pmclog_format::{Body, KERNEL_PID, Kind, RawRecord};

use crate::history::context::Context;
use crate::history::facts::PageSizeSource;
use crate::history::place::LARGE_PAGE;

/// The alignment must be a coincidence of 1 in 2^this under 4 KiB pages.
const NEEDED_BITS: u32 = 4;
/// Kernels align large files to 2 MiB of their own accord, so more than that tells nothing.
const MAX_ALIGNMENT_BITS: u32 = 21;

pub fn page_size(context: &mut Context, records: &[RawRecord<'_>]) {
    if context.facts.page_size_source != PageSizeSource::Assumed {
        return;
    }
    let mut mappings = BTreeSet::new();
    for raw in records.iter().filter(|raw| raw.kind() == Kind::MapIn) {
        match raw.decode().map(|record| record.body) {
            Ok(Body::MapIn(map)) if map.pid == KERNEL_PID => {}
            Ok(Body::MapIn(map)) if map.start.is_multiple_of(LARGE_PAGE.bytes()) => {
                mappings.insert((map.start, map.path));
            }
            _ => return,
        }
    }
    let mut bits = 0;
    for &(start, path) in &mappings {
        let id = context.images.by_path(path, Role::User);
        let file = context.images[id].image.file();
        let is_refused = context.images.list.len() as u64 > crate::limits::IMAGES.most;
        if is_refused || file.is_some_and(|file| !file.is_loadable_with(LARGE_PAGE)) {
            return;
        }
        let bias_with = |page| file?.bias_from_mapping(RuntimeAddress(start), page);
        // An aligned bias speaks for large pages only where small ones would give another.
        let telling =
            bias_with(LARGE_PAGE).filter(|&bias| bias_with(PageSize::SMALLEST) != Some(bias));
        let alignment = telling.unwrap_or(LARGE_PAGE.bytes()).trailing_zeros();
        bits += alignment.min(MAX_ALIGNMENT_BITS) - PageSize::SMALLEST.bytes().trailing_zeros();
        bits = bits.min(NEEDED_BITS);
    }
    let facts = &mut context.facts;
    if bits == NEEDED_BITS {
        facts.set_page_size(LARGE_PAGE, PageSizeSource::Inferred);
    } else if !mappings.is_empty() {
        facts.page_size_source = PageSizeSource::Ambiguous;
    }
}
