//! Tells what a thread waits for by the functions in its stack.

use std::sync::LazyLock;

use pmc_profile::{Profile, StackId, Table};
use regex::RegexSet;

/// Of several in one stack the first holds, as a lock may be built on a semaphore or on `epoll`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Lock,
    Disk,
    /// A condition, a set of descriptors, a connection, a signal or a child.
    Event,
    /// Data, or room for it, in a pipe, a socket or a terminal.
    Stream,
    Sleep,
    /// The next job of a thread of the kernel's own.
    Job,
    Other,
    Cpu,
}

const PATTERNS: [(Kind, &str); 6] = [
    (
        Kind::Lock,
        "(?x) (mutex|rwlock|_rw|_sx|mtx|umtx|_lll)_?(timed|clock)?_?(rd|wr|r|w|s|x)?lock
        | lock_(wait|contended|slow|hard) | _contended | rwsem_down | turnstile_wait | lockmgr
        | ^(flock|lockf|sys_flock|lf_advlock|fcntl_setlk|locks_lock_inode_wait)
        | WaitOnLock | LockAcquire | ObjectMonitor::[eE]nter | RawMutex>?::lock | take_gil",
    ),
    (
        Kind::Disk,
        "^(io_schedule|folio_wait|wait_on_page|jbd2_log_wait|blk_io_schedule|submit_bio_wait\
         |do_fsync|vfs_fsync|bwait|bufwait|biowait|zio_wait|zil_commit|kern_fsync|vm_fault)",
    ),
    (
        Kind::Event,
        "(?x) cond_(timed|clock)?wait | Condvar>?::wait | condition_variable::(__)?wait | sem_(timed|clock)?wait
        | pthread_(clock|timed)?join | [pP]arker>?::park | [tT]hread>?::park | notet?sleep
        | epoll_p?wait | sys_(p?poll|p?select|accept|wait4|waitid|pause|io_getevents)
        | ^(ep_poll|do_sys_poll|do_poll|do_select|io_cqring_wait|inet_csk_accept|unix_accept|do_wait
            |do_sigtimedwait|sigsuspend|do_msgrcv|do_mq_timedreceive|do_semtimedop
            |kqueue_scan|kern_kevent|kern_poll|kern_select|seltdwait|kern_accept4|kern_wait6
            |kern_sigsuspend|kern_sigtimedwait|do_cv_wait|do_sem2_wait)",
    ),
    (
        Kind::Stream,
        "^((anon_|fifo_)?pipe_(read|write)|eventfd_read|n_tty_read|inotify_read|sock_(recv|send)msg\
         |sock_(read|write)_iter|sk_wait_data|soreceive|sosend|ttydisc_read|pipe_direct_write)",
    ),
    (Kind::Sleep, "nanosleep|^usleep$|^sleep$"),
    (Kind::Job, "^(worker_thread|rescuer_thread|smpboot_thread_fn|kthread|ithread_loop|fork_exit\
         |fork_trampoline|mi_startup)"),
];

static SET: LazyLock<RegexSet> =
    LazyLock::new(|| RegexSet::new(PATTERNS.map(|own| own.1)).expect("the patterns are valid"));

impl Kind {
    /// That of a thread which is blocked in each stack.
    pub fn of_stacks(profile: &Profile) -> Table<StackId, Self> {
        let of_name =
            |name| SET.matches(name).iter().next().map_or(Self::Other, |at| PATTERNS[at].0);
        let of_function = profile.functions().map(|function| of_name(&function.name));
        profile.fold_stacks(Self::Other, |outer, stack| {
            outer.min(of_function[profile[profile.last(stack)].function])
        })
    }

    pub fn name(self) -> &'static str {
        ["lock", "disk", "event", "stream", "sleep", "job", "other", "cpu"][self as usize]
    }
}
