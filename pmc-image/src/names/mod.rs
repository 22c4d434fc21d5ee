//! The bounds and names of functions, from every source but DWARF.

mod demangle;
mod perf_map;
mod plt;
mod symbols;
mod table;
mod unwind;

pub use demangle::demangle;
pub(crate) use symbols::{from_symbols, symbol_value};
pub use table::{Function, FunctionTable};
pub(crate) use unwind::from_unwind_tables;
