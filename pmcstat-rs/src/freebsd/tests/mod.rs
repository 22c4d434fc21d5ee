//! The back end against a fake FreeBSD.

mod big_machines;
mod driver;
mod system;
mod user_callers;

use std::os::unix::fs::MetadataExt;

use driver::{AMD, ARM, INTEL, INTEL_FIXED, Pmc, SOFT, TSC};
use kmod_shim::freebsd::Region;
use kmod_shim::hwpmc::Errno;
use pmc_profile::{Query, Recording};
use pmclog_format::{Body, Exec, ExecAddresses, Kind, MapIn, MapOut, PmcId};
use system::{Host, MAJOR_9, MAJOR_10, MODEL_EVENT, PID};
use testkit::{Counts, Scratch, counts};

use crate::backend::Kernel;
use crate::failure::Status;

const AN_INTEL: [(u32, u32); 4] = [(TSC, 64), (INTEL_FIXED, 48), (INTEL, 48), (INTEL, 48)];
const BIAS: u64 = 0x8_0040_0000;

fn stacks(recording: &Recording) -> Counts {
    let profile = recording.profile(&Query::default()).unwrap();
    let mut stacks = Counts::new();
    for row in profile.rows() {
        let names: Vec<_> = profile.stack(row).map(|frame| frame.name).collect();
        *stacks.entry(names.join(";")).or_default() += row.samples;
    }
    stacks
}

/// The counter that `-P EVENT` and the flags before it allocate.
fn allocated(host: &Host, flags: &str) -> Pmc {
    let run = host.start(&format!("{flags} -O log app")).unwrap();
    let pmc = host.machine().pmcs[0].clone();
    assert!(run.finish().facts().is_closed());
    pmc
}

#[track_caller]
fn assert_refused(host: &Host, line: &str, status: Status, cure: &str) {
    let failure = host.start(line).err().unwrap();
    assert!(failure.status == status && failure.message.contains(cure), "{failure:?}");
}

#[test]
fn the_last_samples_of_every_cpu_come_before_the_close_record() {
    for (version, line) in
        [(MAJOR_9, "-S cycles"), (MAJOR_10, "-S cycles"), (MAJOR_10, "-P cycles app")]
    {
        let host = Host::new(version, &AN_INTEL);
        let mut run = host.start(&format!("-O log {line}")).unwrap();
        run.collect();
        [0, 2, 2].into_iter().for_each(|cpu| host.machine().sample(cpu, PID, &[0x1000]));
        let recording = run.finish();

        let [event] = recording.events() else { panic!("{:?}", recording.events()) };
        assert_eq!((&*event.name, &event.cpus), ("cycles", &[(0, 1), (2, 2)].into()));
        assert_eq!(recording.facts().format.version.0, version);
        let mut kinds = Vec::new();
        let note = |chunk: pmc_profile::Chunk<'_>| {
            kinds.extend(chunk.records().map(|raw| raw.kind()));
            Ok::<_, pmc_profile::Error>(())
        };
        recording.stream().for_each_chunk(note).unwrap();
        assert_eq!(kinds.iter().position(|&kind| kind == Kind::CloseLog), Some(kinds.len() - 1));
        assert!(host.machine().pmcs.is_empty());
    }
}

#[test]
fn a_driver_without_free_buffers_still_ends_and_its_losses_are_logged() {
    let host = Host::new(MAJOR_10, &[]);
    host.machine().ring_losses = u32::MAX - 1;
    let mut run = host.start("-S CLOCK.HARD -O log").unwrap();
    host.machine().has_free_buffer = false;
    run.collect();
    host.machine().ring_losses = 5;
    let recording = run.finish();
    assert_eq!((recording.facts().lost(), recording.facts().is_closed()), (7, true));
}

#[test]
fn buffers_out_of_order_give_each_library_its_own_names_on_16_kib_pages() {
    let (scratch, mut host) = (Scratch::default(), Host::new(MAJOR_9, &[]));
    host.page_size = 16384;
    let link = |name: &str| {
        let flags = "-shared -Wl,-z,max-page-size=0x200000,-Ttext=0x216100";
        let file = scratch.link(&format!("{name}.so"), flags, &format!("void {name}(void) {{}}"));
        (scratch.path(&format!("{name}.so")), BIAS + file.mapped_at(14), BIAS + file.start(name))
    };
    let libraries = [(link("alpha"), 2, 3), (link("beta"), 0, 2)];
    let run = host.start("-n 1 -P CLOCK.HARD -O log app").unwrap();
    for ((path, start, function), cpu, samples) in &libraries {
        let mut machine = host.machine();
        machine.log(
            *cpu,
            Body::MapIn(MapIn::new(PID, 0, *start, path.as_os_str().as_encoded_bytes())),
        );
        (0..*samples).for_each(|_| machine.sample(*cpu, PID, &[*function]));
        machine.log(0, Body::MapOut(MapOut::new(PID, BIAS, BIAS + (1 << 24))));
        machine.queue(0);
    }
    let recording = run.finish();
    assert_eq!(stacks(&recording), counts([("[cut];alpha", 3), ("[cut];beta", 2)]));
    assert_eq!(recording.facts().page_size.bytes(), 16384);

    let mut query = Query::default();
    query.split.thread = true;
    let profile = recording.profile(&query).unwrap();
    assert_eq!(&*profile[profile.rows()[0].group].thread.as_ref().unwrap().name, "worker");
}

