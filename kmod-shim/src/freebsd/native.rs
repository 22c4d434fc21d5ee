//! The running system.

use std::ffi::{CString, c_int, c_void};
use std::ptr;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use zerocopy::{FromBytes, FromZeros};

use super::{Exec, Refusal, Region, System, Task, Tracer, execs, libdtrace, libpmc, new_threads};
use crate::hwpmc::abi::*;
use crate::hwpmc::{Allocation, Class, Driver, Encoding, Errno, Hwpmc, Pmc, Scope};
use crate::{check, until_nul};

/// Most answers fit, and asking for an answer's size costs as much as the answer.
const FIRST_ANSWER_SIZE: usize = 16 << 10;

unsafe extern "C" {
    fn modfind(name: *const libc::c_char) -> c_int;
    fn modstat(id: c_int, stat: *mut ModuleStat) -> c_int;
    safe fn kldnext(id: c_int) -> c_int;
    fn kldstat(id: c_int, stat: *mut KernelFile) -> c_int;
}

/// The FreeBSD that this program runs on.
#[derive(Clone, Copy, Debug)]
pub struct Native;

/// The number that the module got when it was loaded.
struct SystemCall(c_int);

impl Driver for SystemCall {
    fn call(&self, op: u32, argument: &mut [u8]) -> Result<(), Errno> {
        // SAFETY: only `Hwpmc` can reach this type, and it passes each operation's whole structure.
        check(unsafe { libc::syscall(self.0, op, argument.as_mut_ptr()) })?;
        Ok(())
    }
}

fn sysctl(name: &[c_int]) -> Option<Vec<u8>> {
    let query = |buffer: *mut c_void, size: &mut usize| {
        // SAFETY: callers pass null or a buffer of `size` bytes.
        check(unsafe {
            libc::sysctl(name.as_ptr(), name.len() as u32, buffer, size, ptr::null(), 0)
        })
    };
    let mut size = FIRST_ANSWER_SIZE;
    loop {
        let mut bytes = vec![0; size];
        match query(bytes.as_mut_ptr().cast(), &mut size) {
            Ok(_) => return Some(bytes[..size].to_vec()),
            Err(error) if error.raw_os_error() == Some(libc::ENOMEM) => {}
            Err(_) => return None,
        }
        query(ptr::null_mut(), &mut size).ok()?;
        // The answer may grow between the two calls.
        size += size / 2;
    }
}

fn about_processes(what: u32, argument: i32) -> Vec<u8> {
    sysctl(&[libc::CTL_KERN, libc::KERN_PROC, what.cast_signed(), argument]).unwrap_or_default()
}

pub(super) fn program_path(pid: i32) -> Vec<u8> {
    until_nul(&about_processes(KERN_PROC_PATHNAME, pid)).to_vec()
}

pub(super) fn stamp() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every amd64 processor has the instruction.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(target_arch = "aarch64")]
    {
        let count;
        // SAFETY: FreeBSD lets programs read this register.
        unsafe { std::arch::asm!("isb", "mrs {}, cntvct_el0", out(reg) count) };
        count
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    0
}

fn tasks(table: &[u8]) -> Vec<Task> {
    let entries = table.chunks(size_of::<ProcessInfo>()).flat_map(ProcessInfo::read_from_bytes);
    let task = |info: ProcessInfo| Task {
        pid: info.ki_pid,
        parent: info.ki_ppid,
        tid: info.ki_tid,
        process_name: until_nul(&info.ki_comm).to_vec(),
        thread_name: [until_nul(&info.ki_tdname), until_nul(&info.ki_moretdname)].concat(),
        has_exited: u32::from(info.ki_stat) == SZOMB,
        flags: info.ki_flag as u32,
        cpu: info.ki_oncpu.try_into().ok(),
        is_jailed: info.ki_jid != 0,
        cpu_time: Duration::from_micros(info.ki_runtime),
        children_time: Duration::from_secs(info.ki_childtime[0])
            + Duration::from_micros(info.ki_childtime[1]),
    };
    entries.map(task).collect()
}

impl Native {
    /// The user that a process runs as.
    pub fn owner(pid: i32) -> Option<u32> {
        let table = about_processes(libc::KERN_PROC_PID.cast_unsigned(), pid);
        ProcessInfo::read_from_prefix(&table).ok().map(|(info, _)| info.ki_uid)
    }

