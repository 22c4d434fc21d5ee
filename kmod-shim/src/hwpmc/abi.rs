//! The structures and numbers of FreeBSD's headers, the same on amd64 and arm64 from 12 on.
//!
//! Fields keep their C names, so that a test can have a C compiler check each one.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

macro_rules! structures {
    ($($name:ident = $c_name:literal $(as $extent:literal)? { $($field:ident: $type:ty,)* })*) => {
        $(
            #[repr(C)]
            #[derive(Clone, Copy, Debug, FromBytes, Immutable, IntoBytes, KnownLayout)]
            pub struct $name { $(pub $field: $type,)* }
        )*

        /// C expressions, and the values that this file gives them.
        #[cfg(test)]
        fn layouts() -> Vec<(String, usize)> {
            let mut facts = Vec::new();
            $(
                if [$($extent)?].into_iter().all(|extent: &str| extent != "start") {
                    facts.push((format!("sizeof(struct {})", $c_name), size_of::<$name>()));
                }
                $(if !stringify!($field).starts_with('_') {
                    let (name, field) = ($c_name, stringify!($field));
                    facts.push((format!("offsetof(struct {name}, {field})"), std::mem::offset_of!($name, $field)));
                    facts.push((format!("sizeof(((struct {name} *)0)->{field})"), size_of::<$type>()));
                })*
            )*
            facts
        }
    };
}

structures! {
    ConfigureLog = "pmc_op_configurelog" { pm_flags: u32, pm_logfd: i32, }
    ClassInfo = "pmc_classinfo" { pm_class: u32, pm_caps: u32, pm_width: u32, pm_num: u32, }
    CpuInfo = "pmc_op_getcpuinfo" {
        pm_cputype: u32, pm_ncpu: u32, pm_npmc: u32, pm_nclass: u32, pm_classes: [ClassInfo; 8],
    }
    DriverStats = "pmc_op_getdriverstats" {
        pm_intr_ignored: u32, pm_intr_processed: u32, pm_intr_bufferfull: u32, pm_syscalls: u32,
        pm_syscall_errors: u32, pm_buffer_requests: u32, pm_buffer_requests_failed: u32, pm_log_sweeps: u32,
    }
    PmcInfoHead = "pmc_op_getpmcinfo" { pm_cpu: u32, _pad: u32, }
    PmcInfo = "pmc_info" {
        pm_name: [u8; 64], pm_class: u32, pm_enabled: u32, pm_rowdisp: u32, pm_ownerpid: i32,
        pm_mode: u32, pm_event: u32, pm_flags: u32, _pad: u32, pm_reloadcount: u64,
    }
    Allocate = "pmc_op_pmcallocate" {
        pm_caps: u32, pm_cpu: u32, pm_class: u32, pm_ev: u32, pm_flags: u32, pm_mode: u32,
        pm_pmcid: u32, _pad: u32, pm_count: u64, pm_md: [u64; 4],
    }
    Attach = "pmc_op_pmcattach" { pm_pmc: u32, pm_pid: i32, }
    Simple = "pmc_op_simple" { pm_pmcid: u32, }
    ReadWrite = "pmc_op_pmcrw" { pm_flags: u32, pm_pmcid: u32, pm_value: u64, }
    SetCount = "pmc_op_pmcsetcount" { pm_count: u64, pm_pmcid: u32, _pad: u32, }
    WriteLog = "pmc_op_writelog" { pm_userdata: u32, }
    SoftEvent = "pmc_dyn_event_descr" { pm_ev_name: [u8; 64], pm_ev_code: u32, }
    SoftEvents = "pmc_op_getdyneventinfo" { pm_class: u32, pm_nevent: u32, pm_events: [SoftEvent; 4096], }
    // Entries are packed, each as long as its path needs.
    VmEntry = "kinfo_vmentry" as "start" {
        kve_structsize: u32, kve_type: u32, kve_start: u64, kve_end: u64, kve_offset: u64,
        kve_vn_fileid: u64, _between: [u32; 4], kve_protection: u32, _rest: [u32; 19],
    }
    KernelFile = "kld_file_stat" {
        version: u32, name: [u8; 1024], refs: u32, id: u32, _pad: u32, address: u64, size: u64,
        pathname: [u8; 1024],
    }
    ProcessInfo = "kinfo_proc" {
        ki_structsize: u32, _a: [u8; 68], ki_pid: i32, ki_ppid: i32, _b: [u8; 88], ki_uid: u32,
        _h: [u8; 156], ki_runtime: u64, _i: [u8; 16], ki_childtime: [u64; 2], ki_flag: u64,
        _j: [u8; 12],
        ki_stat: u8, _c: [u8; 5],
        ki_tdname: [u8; 17], _d: [u8; 36], ki_comm: [u8; 20], _e: [u8; 35], ki_moretdname: [u8; 4],
        _f: [u8; 62], ki_oncpu: i32, _l: [u8; 20], ki_jid: u32, _k: u32, ki_tid: u32,
        _g: [u8; 484],
    }
    // Kernels of every release take this short form, which headers no longer declare.
    ModuleStat = "module_stat_v2" {
        version: u32, name: [u8; 32], refs: u32, id: u32, _pad: u32, data: [i32; 2],
    }
}

