//! Chooses samples by what they are, whatever their stacks.

use std::ops::Range;

use crate::history::Sample;
use crate::model::{Group, Labels, State, Task};
use crate::transform::Glob;

/// Which samples to take: those that each list has an entry for. An empty list takes all.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Only those of these processes.
    pub pids: Vec<i32>,
    /// Only those of these threads.
    pub tids: Vec<u32>,
    /// Only those on these CPUs.
    pub cpus: Vec<u16>,
    /// Only those whose process or thread has such a name.
    pub names: Vec<Glob>,
    /// Only those taken at these seconds on the inputs' clock.
    pub seconds: Vec<Range<f64>>,
    /// Only those of threads in these states.
    pub states: Vec<State>,
    /// Only those that have, for each of these keys, one of its values.
    pub labels: Vec<(String, Vec<Glob>)>,
    /// Take instead those that no list has an entry for.
    pub is_inverted: bool,
}

impl Selection {
    /// Whether it takes every sample.
    pub fn is_empty(&self) -> bool {
        !self.needs_records() && self.states.is_empty() && self.labels.is_empty()
    }

    /// Whether it looks at a sample's process, thread, CPU or time.
    pub fn needs_records(&self) -> bool {
        !(self.pids.is_empty()
            && self.tids.is_empty()
            && self.cpus.is_empty()
            && self.names.is_empty()
            && self.seconds.is_empty())
    }

    pub(crate) fn takes(&self, sample: &Sample<'_>) -> bool {
        let has_name =
            |name: &Glob| name.matches(sample.process_name()) || name.matches(sample.thread_name());
        let holds_time =
            |range: &Range<f64>| sample.seconds().is_some_and(|at| range.contains(&at));
        let has_time = || match sample.raw.is_wait() {
            true => self.seconds.is_empty() || !self.pieces_of(sample, None).is_empty(),
            false => self.allows(&self.seconds, holds_time),
        };
        self.allows(&self.pids, |&pid| pid == sample.raw.pid)
            && self.allows(&self.tids, |&tid| tid == sample.raw.tid)
            && self.allows(&self.cpus, |&cpu| cpu == sample.raw.cpu)
            && self.allows(&self.states, |&state| state == sample.state())
            && has_time()
            && self.allows(&self.names, has_name)
            && (self.labels.is_empty() || self.takes_labels(sample.labels()))
    }

    /// Whether it takes a sample of which only the time is known.
    pub fn takes_any_sample_at(&self, seconds: Option<f64>) -> bool {
        Self { seconds: Vec::new(), ..self.clone() }.is_empty()
            && self.allows(&self.seconds, |range| seconds.is_some_and(|at| range.contains(&at)))
    }

    /// Whether it takes an import's samples of `group`, at some time.
    pub(super) fn takes_group(&self, group: &Group) -> bool {
        let has_id = |task: &Option<Task>, id: i64| task.as_ref().is_some_and(|own| own.id == id);
        let tasks = [&group.process, &group.thread].into_iter().flatten();
        self.allows(&self.pids, |&pid| has_id(&group.process, pid.into()))
            && self.allows(&self.tids, |&tid| has_id(&group.thread, tid.into()))
            && self.allows(&self.cpus, |&cpu| group.cpu == Some(cpu))
            && self.allows(&self.names, |name| tasks.clone().any(|task| name.matches(&task.name)))
            && self.allows(&self.states, |&state| state == group.state.unwrap_or(State::Running))
            && self.takes_labels(&group.labels)
    }

    pub(super) fn takes_time(&self, seconds: f64) -> bool {
        self.allows(&self.seconds, |range| range.contains(&seconds))
    }

    fn takes_labels(&self, labels: &Labels) -> bool {
        self.labels.iter().all(|(key, values)| {
            let own = labels.get(key);
            self.allows(values, |value| own.is_some_and(|own| value.matches(own)))
        })
    }

    #[inline]
    fn allows<T>(&self, list: &[T], matches: impl FnMut(&T) -> bool) -> bool {
        list.is_empty() || list.iter().any(matches) != self.is_inverted
    }
}
