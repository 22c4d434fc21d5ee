//! libpmc, which knows the names of each processor's events.

use std::ffi::{CStr, CString, c_char, c_int};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::sync::LazyLock;
use std::{ptr, slice};

use zerocopy::FromZeros;

use super::library::{Library, functions};
use crate::hwpmc::abi::Allocate;
use crate::hwpmc::{Allocation, Class, Encoding, Errno, Pmc, Scope};

// These are the signatures in every release from 12 on.
functions!(Functions {
    pmc_init() -> c_int;
    pmc_allocate(*const c_char, u32, u32, c_int, *mut u32, u64) -> c_int;
    pmc_event_names_of_class(u32, *mut *mut *const c_char, *mut c_int) -> c_int;
    pmc_pmu_pmcallocate(*const c_char, *mut Allocate) -> c_int;
    pmc_pmu_sample_rate_get(*const c_char) -> u64;
    pmc_pmu_idx_get_by_event(*const c_char, *const c_char) -> c_int;
    pmc_pmu_print_counters(*const c_char);
    pmc_pmu_print_counter_desc(*const c_char);
});

static LIBRARY: LazyLock<Option<Functions>> = LazyLock::new(|| {
    // FreeBSD 12's holds C++ code without linking its run time.
    Library::load(c"libc++.so.1", libc::RTLD_GLOBAL);
    Functions::find(&Library::load(c"libpmc.so.5", 0)?)
});

/// The library, connected to the driver.
fn connected() -> Option<&'static Functions> {
    // SAFETY: it takes nothing, and may be repeated.
    LIBRARY.as_ref().filter(|library| unsafe { (library.pmc_init)() } == 0)
}

pub fn encode(name: &CStr, scope: Scope) -> Option<Encoding> {
    // Neither level means both, and the uncore refuses either.
    let is_both = scope.user && scope.kernel;
    let scope = Scope { user: scope.user && !is_both, kernel: scope.kernel && !is_both, ..scope };
    let mut request = Allocate { pm_caps: scope.caps(), ..Allocate::new_zeroed() };
    // SAFETY: the name ends with a NUL, and the structure is the one that it fills.
    let error = unsafe { (LIBRARY.as_ref()?.pmc_pmu_pmcallocate)(name.as_ptr(), &mut request) };
    let Allocate { pm_class, pm_ev, pm_caps, pm_md, .. } = request;
    (error == 0).then(|| Encoding::from_table(Class(pm_class), pm_ev, pm_caps, pm_md))
}

pub fn period(name: &CStr) -> Option<u64> {
    // SAFETY: the name ends with a NUL.
    Some(unsafe { (LIBRARY.as_ref()?.pmc_pmu_sample_rate_get)(name.as_ptr()) })
}

pub fn allocate(spec: &CStr, wanted: &Allocation) -> Result<Pmc, Errno> {
    let allocate = connected().ok_or(Errno::EINVAL)?.pmc_allocate;
    let Allocation { mode, flags, cpu, period } = *wanted;
    let (cpu, mut id) = (cpu.map_or(-1, u32::cast_signed), 0);
    // SAFETY: the text ends with a NUL, and one id is written.
    crate::check(unsafe { allocate(spec.as_ptr(), mode, flags, cpu, &mut id, period) })?;
    Ok(Pmc(id))
}

pub fn class_events(class: Class) -> Option<Vec<String>> {
    let (mut names, mut count) = (ptr::null_mut(), 0);
    // SAFETY: on success it gives an array of `count` static strings, which the caller frees.
    unsafe {
        crate::check((connected()?.pmc_event_names_of_class)(class.0, &mut names, &mut count))
            .ok()?;
        let all = slice::from_raw_parts(names, count as usize).iter();
        let all = all.map(|&name| CStr::from_ptr(name).to_string_lossy().into()).collect();
        libc::free(names.cast());
        Some(all)
    }
}

pub fn events() -> Option<Vec<(String, String)>> {
    let text = printed_by(LIBRARY.as_ref()?.pmc_pmu_print_counter_desc)?;
    let events = text.lines().filter_map(|line| line.split_once(":\t"));
    Some(events.map(|(name, text)| (name.into(), text.into())).collect())
}

/// The library's own function for this does not check its index.
pub fn name_of(index: u32) -> Option<String> {
    let library = LIBRARY.as_ref()?;
    let has_index = |name: &&str| {
        let name = CString::new(*name).unwrap_or_default();
        // SAFETY: the name ends with a NUL, and null stands for this processor.
        let own = unsafe { (library.pmc_pmu_idx_get_by_event)(ptr::null(), name.as_ptr()) };
        own.try_into() == Ok(index)
    };
    let text = printed_by(library.pmc_pmu_print_counters)?;
    // Entries without a name are not printed, so the name is at `index` or a little before.
    let names: Vec<_> = text.lines().map(str::trim).take(index as usize + 1).collect();
    names.into_iter().rfind(has_index).map(Into::into)
}

/// The library can only print its table, so standard output is borrowed for a moment.
fn printed_by(print: unsafe extern "C" fn(*const c_char)) -> Option<String> {
    let mut stdout = io::stdout().lock();
    stdout.flush().ok()?;
    let original = stdout.as_fd().try_clone_to_owned().ok()?;
    let (mut reader, writer) = io::pipe().ok()?;
    let listener = std::thread::spawn(move || {
        let mut text = Vec::new();
        reader.read_to_end(&mut text).map(|_| text)
    });
    // SAFETY: the descriptors are open, and the lock keeps other threads off standard output.
    unsafe {
        libc::dup2(writer.as_raw_fd(), libc::STDOUT_FILENO);
        print(c"".as_ptr());
        libc::fflush(ptr::null_mut());
        libc::dup2(original.as_raw_fd(), libc::STDOUT_FILENO);
    }
    drop(writer);
    Some(String::from_utf8_lossy(&listener.join().ok()?.ok()?).into())
}
