//! The counters that would be opened on machines other than this one.

pub mod machines;

use std::io;

use kmod_shim::perf_event::{Features, Settings};
use machines::{ALL_FEATURES, Machine, alder_lake, big_little, unprivileged_guest, xeon, zen};

use super::{events, host};

#[test]
fn a_generic_event_names_each_kind_of_core_in_its_high_bits() {
    let machine = alder_lake();
    assert_eq!(machine.opens("-p instructions"), "0:0x800000001 0:0x400000001");
    assert_eq!(
        machine.opens("-s cycles"),
        "0:0x800000000@2 0:0x800000000@3 0:0x400000000@0 0:0x400000000@1"
    );
    assert_eq!(machine.opens("-p page-faults"), "1:0x2");
    assert_eq!(big_little(true).opens("-p cycles"), "0:0x700000000 0:0x800000000");
    assert_eq!(xeon().opens("-p cycles"), "0:0x0");
}

#[test]
fn an_older_arm_kernel_finds_the_kind_of_core_by_the_cpu() {
    assert_eq!(big_little(false).opens("-p cycles"), "0:0x0@0 0:0x0@1 0:0x0@2 0:0x0@3");
}

#[test]
fn raw_and_sysfs_events_take_the_type_of_each_kind_of_core() {
    assert_eq!(alder_lake().opens("-c 1,2 -s r412e"), "8:0x412e@2 4:0x412e@1");
    assert_eq!(alder_lake().opens("-p mem-stores"), "8:0x6d0 4:0x2cd");
    assert_eq!(big_little(false).opens("-p l2d_cache"), "7:0x16 8:0x16");
}

#[test]
fn one_kind_of_core_can_be_chosen() {
    let machine = alder_lake();
    assert_eq!(machine.opens("-p cpu_atom/cycles/"), "0:0x800000000");
    assert_eq!(machine.opens("-s cpu_core/r1a/"), "4:0x1a@0 4:0x1a@1");
    assert_eq!(machine.opens("-p cpu_atom/mem-stores/,usr"), "8:0x6d0");
    assert!(machine.plan("-p cpu_atom/cycles/").unwrap().warnings.is_empty());
    assert!(machine.refusal("-p cpu_tiny/cycles/").contains("no such event"));
    assert!(machine.refusal("-c 0 -s cpu_atom/cycles/").ends_with("count it: 2,3"));
    let listed = events::list(&machine.host.pmus);
    let names = listed.iter().map(|event| &*event.name).filter(|name| name.contains("mem-stores"));
    assert_eq!(
        Vec::from_iter(names),
        ["cpu_atom/mem-stores/", "cpu_core/mem-stores/", "mem-stores"]
    );
}

#[test]
fn a_kind_of_core_that_lacks_an_event_is_named() {
    let machine = alder_lake();
    for (name, opened) in [("slots", "4:0x400"), ("dc-misses", "3:0x400010000")] {
        assert_eq!(machine.opens(&format!("-p {name}")), opened);
        let warning = format!("{name} leaves out the cores of cpu_atom, which lack it");
        assert_eq!(machine.plan(&format!("-p {name}")).unwrap().warnings, [warning]);
    }
}

#[test]
fn a_kind_of_core_that_is_offline_gets_no_counter() {
    let files = "cpu_core/type 4\ncpu_core/cpus 0-3\ncpu_atom/type 8\ncpu_atom/cpus";
    assert_eq!(Machine::new(files, |_, _| None).opens("-p cycles"), "0:0x400000000");
}

#[test]
fn sysfs_events_are_encoded_by_their_pmu_s_format() {
    let machine = xeon();
    let plan = machine.plan("-p MEM_LOADS,cmask=2").unwrap().plan;
    assert_eq!(plan.parts[0].source.config, [0x1_0200_00cd, 3, 0]);
    assert!(machine.refusal("-p mem-loads,edge").contains("does not take edge"));
}

