use crate::{EventId, Sample};

/// Which samples to take. An empty list takes all.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Selection {
    /// Only those of these events.
    pub events: Vec<EventId>,
    /// Only those of these processes.
    pub pids: Vec<i32>,
    /// Only those of these threads.
    pub tids: Vec<u32>,
    /// Only those on these CPUs.
    pub cpus: Vec<u16>,
}

impl Selection {
    /// Whether `sample` is one of them.
    #[inline]
    pub fn takes(&self, sample: &Sample<'_>) -> bool {
        fn allows<T: PartialEq>(list: &[T], value: T) -> bool {
            list.is_empty() || list.contains(&value)
        }
        let record = sample.record();
        allows(&self.events, sample.event)
            && allows(&self.pids, record.pid)
            && allows(&self.tids, record.tid)
            && allows(&self.cpus, record.cpu())
    }
}
