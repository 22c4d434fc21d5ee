//! What an input tells of its samples, besides their stacks.

/// Views that need more than an input has refuse it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Contents {
    /// Each sample by itself, and not only sums.
    pub samples: bool,
    /// Their times, with a scale.
    pub times: bool,
    /// The names of their processes.
    pub processes: bool,
    /// The ids of those.
    pub pids: bool,
    /// Their threads.
    pub threads: bool,
    /// Their CPUs.
    pub cpus: bool,
    /// What they stand for.
    pub periods: bool,
    /// Source lines, or the addresses that lead to them.
    pub lines: bool,
}