#[test]
fn a_package_s_event_is_counted_once_and_in_its_unit() {
    let machine = xeon();
    assert_eq!(machine.opens("-s power/energy-pkg/"), "20:0x2@0 20:0x2@2");
    let unit = &machine.plan("-s energy-pkg").unwrap().plan.parts[0].unit;
    assert_eq!([&unit.format(3 << 31), &unit.name], ["1.500000", "Joules"]);
    assert!(machine.refusal("-p power/energy-pkg/").ends_with("use -s"));
    assert!(machine.refusal("-c 1 -s power/energy-pkg/").ends_with("count it: 0,2"));
}

#[test]
fn like_units_are_one_event_unless_one_is_named() {
    let machine = xeon();
    for name in ["cas_count_read", "uncore_imc/cas_count_read/"] {
        assert_eq!(machine.opens(&format!("-c 2 -s {name}")), "10:0x304@2 11:0x304@2");
    }
    assert_eq!(machine.opens("-c 2 -s uncore_imc_1/cas_count_read/"), "11:0x304@2");
}

#[test]
fn samples_are_as_precise_as_each_pmu_allows() {
    assert_eq!(
        alder_lake().opens("--unwind fp -P cycles"),
        "0:0x800000000@2pp 0:0x800000000@3pp 0:0x400000000@0ppp 0:0x400000000@1ppp"
    );
    assert_eq!(zen().opens("--unwind fp -c 0 -S cycles"), "0:0x0@0pp");
    assert_eq!(zen().opens("--unwind fp -c 0 -S cycles,usr"), "0:0x0@0");
    assert_eq!(zen().opens("--unwind fp -c 0 -S instructions"), "0:0x1@0");
    assert_eq!(xeon().opens("--unwind fp -c 0 -S cpu-clock"), "1:0x0@0");
}

#[test]
fn precision_gives_way_where_it_would_break_unwinding() {
    let line = "-c 0 -S cycles";
    let copying = |mut machine: Machine| {
        machine.host.budget.stack_copy = 32 << 10;
        machine
    };
    assert_eq!(copying(zen()).opens(line), "0:0x0@0");
    let mut machine = copying(xeon());
    assert_eq!(machine.opens(line), "0:0x0@0ppp");
    machine.host.version = (6, 12);
    assert_eq!(machine.opens(line), "0:0x0@0");
}

#[test]
fn each_feature_of_the_kernel_is_probed_by_itself() {
    let probe = |version: (u32, u32)| {
        host::probe_features(&move |settings: &Settings, _| {
            let asked = settings.features;
            let is_too_new = asked.kernel_code && version < (5, 0)
                || asked.build_ids && version < (5, 12)
                || asked.follows_threads_alone && version < (5, 13)
                || asked.lost_counts && version < (6, 0);
            if is_too_new { Err(io::Error::from_raw_os_error(libc::EINVAL)) } else { Ok(true) }
        })
    };
    assert_eq!(probe((4, 19)), Features::default());
    assert_eq!(probe((5, 10)), Features { kernel_code: true, ..Features::default() });
    assert_eq!(probe((5, 15)), Features { lost_counts: false, ..ALL_FEATURES });
    assert_eq!(probe((6, 1)), ALL_FEATURES);
}

#[test]
fn a_timer_s_count_is_never_called_user_space_only() {
    let machine = unprivileged_guest();
    let counted = machine.plan("-p task-clock").unwrap();
    assert!(!counted.plan.is_user_only() && counted.warnings.is_empty());
    assert!(machine.plan("-P task-clock").unwrap().plan.is_user_only());
    assert!(machine.plan("-p page-faults").unwrap().plan.is_user_only());
    for line in ["-p cpu-clock,usr", "-p cycles,usr"] {
        assert!(machine.refusal(line).contains("user space and the kernel alike"), "{line}");
    }
}

#[test]
fn an_event_that_needs_the_kernel_blames_the_privileges() {
    assert!(unprivileged_guest().refusal("-p msr/tsc/").contains("perf_event_paranoid"));
}
