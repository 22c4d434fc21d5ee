//! The targets for ELF files, listings of code, and instruction traces.

use std::path::Path;

use pmc_image::{
    ElfAddress, ElfFile, FunctionTable, KernelSymbols, Located, PageSize, Rules, Search, Thread,
};
use pmc_trace::{Code, Decoder, Memory, Program};
use testkit::LogBuilder;

use crate::{saved, search, seeds, views};

/// Samples at so many places of a file's code.
const PLACES: u64 = 48;

/// The whole pipeline over a file, as a library, a program or a module.
pub fn elf(input: &[u8]) {
    let Some((&view, bytes)) = input.split_last() else { return };
    let Ok(file) = ElfFile::from_bytes(bytes.into()) else { return };
    let span = file.code_span().map_or(0..0, |span| span.start.0..span.end.0);
    let step = (span.end.saturating_sub(span.start) / PLACES).max(1);
    let places: Vec<_> = span.step_by(step as usize).take(PLACES as usize).collect();

    let (mut log, mut search) = (LogBuilder::default(), Search::default());
    search.sysroots.extend(saved("root/file", bytes).parent().map(Into::into));
    let bias: u64 = match file.place_at_bias(0, PageSize::SMALLEST).first() {
        None => {
            log.map_kernel(0xffff_8000 << 32, "/file");
            0xffff_8000 << 32
        }
        Some(code) => {
            let bias = if file.is_position_independent() { 1 << 40 } else { 0 };
            log.exec("/file", bias).page_shift(12).map(code.start.0.wrapping_add(bias), "/file");
            bias
        }
    };
    for stack in places.chunks(3) {
        log.samples(1, &Vec::from_iter(stack.iter().map(|place| place.wrapping_add(bias))));
    }
    views::run(&log.bytes, view, &search);

    _ = (
        file.tls_variable("otel_thread_ctx_v1"),
        file.initial_value("version", 4),
        file.c_library(),
    );
    let rules = Rules::default();
    // The file is the stack too, so that the search varies both.
    for &pc in places.iter().step_by(4) {
        let thread = Thread {
            machine: file.machine(),
            pc,
            registers: &[0x40; 32],
            memory: |address| bytes.get(address as usize..).unwrap_or_default(),
            chain: &places,
            has_whole_chain: true,
        };
        let locate = |address| Located::InFile(&file, &rules, ElfAddress(address));
        pmc_image::unwind(&thread, locate, &mut Vec::new());
    }
}

/// `option` gives `image` as the memory image.
fn decode(trace: &[u8], option: &str, image: &Path, choice: u8) {
    let form = ["--no-demangle", "--instructions", "--folded"][usize::from(choice % 3)];
    let trace = saved("trace", trace);
    let arguments = vec!["trace".into(), trace.into(), form.into(), option.into(), image.into()];
    views::pmc_view(arguments, "text", None, &search().sysroots[0]);
}

/// A listing of mappings, a JIT's map file, or kallsyms.
pub fn listings(input: &[u8]) {
    let Some((&form, text)) = input.split_last() else { return };
    decode(&seeds::TRACE, "--maps", &saved("maps", text), form);

    pmc_image::Generated::from_jitdump(text);
    pmc_image::Generated::from_perf_map(text, &[(1, 0), (2, text.len() as u64 / 2)]);
    let (jit, kernel) = (FunctionTable::from_perf_map(text), KernelSymbols::parse(text));
    for table in kernel.of(b"").into_iter().chain([&jit]) {
        for address in table.iter().map(|function| function.start) {
            let (function, same) = table.find(address);
            assert!(function.is_none_or(
                |found| address.0 - found.start.0 < found.size && same.contains(&address)
            ));
            _ = function
                .map(|found| pmc_image::demangle(&String::from_utf8_lossy(found.name)).len());
        }
    }
}

/// Memory that has the same bytes again and again.
struct Repeated<'a>(&'a [u8]);

impl Memory for Repeated<'_> {
    fn code_at(&self, address: u64) -> Code<'_> {
        // An end keeps straight code from running on for ever.
        match address < 1 << 12 {
            true => Code::Bytes(&self.0[address as usize % self.0.len()..]),
            false => Code::Unmapped,
        }
    }
}

/// Intel PT packets, against a real program and against their own bytes as code.
pub fn trace(input: &[u8]) {
    let Some((&form, trace)) = input.split_last() else { return };
    decode(trace, "--elf", &seeds::program(), form);
    let (mut decoder, mut program) = (Decoder::new(trace), Program::new(Repeated(input)));
    decoder.set_crystal(form, [u32::MAX, form.into()]);
    while decoder.next(&mut program).is_some() {}
}
