use std::ops::Range;

use wildmatch::WildMatch;

use crate::{EventId, Sample};

/// A pattern in which `*` stands for any text and `?` for any character.
#[derive(Clone, Debug)]
pub struct Glob(WildMatch);

impl Glob {
    /// Whether it matches all of `text`.
    pub fn matches(&self, text: &str) -> bool {
        self.0.matches(text)
    }
}

impl From<&str> for Glob {
    fn from(pattern: &str) -> Self {
        Self(WildMatch::new(pattern))
    }
}

/// Which samples to take: those that each list has an entry for. An empty list takes all.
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
    /// Only those whose process or thread has such a name.
    pub names: Vec<Glob>,
    /// Only those taken so many seconds after the log's first record.
    pub seconds: Vec<Range<f64>>,
    /// Only those that have, for each of these keys, one of its values.
    pub labels: Vec<(String, Vec<Glob>)>,
    /// Take instead those that no list has an entry for. `events` keeps its meaning.
    pub is_inverted: bool,
}

impl Selection {
    /// Whether `sample` is one of them.
    #[inline]
    pub fn takes(&self, sample: &Sample<'_>) -> bool {
        let record = sample.record();
        let has_name =
            |name: &Glob| name.matches(sample.process_name()) || name.matches(sample.thread_name());
        let holds_time =
            |range: &Range<f64>| sample.seconds().is_some_and(|at| range.contains(&at));
        (self.events.is_empty() || self.events.contains(&sample.event))
            && self.allows(&self.pids, |&pid| pid == record.pid)
            && self.allows(&self.tids, |&tid| tid == record.tid)
            && self.allows(&self.cpus, |&cpu| cpu == record.cpu())
            && self.allows(&self.seconds, holds_time)
            && self.allows(&self.names, has_name)
            && self.labels.iter().all(|(key, values)| {
                let own = sample.labels().get(key);
                self.allows(values, |value| own.is_some_and(|own| value.matches(own)))
            })
    }

    #[inline]
    fn allows<T>(&self, list: &[T], matches: impl FnMut(&T) -> bool) -> bool {
        list.is_empty() || list.iter().any(matches) != self.is_inverted
    }
}
