//! The bounds and names of functions, from every source but DWARF.

mod demangle;
mod generated;
mod kallsyms;
mod linked;
mod plt;
mod symbols;
mod table;
mod unwind;

pub use demangle::demangle;
pub use generated::Generated;
pub use kallsyms::KernelSymbols;
pub use linked::LinkedSymbol;
pub(crate) use linked::linked_symbols;
pub(crate) use symbols::{Symbols, entries, from_symbols, name_of, symbol_value};
pub use table::{Function, FunctionTable};
pub(crate) use unwind::from_unwind_tables;
