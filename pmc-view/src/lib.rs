//! The inside of the `pmc-view` program, which the fuzzer runs too. It has no stable interface:
//! programs that analyse logs use `pmc-profile`.

#![doc(hidden)]
#![allow(missing_docs, reason = "nothing here is for other crates")]

mod cli;
mod error;
mod export;
mod inputs;
mod options;
mod output;
mod page;
mod render;
mod view;
mod views;
mod waits;

pub use cli::{Invocation, parse};
pub use error::Error;
pub use output::Console;

type IndexMap<K, V> = indexmap::IndexMap<K, V, foldhash::fast::RandomState>;
type IndexSet<T> = indexmap::IndexSet<T, foldhash::fast::RandomState>;