#[test]
fn a_program_in_a_jail_is_read_from_the_jail_and_a_replaced_one_gets_no_name() {
    for (inode_offset, is_named) in [(0, true), (1 << 40, false)] {
        let (scratch, mut host) = (Scratch::default(), Host::new(MAJOR_10, &[]));
        let file = scratch.link("jail/bin/app", "-static-pie -e inside", "void inside(void) {}");
        let (path, mut region) = (scratch.path("jail/bin/app"), Region::default());
        (region.start, region.length) = (BIAS + file.mapped_at(12), 4096);
        region.inode = path.metadata().unwrap().ino() + inode_offset;
        region.path = path.into_os_string().into_encoded_bytes();
        host.mappings.push(region);

        let run = host.start("-P CLOCK.HARD -O log app").unwrap();
        let addresses = ExecAddresses::Bases { interpreter: BIAS, program: BIAS };
        host.machine().log(0, Body::Exec(Exec::new(PID, PmcId::NONE, addresses, b"/bin/app")));
        host.machine().sample(0, PID, &[BIAS + file.start("inside")]);
        let stacks = stacks(&run.finish());
        assert_eq!(
            (stacks.contains_key("inside"), stacks.values().sum()),
            (is_named, 1u64),
            "{stacks:?}"
        );
    }
}

#[test]
fn events_get_the_encoding_of_their_processor() {
    const USER: u64 = 1 << 16;
    const BOTH: u64 = 3 << 16;
    const INTERRUPT: u64 = 1 << 20;
    let (amd, arm) = ([(AMD, 48)], [(ARM, 32)]);
    for version in [MAJOR_9, MAJOR_10] {
        for (rows, event, expected) in [
            (&AN_INTEL[..], "cycles", (INTEL_FIXED, 0, 0x3c | BOTH | INTERRUPT)),
            (&AN_INTEL, "branches,usr", (INTEL, 0, 0xc4 | USER | INTERRUPT)),
            (&AN_INTEL, "cycles,cmask=2,inv,edge", (INTEL, 0, 0x0284_003c | BOTH | INTERRUPT)),
            (&AN_INTEL, "llc-misses", (INTEL, 0, 0x412e | BOTH | INTERRUPT)),
            (&AN_INTEL, MODEL_EVENT, (INTEL, 0, 0x010e | BOTH | INTERRUPT)),
            (&amd, "branch-misses", (AMD, 0, 0xc3 | BOTH | INTERRUPT)),
            (&amd, "r1234", (AMD, 0, 0x1234 | BOTH | INTERRUPT)),
            (&arm, "instructions", (ARM, 0x1_4108, 0)),
            (&[], "page-faults", (SOFT, 0x2_0000, 0)),
        ] {
            let pmc = allocated(&Host::new(version, rows), &format!("-P {event}"));
            assert_eq!((pmc.class, pmc.event, pmc.config), expected, "{event}");
        }
    }
    assert_eq!(allocated(&Host::new(MAJOR_10, &arm), "-P cycles,os").caps & 6, 4);
    assert_eq!(allocated(&Host::new(MAJOR_9, &amd), "-d -U -P cycles").flags, 0x82);
    assert_eq!(allocated(&Host::new(MAJOR_9, &amd), "-W -E -p cycles").flags, 0xc);
}

#[test]
fn a_frequency_becomes_a_period_and_a_raised_period_is_told() {
    assert_eq!(
        allocated(&Host::new(MAJOR_10, &AN_INTEL), "--freq 1000 -P cycles").period,
        2_000_000
    );
    assert_eq!(allocated(&Host::new(MAJOR_10, &[]), "--freq 100 -P CLOCK.HARD").period, 10);
    for (version, cure) in
        [(MAJOR_9, "this kernel allows no less"), (MAJOR_10, "kern.hwpmc.mincount=1")]
    {
        let host = Host::new(version, &[]);
        host.machine().least_period = 1000;
        let run = host.start("-S cycles -O log").unwrap();
        assert!(
            ["using the CLOCK.PROF timer", "run as root", cure]
                .iter()
                .all(|part| run.warnings.contains(part)),
            "{}",
            run.warnings
        );
        let event = run.finish().events()[0].clone();
        assert_eq!(
            (&*event.name, event.requested.as_deref(), event.rate),
            ("CLOCK.PROF", Some("cycles"), 1000)
        );
    }
}

