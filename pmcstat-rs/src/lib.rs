//! The part of the `pmcstat-rs` program that reads untrusted logs, which the fuzzer runs too. It
//! has no stable interface: programs that analyse logs use `pmc-profile`.

#![doc(hidden)]
#![allow(missing_docs, reason = "nothing here is for other crates")]

pub mod layouts;
