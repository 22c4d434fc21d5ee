//! The views. Each is one module with its arguments and its `run`.

mod annotate;
mod archive;
mod branches;
mod browse;
mod callgraph;
mod diff;
mod dump;
mod export;
mod filter;
mod flamegraph;
mod folded;
mod html;
mod info;
mod maps;
mod memory;
mod samples;
mod summary;
mod timeline;
mod top;
mod trace;
mod waits;

use crate::view::Entry;

/// In the order of the help.
pub fn all() -> Vec<Entry> {
    vec![
        Entry::of::<info::Info>(),
        Entry::of::<dump::Dump>(),
        Entry::of::<callgraph::Callgraph>(),
        Entry::of::<top::Top>(),
        Entry::of::<summary::Summary>(),
        Entry::of::<folded::Folded>(),
        Entry::of::<samples::Samples>(),
        Entry::of::<flamegraph::Flamegraph>(),
        Entry::of::<annotate::Annotate>(),
        Entry::of::<diff::Diff>(),
        Entry::of::<timeline::Timeline>(),
        Entry::of::<waits::Waits>(),
        Entry::of::<branches::Branches>(),
        Entry::of::<memory::Memory>(),
        Entry::of::<memory::Ibs>(),
        Entry::of::<browse::Browse>(),
        Entry::of::<html::Html>(),
        Entry::of::<export::Export>(),
        Entry::of::<filter::Filter>(),
        Entry::of::<archive::Archive>(),
        Entry::of::<maps::Maps>(),
        Entry::of::<trace::Trace>(),
    ]
}
