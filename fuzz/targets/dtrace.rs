#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| pmc_fuzz::dtrace(input));
