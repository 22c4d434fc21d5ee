//! Wraps an Intel PT trace in a perf.data file, as `perf record -e intel_pt//u` does.

use crate::perf_file::{PerfFile, words};

const PMU: u64 = 8;
const TSC_BIT: u64 = 1 << 10;

/// `maps` is the process's listing. `pieces` are the trace's, each with the CPU that it ran on; with
/// none they are one thread's, and have no times.
pub fn perf_data(pid: u32, maps: &str, pieces: &[(Option<u32>, &[u8])]) -> Vec<u8> {
    let (mut file, per_cpu) = (PerfFile::new(pid, maps), pieces[0].0.is_some());
    let has_switches = if per_cpu { 2 } else { 0 };
    let clock = [1, PMU, 0, 1, 0, 1, TSC_BIT, 1 << 11];
    let rest = [has_switches, 0, per_cpu.into(), 1 << 9, 0x3c000, 0, 0, 2, 30, 0];
    file.record(70, 0, &[words(&clock), words(&rest)].concat(), &[]);
    for (&(cpu, piece), index) in pieces.iter().zip(0..) {
        file.record(
            12,
            0,
            &[words(&[file.task(pid)]), file.origin(cpu.unwrap_or(0))].concat(),
            &[],
        );
        let mut piece = piece.to_vec();
        piece.resize(piece.len().next_multiple_of(8), 0);
        let owner = [u64::from(pid) << 32 | index, cpu.unwrap_or(u32::MAX).into()];
        file.record(
            71,
            0,
            &words(&[&[piece.len() as u64, 0, 1 << 20][..], &owner].concat()),
            &piece,
        );
    }
    // exclude_kernel, sample_id_all and context_switch.
    let flags = 1 << 5 | 1 << 18 | u64::from(per_cpu) << 26;
    file.finish(&[
        PMU | 128 << 32,
        if per_cpu { TSC_BIT } else { 0 },
        1,
        PerfFile::FIELDS,
        0,
        flags,
    ])
}