macro_rules! numbers {
    ($($name:ident = $value:literal,)*) => {
        $(pub const $name: u32 = $value;)*

        #[cfg(test)]
        const NUMBERS: &[(&str, u32)] = &[$((stringify!($name), $name),)*];
    };
}

numbers! {
    PMC_OP_CONFIGURELOG = 0, PMC_OP_FLUSHLOG = 1, PMC_OP_GETCPUINFO = 2, PMC_OP_GETDRIVERSTATS = 3,
    PMC_OP_GETMODULEVERSION = 4, PMC_OP_GETPMCINFO = 5, PMC_OP_PMCALLOCATE = 7, PMC_OP_PMCATTACH = 8,
    PMC_OP_PMCRELEASE = 11, PMC_OP_PMCRW = 12, PMC_OP_PMCSETCOUNT = 13, PMC_OP_PMCSTART = 14,
    PMC_OP_PMCSTOP = 15, PMC_OP_WRITELOG = 16, PMC_OP_CLOSELOG = 17, PMC_OP_GETDYNEVENTINFO = 18,
    PMC_CLASS_TSC = 0, PMC_CLASS_K8 = 2, PMC_CLASS_IAF = 6, PMC_CLASS_IAP = 7, PMC_CLASS_UCF = 8,
    PMC_CLASS_UCP = 9, PMC_CLASS_SOFT = 0x0f, PMC_CLASS_ARMV8 = 0x11,
    PMC_CAP_INTERRUPT = 0x1, PMC_CAP_USER = 0x2, PMC_CAP_SYSTEM = 0x4, PMC_CAP_READ = 0x20,
    PMC_CAP_WRITE = 0x40, PMC_CAP_QUALIFIER = 0x100, PMC_CAP_SYSWIDE = 0x1000, PMC_CAP_DOMWIDE = 0x2000,
    PMC_F_OLDVALUE = 0x20, PMC_F_EV_PMU = 0x200,
    PMC_EV_K8_BU_CPU_CLK_UNHALTED = 0x2098, PMC_EV_K8_FR_RETIRED_X86_INSTRUCTIONS = 0x20a6,
    PMC_EV_K8_FR_RETIRED_BRANCHES = 0x20a8, PMC_EV_K8_FR_RETIRED_BRANCHES_MISPREDICTED = 0x20a9,
    PMC_EV_TSC_TSC = 0x1000, PMC_EV_ARMV8_EVENT_00H = 0x1_4100,
    KERN_PROC_PID = 1, KERN_PROC_PROC = 8, KERN_PROC_PATHNAME = 12, KERN_PROC_INC_THREAD = 0x10,
    KERN_PROC_VMMAP = 32, KVME_PROT_EXEC = 4, SZOMB = 5,
}

/// Since FreeBSD 16. It takes a counter's id and a word for its capabilities.
pub const PMC_OP_GETCAPS: u32 = 19;

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;
    use crate::hwpmc::Errno;

    const PREAMBLE: &str = "
        #include <sys/param.h>
        #include <sys/linker.h>
        #include <sys/module.h>
        #include <sys/pmc.h>
        #include <sys/sysctl.h>
        #include <sys/user.h>
        #include <errno.h>
        #include <stddef.h>
        struct module_stat_v2 { int version; char name[32]; int refs; int id; modspecific_t data; };
    ";

    #[test]
    #[ignore = "needs zig, for FreeBSD's headers"]
    fn every_size_offset_and_number_is_that_of_freebsd_s_headers() {
        let mut facts = layouts();
        facts.extend(NUMBERS.iter().map(|&(name, value)| (name.into(), value as usize)));
        facts.extend(
            Errno::NAMED.iter().map(|(name, errno, _)| (name.to_string(), errno.0 as usize)),
        );
        facts.push(("offsetof(struct kinfo_vmentry, kve_path)".into(), size_of::<VmEntry>()));
        facts
            .push(("offsetof(struct pmc_op_getpmcinfo, pm_pmcs)".into(), size_of::<PmcInfoHead>()));
        let folder = tempfile::tempdir().unwrap();
        let check = |target: &str, facts: &[(String, usize)]| {
            let lines =
                facts.iter().map(|(c, value)| format!("_Static_assert({c} == {value}, \"\");\n"));
            std::fs::write(
                folder.path().join("abi.c"),
                PREAMBLE.to_owned() + &String::from_iter(lines),
            )
            .unwrap();
            let mut zig = Command::new("zig");
            zig.args(["cc", "-c", "abi.c", "-target", target])
                .current_dir(&folder)
                .output()
                .unwrap()
        };
        for target in ["x86_64-freebsd", "aarch64-freebsd"] {
            let output = check(target, &facts);
            assert!(
                output.status.success(),
                "{target}: {}",
                String::from_utf8_lossy(&output.stderr)
            );
            let wrong = [("sizeof(struct pmc_op_simple)".into(), 8)];
            assert!(!check(target, &wrong).status.success());
        }
    }
}
