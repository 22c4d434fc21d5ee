//! The generations of which no real log is at hand, assembled field by field from their headers.

use pmclog_format::extension::{Assembler, Extension, Loss, LossCause, Symbol, Symbols};
use pmclog_format::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[derive(Clone, Copy)]
enum Field {
    Word(u32),
    /// Two words, the low one first.
    Halves(u64),
    Address(u64),
    /// Text in a field of so many bytes, or with 0 as many as it needs.
    Text(&'static str, usize),
    Bytes([u8; 4]),
}
use Field::*;

fn record(format: Format, number: u32, fields: &[Field]) -> Vec<u8> {
    let is_little = format.byte_order == ByteOrder::Little;
    let word =
        |value: u32| if is_little { value.to_le_bytes() } else { value.to_be_bytes() }.to_vec();
    let mut bytes = match format.is_old() {
        true => [word(0), word(0), word(77)].concat(),
        false => [
            word(0),
            word(0xdead),
            if is_little { 77u64.to_le_bytes() } else { 77u64.to_be_bytes() }.to_vec(),
        ]
        .concat(),
    };
    for &field in fields {
        bytes.extend(match field {
            Word(value) => word(value),
            Address(value) if format.width == Width::Bits32 => word(value as u32),
            Halves(value) | Address(value) => {
                [word(value as u32), word((value >> 32) as u32)].concat()
            }
            Text(text, size) => {
                [text.as_bytes(), &vec![0; size.saturating_sub(text.len()).max(1)]].concat()
            }
            Bytes(raw) => raw.to_vec(),
        });
    }
    bytes.resize(bytes.len().next_multiple_of(4), 0xa5);
    let header = word(0xee << 24 | number << 16 | bytes.len() as u32);
    bytes[..4].copy_from_slice(&header);
    bytes
}

const PMC: PmcId = PmcId(0x701);
const STACK: [u64; 3] = [0x20_1410, 0x20_1445, 0x20_1600];
const BIG: u64 = 0x1_0000_0002;

type Case = (u32, Vec<Field>, Body<'static>);

fn cases(format: Format) -> Vec<Case> {
    let (version, pmc, path) = (format.version, Word(PMC.0), Text("/bin/app", 0));
    let start = Initialize::new(version, CpuType::GENERIC, 0, 0, 0, b"");
    let (code, flags, frames) = (EventCode(9), PmcFlags(0x80), STACK.map(Address));
    let allocate = |rate, name| Body::Allocate(Allocate::new(PMC, code, flags, rate, name));
    let chain = |tid| Body::CallChain(CallChain::new(7, tid, PMC, 3, true, &STACK));
    let exec = |addresses| Body::Exec(Exec::new(7, PMC, addresses, b"/bin/app"));
    let (map_out, entry) =
        (Body::MapOut(MapOut::new(-1, 0x1000, 0x3000)), ExecAddresses::Entry(0x1000));
    let mut cases = if format.is_old() {
        vec![
            (2, vec![Word(version.0), Word(0x400)], Body::Initialize(start)),
            (
                14,
                vec![Word(7), Address(0x1000), path],
                Body::MapIn(MapIn::new(7, 0, 0x1000, b"/bin/app")),
            ),
            (0, vec![], Body::CloseLog),
            (1, vec![], Body::DropNotify),
            (
                4,
                vec![Word(7), Address(0x1234), pmc, Word(1)],
                Body::PcSample(PcSample::new(7, 0x1234, PMC, 1)),
            ),
            (5, vec![pmc, Word(9), Word(0x80)], allocate(0, None)),
            (8, vec![pmc, Halves(BIG), Word(7)], Body::ContextSwitch(Count::new(PMC, 7, 0, BIG))),
            (9, vec![Word(7), Address(0x1000), pmc, path], exec(entry)),
            (10, vec![pmc, Halves(BIG), Word(7)], Body::ProcessExit(Count::new(PMC, 7, 0, BIG))),
            (15, vec![Word(!0), Address(0x1000), Address(0x3000)], map_out),
            (16, [&[Word(7), pmc, Word(0x3_0001)], &frames[..]].concat(), chain(0)),
            (17, vec![pmc, Word(9), Word(0x80), Text("CLOCK", 64)], allocate(0, Some(b"CLOCK"))),
        ]
    } else {
        let counter = [pmc, Word(9), Word(0x80), Word(0), Halves(1000)];
        let bases = ExecAddresses::Bases { interpreter: 0x1000, program: 0x2000 };
        vec![
            (
                3,
                vec![Word(version.0), Word(0x400), Halves(0), Halves(0), Halves(0), Text("", 64)],
                Body::Initialize(start),
            ),
            (
                14,
                vec![Word(7), Bytes([14, 0, 0, 0]), Address(0x4000), path],
                Body::MapIn(MapIn::new(7, 14, 0x4000, b"/bin/app")),
            ),
            (1, vec![], Body::CloseLog),
            (2, vec![], Body::DropNotify),
            (5, counter.to_vec(), allocate(1000, None)),
            (
                8,
                vec![Halves(BIG), pmc, Word(7), Word(8), Word(0)],
                Body::ContextSwitch(Count::new(PMC, 7, 8, BIG)),
            ),
            match version.major() {
                9 => (9, vec![Word(7), pmc, Address(0x1000), path], exec(entry)),
                _ => (9, vec![Word(7), pmc, Address(0x1000), Address(0x2000), path], exec(bases)),
            },
            (10, vec![pmc, Word(7), Halves(BIG)], Body::ProcessExit(Count::new(PMC, 7, 0, BIG))),
            (15, vec![Word(!0), Word(0), Address(0x1000), Address(0x3000)], map_out),
            (16, [&[Word(7), Word(8), pmc, Word(0x3_0001)], &frames[..]].concat(), chain(8)),
            (17, [&counter[..], &[Text("CLOCK", 56)]].concat(), allocate(1000, Some(b"CLOCK"))),
            (
                18,
                vec![Word(8), Word(7), Word(4), Word(0), Text("idle", 20)],
                Body::ThreadCreate(ThreadCreate::new(8, 7, 4, b"idle")),
            ),
            (19, vec![Word(8), Word(0xdead)], Body::ThreadExit(8)),
            (
                20,
                vec![Word(7), Word(4), Text("app", 20)],
                Body::ProcessCreate(ProcessCreate::new(7, 4, b"app")),
            ),
        ]
    };
    cases.extend([
        (6, vec![pmc, Word(7), path], Body::Attach(Attach::new(PMC, 7, b"/bin/app"))),
        (7, vec![pmc, Word(7)], Body::Detach(Detach::new(PMC, 7))),
        (11, vec![Word(7), Word(9)], Body::Fork(Fork::new(7, 9))),
        (12, vec![Word(7)], Body::SystemExit(7)),
        (13, vec![Word(5)], Body::UserData(UserData::new(5, b""))),
        (99, vec![Bytes(*b"what")], Body::Unknown(99, b"what")),
    ]);
    cases
}

fn formats() -> Vec<Format> {
    let mut formats = Vec::new();
    for version in [Version::MAJOR_3, Version::MAJOR_9, Version::MAJOR_10] {
        for order in [ByteOrder::Little, ByteOrder::Big] {
            formats.extend(
                [Width::Bits32, Width::Bits64]
                    .map(|width| Format::new(version, order, width).unwrap()),
            );
        }
    }
    formats
}

fn assembled(format: Format) -> Vec<u8> {
    cases(format).iter().flat_map(|(number, fields, _)| record(format, *number, fields)).collect()
}

#[test]
fn every_record_of_every_generation_is_detected_decoded_and_written_back() {
    for format in formats() {
        let bytes = assembled(format);
        let log = Log::parse(&bytes).unwrap();
        assert_eq!(log.preamble().format, format);
        let records: Vec<_> = log.records().map(|raw| raw.unwrap().decode().unwrap()).collect();
        let bodies: Vec<_> = records.iter().map(|record| record.body.clone()).collect();
        assert_eq!(
            bodies,
            Vec::from_iter(cases(format).into_iter().map(|case| case.2)),
            "{format:?}"
        );
        assert!(records.iter().all(|record| record.time == 77));
        let mut written = Vec::new();
        records.iter().for_each(|record| record.encode(format, &mut written).unwrap());
        assert_eq!(written, bytes, "{format:?}");
    }
}

#[test]
fn a_period_over_32_bits_is_not_taken_for_the_event_s_name() {
    let format = Format::new(Version::MAJOR_10, ByteOrder::Little, Width::Bits64).unwrap();
    let check = |fields: &[Field], period, name: &str| {
        let counter = [Word(PMC.0), Word(9), Word(0x80), Word(0)];
        let bytes = record(format, 17, &[&counter[..], fields].concat());
        let raw = Records::new(format, &bytes, 0).next().unwrap().unwrap();
        let right = Allocate::new(PMC, EventCode(9), PmcFlags(0x80), period, Some(name.as_bytes()));
        assert_eq!(raw.decode().unwrap().body, Body::Allocate(right));
    };
    for period in [4_400_000_000, u64::from_le_bytes(*b"CLOCK\0\0\0"), i64::MAX as u64] {
        check(&[Halves(period), Text("cpu-clock", 56)], period, "cpu-clock");
    }
    for name in ["CLOCK", "CLOCK.HA", "CLOCK.HARD"] {
        check(&[Text(name, 64)], 0, name);
    }
}

#[test]
fn the_container_of_pmc_record_is_read_and_kept() {
    let format = Format::new(Version::MAJOR_10, ByteOrder::Little, Width::Bits64).unwrap();
    let texts = ["Xeon", "16.0-CURRENT", "abcd"].map(|text| format!("{text:\0<64}")).concat();
    let container = [b"LCMP\0\0\x02\0\x01\0\xc0\0\0\0\0\0", texts.as_bytes(), &[0; 8]].concat();
    let bytes = [container.clone(), assembled(format)].concat();
    let log = Log::parse(&bytes).unwrap();
    let found = log.preamble().container.as_ref().unwrap();
    assert_eq!((found.bytes(), found.architecture()), (&container[..], Some(Architecture::Arm64)));
    assert_eq!(found.system_info().unwrap().os_release, b"16.0-CURRENT");
    assert_eq!(log.records().flatten().count(), cases(format).len());
}

#[test]
fn extensions_keep_the_bytes_of_version_1() {
    let format = Format::new(Version::MAJOR_10, ByteOrder::Big, Width::Bits64).unwrap();
    let (mut loss, mut bytes) = (Loss::default(), Vec::new());
    (loss.cause, loss.count, loss.cpu) = (LossCause::RingFull, 300, Some(5));
    Extension::Loss(loss).encode(0, format, &mut bytes).unwrap();
    assert_eq!(&bytes[16..], b"PMCX\x07\0\x01\0\x05\0\0\0\x02\xac\x02\x01\x05\0\0\0");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn what_decodes_after_damage_is_written_back_unchanged(
        format in prop::sample::select(formats()),
        changes in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..8),
    ) {
        let mut bytes = assembled(format);
        changes.into_iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = byte);
        for raw in Log::parse(&bytes).into_iter().flat_map(|log| log.records().flatten()) {
            let mut written = Vec::new();
            // Nanoseconds beyond a second carry over, and no kernel writes them.
            let stamp = if raw.format().is_old() { 12 } else { 0 };
            if raw.decode().is_ok_and(|record| record.encode(raw.format(), &mut written).is_ok()) {
                prop_assert_eq!(&written[stamp..], &raw.bytes()[stamp..]);
            }
        }
    }

    #[test]
    fn long_extensions_travel_in_pieces_that_freebsd_s_reader_takes(
        names in prop::collection::vec(prop::collection::vec(any::<u8>(), 0..300), 0..20),
    ) {
        let (format, mut symbols, mut bytes) = (formats()[9], Symbols::default(), Vec::new());
        symbols.symbols.extend(names.into_iter().map(|name| {
            let mut symbol = Symbol::default();
            (symbol.address, symbol.name) = (u64::MAX >> (name.len() % 64), name);
            symbol
        }));
        let extension = Extension::Symbols(symbols);
        extension.encode(0, format, &mut bytes).unwrap();
        let (mut assembler, records) = (Assembler::default(), Records::new(format, &bytes, 0).map(Result::unwrap));
        prop_assert!(records.clone().all(|raw| raw.bytes().len() <= 1024));
        prop_assert_eq!(Vec::from_iter(records.filter_map(|raw| assembler.push(&raw).unwrap())), [extension]);
    }
}