    /// The event at `index` of libpmc's table, if this machine's processor is `cpu_id`.
    pub fn event_name(cpu_id: &str, index: u32) -> Option<String> {
        let own = Self.sysctl("kern.hwpmc.cpuid")?;
        (until_nul(&own) == cpu_id.as_bytes()).then(|| libpmc::name_of(index))?
    }
}

impl System for Native {
    fn hwpmc(&self) -> Result<Hwpmc, Errno> {
        let mut stat =
            ModuleStat { version: size_of::<ModuleStat>() as u32, ..ModuleStat::new_zeroed() };
        // SAFETY: the name ends with a NUL, and the structure states its own size.
        unsafe { check(modfind(c"hwpmc".as_ptr())).and_then(|id| check(modstat(id, &mut stat))) }?;
        Hwpmc::new(Box::new(SystemCall(stat.data[0])))
    }

    fn dtrace(
        &self,
        program: &str,
        options: &[(&str, String)],
    ) -> Result<Box<dyn Tracer>, Refusal> {
        Ok(Box::new(libdtrace::Consumer::compile(program, options)?))
    }

    fn stamp(&self) -> u64 {
        stamp()
    }

    fn sysctl(&self, name: &str) -> Option<Vec<u8>> {
        let (name, mut numbers) = (CString::new(name).ok()?, [0; 24]);
        let mut count = numbers.len();
        // SAFETY: the name ends with a NUL, and `count` is the length of `numbers`.
        check(unsafe { libc::sysctlnametomib(name.as_ptr(), numbers.as_mut_ptr(), &mut count) })
            .ok()?;
        sysctl(&numbers[..count])
    }

    fn processes(&self) -> Vec<Task> {
        tasks(&about_processes(KERN_PROC_PROC, 0))
    }

    fn threads(&self, pid: i32) -> Vec<Task> {
        let mut threads = tasks(&about_processes(KERN_PROC_PID | KERN_PROC_INC_THREAD, pid));
        threads.retain(|thread| !thread.has_exited);
        threads
    }

    fn mappings(&self, pid: i32) -> Vec<Region> {
        let (table, mut regions) = (about_processes(KERN_PROC_VMMAP, pid), Vec::new());
        let mut rest = &table[..];
        while let Ok((entry, path)) = VmEntry::read_from_prefix(rest)
            && let Some(next) =
                rest.get((entry.kve_structsize as usize).max(size_of::<VmEntry>())..)
        {
            regions.extend((entry.kve_protection & KVME_PROT_EXEC != 0).then(|| Region {
                start: entry.kve_start,
                length: entry.kve_end - entry.kve_start,
                file_offset: entry.kve_offset,
                inode: entry.kve_vn_fileid,
                path: until_nul(&path[..path.len() - next.len()]).to_vec(),
            }));
            rest = next;
        }
        regions
    }

    fn watch_execs(&self, pids: &[i32]) -> Option<Receiver<Exec>> {
        execs::watch(pids).ok()
    }

    fn watch_threads(&self, pids: &[i32], with_children: bool) {
        // Without it they are counted from their first sleep on.
        _ = new_threads::watch(pids, with_children);
    }

    fn kernel_files(&self) -> Vec<Region> {
        let ids = std::iter::successors(Some(kldnext(0)), |&id| Some(kldnext(id)));
        let file = |id| {
            let mut stat =
                KernelFile { version: size_of::<KernelFile>() as u32, ..KernelFile::new_zeroed() };
            // SAFETY: the structure states its own size.
            check(unsafe { kldstat(id, &mut stat) }).ok()?;
            let path = until_nul(&stat.pathname).to_vec();
            Some(Region { start: stat.address, length: stat.size, path, ..Region::default() })
        };
        ids.take_while(|&id| id > 0).filter_map(file).collect()
    }

    fn model_events(&self) -> Vec<(String, String)> {
        libpmc::events().unwrap_or_default()
    }

    fn model_event(&self, name: &str, scope: Scope) -> Option<Encoding> {
        libpmc::encode(&CString::new(name).ok()?, scope)
    }

    fn model_period(&self, name: &str) -> Option<u64> {
        libpmc::period(&CString::new(name).ok()?)
    }

    fn class_events(&self, class: Class) -> Vec<String> {
        libpmc::class_events(class).unwrap_or_default()
    }

    fn allocate_by_name(&self, spec: &str, wanted: &Allocation) -> Result<Pmc, Errno> {
        libpmc::allocate(&CString::new(spec).map_err(|_| Errno::EINVAL)?, wanted)
    }
}
