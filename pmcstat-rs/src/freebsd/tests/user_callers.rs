//! Samples in the kernel, whose user stacks the driver drops when they are late.

use pmc_profile::{Chunk, Error, Recording};

use super::driver::ARM;
use super::system::{Host, MAJOR_10, PID};

const COPY: u64 = 0xffff_0000_0010_0000;
const READ: u64 = 0xffff_0000_0020_0000;

fn chains(recording: &Recording) -> Vec<Vec<u64>> {
    let mut chains = Vec::new();
    let note = |chunk: Chunk<'_>| {
        let samples = chunk.records().filter_map(|raw| raw.call_chain());
        chains.extend(samples.map(|chain| chain.words.iter().collect()));
        Ok::<_, Error>(())
    };
    recording.stream().for_each_chunk(note).unwrap();
    chains
}

#[test]
fn each_sample_of_a_long_call_is_kept_and_gets_that_call_s_callers() {
    let host = Host::new(MAJOR_10, &[(ARM, 32); 2]);
    let run = host.start("-P cycles -O log app").unwrap();
    host.machine().sample(0, PID, &[0x1000]);
    for caller in [0x2000, 0x3000] {
        (0..20).for_each(|_| host.machine().interrupt(0, PID, &[COPY, READ], None));
        host.machine().interrupt(0, PID, &[COPY, READ], Some(&[caller]));
    }
    let recording = run.finish();
    let call = |caller| vec![vec![COPY, READ, caller]; 21];
    assert_eq!(chains(&recording), [vec![vec![0x1000]], call(0x2000), call(0x3000)].concat());
    assert_eq!((recording.events().len(), recording.facts().lost()), (1, 0));
}

#[test]
fn a_call_that_slept_does_not_get_the_callers_of_the_next() {
    let host = Host::new(MAJOR_10, &[(ARM, 32); 2]);
    let run = host.start("-P cycles -O log app").unwrap();
    host.machine().interrupt(0, PID, &[COPY], None);
    host.machine().time += super::driver::STAMPS_PER_SECOND;
    host.machine().interrupt(0, PID, &[READ], Some(&[0x2000]));
    assert_eq!(chains(&run.finish()), [vec![COPY], vec![READ, 0x2000]]);
}

#[test]
fn without_a_second_counter_the_shares_come_first() {
    let host = Host::new(MAJOR_10, &[(ARM, 32)]);
    let run = host.start("-P cycles -O log app").unwrap();
    assert!(run.warnings.contains("lack user callers"), "{}", run.warnings);
    host.machine().interrupt(0, PID, &[COPY], None);
    assert_eq!(chains(&run.finish()), [[COPY]]);
}
