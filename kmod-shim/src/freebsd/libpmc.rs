//! libpmc's tables of model-specific events, loaded at run time. It is used only to translate
//! names: it allocates nothing, and its absence costs only those names.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::io::{self, Read, Write};
use std::mem::transmute;
use std::os::fd::{AsFd, AsRawFd};
use std::ptr::{self, NonNull};

use zerocopy::FromZeros;

use crate::hwpmc::abi::Allocate;
use crate::hwpmc::{Encoding, Scope};

fn function(name: &CStr) -> Option<NonNull<c_void>> {
    // SAFETY: the names end with NULs, and these system libraries are never unloaded.
    unsafe {
        // FreeBSD 12's holds C++ code without linking its run time.
        libc::dlopen(c"libc++.so.1".as_ptr(), libc::RTLD_LAZY | libc::RTLD_GLOBAL);
        let library = NonNull::new(libc::dlopen(c"libpmc.so.5".as_ptr(), libc::RTLD_LAZY))?;
        NonNull::new(libc::dlsym(library.as_ptr(), name.as_ptr()))
    }
}

pub fn encode(name: &CStr, scope: Scope) -> Option<(Encoding, u64)> {
    type Translate = extern "C" fn(*const c_char, *mut Allocate) -> c_int;
    type Period = extern "C" fn(*const c_char) -> u64;
    let (translate, period) =
        (function(c"pmc_pmu_pmcallocate")?, function(c"pmc_pmu_sample_rate_get")?);
    // SAFETY: these are the functions' signatures in every release from 12 on.
    let (translate, period) = unsafe {
        (
            transmute::<NonNull<c_void>, Translate>(translate),
            transmute::<NonNull<c_void>, Period>(period),
        )
    };
    let mut request = Allocate { pm_caps: scope.caps(), ..Allocate::new_zeroed() };
    (translate(name.as_ptr(), &mut request) == 0)
        .then(|| (Encoding::from_request(&request), period(name.as_ptr())))
}

pub fn index(name: &CStr) -> Option<u32> {
    type Find = extern "C" fn(*const c_char, *const c_char) -> c_int;
    // SAFETY: as in `encode`.
    let find =
        unsafe { transmute::<NonNull<c_void>, Find>(function(c"pmc_pmu_idx_get_by_event")?) };
    find(ptr::null(), name.as_ptr()).try_into().ok()
}

/// The library can only print its table, so standard output is borrowed for a moment.
pub fn events() -> Option<Vec<(String, String)>> {
    type Print = extern "C" fn(*const c_char);
    // SAFETY: as in `encode`.
    let print =
        unsafe { transmute::<NonNull<c_void>, Print>(function(c"pmc_pmu_print_counter_desc")?) };
    let mut stdout = io::stdout().lock();
    stdout.flush().ok()?;
    let (original, (mut reader, writer)) =
        (stdout.as_fd().try_clone_to_owned().ok()?, io::pipe().ok()?);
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
    let text = listener.join().ok()?.ok()?;
    let text = String::from_utf8_lossy(&text);
    Some(
        text.lines()
            .filter_map(|line| line.split_once(":\t"))
            .map(|(name, text)| (name.into(), text.into()))
            .collect(),
    )
}
