//! Lets one thread of a Linux process run as soon as it wakes.

/// The start of `struct sched_attr`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
struct Attributes {
    size: u32,
    policy: u32,
    flags: u64,
    nice: i32,
    priority: u32,
    runtime: u64,
    deadline: u64,
    period: u64,
}

const HIGHEST_NICE: i32 = -20;
/// Since Linux 6.12, a thread that asks for short slices goes before those with longer ones.
const SHORT_SLICE_NANOSECONDS: u64 = 500_000;
/// Threads that it starts have the usual priority.
const RESET_ON_FORK: u64 = 1;

/// While this lives, the thread that made it has the highest ordinary priority that it may have.
#[derive(Debug)]
pub struct Urgency(Option<Attributes>);

impl Urgency {
    /// Raises the calling thread, unless the user gave it a policy of another kind.
    pub fn raise() -> Self {
        Self::with_flags(RESET_ON_FORK)
    }

    /// The same, and the threads that it starts meanwhile keep that priority.
    pub fn raise_with_new_threads() -> Self {
        Self::with_flags(0)
    }

    fn with_flags(flags: u64) -> Self {
        let mut before = Attributes::default();
        // SAFETY: the kernel fills as much of the structure as it is told that there is.
        let is_known = unsafe {
            libc::syscall(libc::SYS_sched_getattr, 0, &raw mut before, size_of::<Attributes>(), 0)
        } == 0;
        if !is_known || before.policy != libc::SCHED_OTHER as u32 {
            return Self(None);
        }
        let prompt = Attributes { runtime: SHORT_SLICE_NANOSECONDS, ..before };
        if !set(&Attributes { nice: HIGHEST_NICE, flags, ..prompt }) {
            set(&prompt);
        }
        Self(Some(before))
    }
}

impl Drop for Urgency {
    fn drop(&mut self) {
        if let Some(before) = &self.0 {
            set(before);
        }
    }
}

fn set(attributes: &Attributes) -> bool {
    // SAFETY: the kernel reads the structure, which states its own size.
    unsafe { libc::syscall(libc::SYS_sched_setattr, 0, std::ptr::from_ref(attributes), 0) == 0 }
}
