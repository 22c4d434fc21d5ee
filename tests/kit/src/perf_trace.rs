//! Wraps an Intel PT trace in a perf.data file, as `perf record -e intel_pt//u` does.

const PMU: u32 = 8;
const TSC_BIT: u64 = 1 << 10;
/// IP, TID, TIME, CPU and IDENTIFIER.
const SAMPLE_FIELDS: u64 = 0x1_0087;

fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn text(text: &str) -> Vec<u8> {
    let mut bytes = Vec::from(text);
    bytes.resize((text.len() + 1).next_multiple_of(8), 0);
    bytes
}

/// `maps` is the process's listing. `pieces` are the trace's, each with the CPU that it ran on; with
/// none they are one thread's, and have no times.
pub fn perf_data(pid: u32, maps: &str, pieces: &[(Option<u32>, &[u8])]) -> Vec<u8> {
    let (task, per_cpu, mut data) =
        (u64::from(pid) << 32 | u64::from(pid), pieces[0].0.is_some(), Vec::new());
    let mut record = |kind: u32, flags: u64, body: Vec<u8>, attached: &[u8]| {
        data.extend(words(&[u64::from(kind) | flags << 32 | (8 + body.len() as u64) << 48]));
        data.extend([&body, attached].concat());
    };
    let origin = |cpu: u32| words(&[task, 1, cpu.into(), 1]);
    let has_switches = if per_cpu { 2 } else { 0 };
    record(
        70,
        0,
        words(&[
            1,
            PMU.into(),
            0,
            1,
            0,
            1,
            TSC_BIT,
            1 << 11,
            has_switches,
            0,
            per_cpu.into(),
            1 << 9,
            0x3c000,
            0,
            0,
            2,
            30,
            0,
        ]),
        &[],
    );
    record(3, 2, [words(&[task]), text("app"), origin(0)].concat(), &[]);
    for line in maps
        .lines()
        .map(|line| Vec::from_iter(line.split_whitespace()))
        .filter(|line| line[1].contains('x') && line.len() > 5)
    {
        let hex = |text| u64::from_str_radix(text, 16).unwrap();
        let (start, end) = line[0].split_once('-').unwrap();
        let fields =
            words(&[task, hex(start), hex(end) - hex(start), hex(line[2]), 0, 0, 0, 2 << 32 | 5]);
        record(10, 2, [fields, text(line[5]), origin(0)].concat(), &[]);
    }
    for (&(cpu, piece), index) in pieces.iter().zip(0..) {
        record(12, 0, [words(&[task]), origin(cpu.unwrap_or(0))].concat(), &[]);
        let mut piece = piece.to_vec();
        piece.resize(piece.len().next_multiple_of(8), 0);
        let owner = [u64::from(pid) << 32 | index, cpu.unwrap_or(u32::MAX).into()];
        record(71, 0, words(&[&[piece.len() as u64, 0, 1 << 20][..], &owner].concat()), &piece);
    }

    // exclude_kernel, sample_id_all and context_switch.
    let flags = 1 << 5 | 1 << 18 | u64::from(per_cpu) << 26;
    let mut attributes = words(&[
        u64::from(PMU) | 128 << 32,
        if per_cpu { TSC_BIT } else { 0 },
        1,
        SAMPLE_FIELDS,
        0,
        flags,
    ]);
    attributes.resize(128, 0);
    let header = words(&[104, 144, 112, 144, 256, data.len() as u64, 0, 0, 0, 0, 0, 0]);
    [b"PERFILE2".to_vec(), header, words(&[1]), attributes, words(&[104, 8]), data].concat()
}
