//! `-F`: a profile in callgrind's format, with a column of costs for each counter.

mod graph;
mod print;