#[test]
fn a_narrow_counter_s_total_never_falls() {
    let host = Host::new(MAJOR_9, &[(ARM, 32)]);
    let mut run = host.start("-c 2 -s cycles").unwrap();
    let totals = [0xffff_0000, 0x10, 0xffff_0000, 0x20].map(|value| {
        host.machine().pmcs[0].value = value;
        run.counters.counts().unwrap()[0].total
    });
    assert_eq!(totals, [0xffff_0000, 0x1_0000_0010, 0x1_ffff_0000, 0x2_0000_0020]);
}

#[test]
fn a_count_owes_nothing_to_the_run_before() {
    let host = Host::new(MAJOR_10, &AN_INTEL);
    for (event, gain) in [("branches", 40_120), ("branches", 9), ("tsc", 500), ("tsc", 70)] {
        let mut run = host.start(&format!("-c 2 -s {event}")).unwrap();
        host.machine().pmcs[0].value += gain;
        assert_eq!(run.stop()[0].total, gain, "{event}");
    }
}

#[test]
fn counters_that_never_count_are_not_used() {
    let host = Host::new(MAJOR_10, &[(AMD, 48); 6]);
    host.machine().has_dead_counters = true;
    assert_eq!(allocated(&host, "-P cycles").class, SOFT);
    assert_refused(&host, "-p instructions app", Status::System, "no working counters");
}

#[test]
fn each_refusal_names_its_cure() {
    let host = || Host::new(MAJOR_10, &AN_INTEL);
    let unloaded = Host { is_unloaded: true, ..host() };
    assert_refused(&unloaded, "-s cycles", Status::Unavailable, "kldload hwpmc");
    assert_refused(&unloaded, "-O log app", Status::Unavailable, "or record as root");
    assert_refused(&Host::new(0x0b00_0000, &[]), "-s cycles", Status::Unavailable, "9 or 10");
    assert_refused(&host(), "-S tsc -O log", Status::System, "only counts");
    assert_refused(&host(), "-c 1 -s cycles", Status::System, "these are: 0,2");
    assert_refused(&host(), "-s uops_isued.any", Status::System, "did you mean uops_issued.any");
    assert_refused(&host(), "-s page-faults,usr", Status::System, "takes no qualifier");
    assert_refused(&Host::new(MAJOR_9, &[]), "-s branches", Status::System, "no working counters");

    let ordinary = host();
    ordinary.machine().is_unprivileged = true;
    assert_refused(&ordinary, "-s cycles", Status::System, "security.bsd.unprivileged_syspmcs=1");

    let held = host();
    held.machine().pmcs.extend([2, 3].map(|row| Pmc {
        owner: 55,
        row,
        cpu: Some(0),
        ..Pmc::default()
    }));
    assert_refused(&held, "-s branches", Status::System, "held by process 55 (app)");

    for (errno, status, cure) in [
        (Errno::EPERM, Status::System, "unprivileged_proc_debug"),
        (Errno::EBUSY, Status::System, "another profiler"),
        (Errno::ESRCH, Status::Data, "have exited"),
        (Errno::ENOSYS, Status::System, "being unloaded"),
    ] {
        let host = host();
        host.machine().attach_errors = vec![errno; 100];
        assert_refused(&host, "-p cycles app", status, cure);
    }
}

#[test]
fn a_process_in_mid_exec_is_attached_a_moment_later() {
    let host = Host::new(MAJOR_9, &[]);
    host.machine().attach_errors = vec![Errno::EBUSY; 2];
    assert_eq!(allocated(&host, "-P CLOCK.HARD").targets, [PID]);
}

#[test]
fn every_listed_event_is_taken() {
    for (rows, listed, unlisted) in [
        (&AN_INTEL[..], MODEL_EVENT, "refused_by_the_driver"),
        (&[], "page-faults", "instructions"),
    ] {
        let host = || Host::new(MAJOR_10, rows);
        let events = super::FreeBsd(std::rc::Rc::new(host())).events().unwrap();
        let has = |name| events.iter().any(|event| event.name == name);
        assert!(has(listed) && !has(unlisted));
        for event in &events {
            host().start(&format!("-s {}", event.name)).unwrap();
        }
    }
}
