//! The functions at which whole stacks begin.

/// Above these there is only the code that starts a thread. C libraries are often built without
/// frame pointers, so that a chain can get no further.
pub const ENTRIES: [&str; 15] = [
    "main",
    "__libc_start_call_main",
    "__libc_start_main",
    "__libc_start1",
    "start_thread",
    "thread_start",
    "_dl_start",
    "_dl_init",
    "_rtld",
    "runtime.main",
    "runtime.mstart",
    "runtime.mstart0",
    "runtime.mcall",
    "runtime.morestack",
    "runtime.rt0_go",
];
/// Nothing calls these.
pub const OUTERMOST: [&str; 5] =
    ["_start", "_dl_start_user", ".rtld_start", "_ctx_start", "runtime.goexit"];
/// FreeBSD's kernel stacks begin with one of these.
pub const KERNEL_ENTRIES: [&str; 9] = [
    "fork_trampoline",
    "fork_exit",
    "btext",
    "mi_startup",
    "fast_syscall_common",
    "amd64_syscall",
    "calltrap",
    "handle_el0_sync",
    "do_el0_sync",
];

/// Whether a stack that ends at a function with this name lacks nothing of interest.
pub fn starts_a_thread(name: &str) -> bool {
    [&ENTRIES[..], &OUTERMOST, &KERNEL_ENTRIES].iter().any(|names| names.contains(&name))
}
