//! Groups counters into events. Counters of one event on different CPUs are merged; two on the
//! same CPU never are, as they may differ in ways that the log does not show.

use std::collections::BTreeMap;

use foldhash::HashMap;
use pmclog_format::extension::EventInfo;
use pmclog_format::{Allocate, EventCode, Mode, PmcFlags, PmcId, Version};

use super::event_names::{EventNames, Meaning};
use crate::input::WAITS;
use crate::lossy::text;
use crate::model::Unit;

/// The position of an event among those of its log, which are in the order of allocation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EventId(pub usize);

/// What one or more counters measured.
#[derive(Clone, Debug, Default)]
pub struct Event {
    /// Its name, or failing that its number and the CPU's id. No two of a log's are the same.
    pub name: String,
    /// Whether the log or the user gave the name.
    pub is_named: bool,
    /// Without a name: those that its number has in different releases.
    pub candidates: Vec<String>,
    /// What took its samples, such as `DTrace`, if that is not the system's usual interface.
    pub sampler: Option<String>,
    /// What the user asked for, if the recorder had to measure this instead.
    pub requested: Option<String>,
    /// Its number; `None` if the log does not say how the counter was allocated.
    pub code: Option<EventCode>,
    /// The flags of its first counter.
    pub flags: PmcFlags,
    /// The mode of its first counter.
    pub mode: Option<Mode>,
    /// Events for each sample; 0 if that is not known or varies.
    pub rate: u64,
    /// Samples a second, if the rate varies to keep that; otherwise 0.
    pub frequency: u64,
    /// What it has to do with waits.
    pub role: Role,
    /// What the weights of its samples count.
    pub(crate) unit: Unit,
    /// Whether time in the kernel was left out.
    pub user_only: bool,
    /// The samples on each CPU that has some, or has a counter of this event.
    pub cpus: BTreeMap<u32, u64>,
}

/// An event's part in the time of threads, in an input that has waits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// None.
    #[default]
    Other,
    /// Its samples tell the time on a CPU.
    Running,
    /// It is [`Event::OFF_CPU`].
    Waiting,
    /// It is [`Event::WALL`], and has no samples of its own.
    Wall,
}

impl Event {
    /// The event whose samples are waits.
    pub const OFF_CPU: &'static str = "off-cpu";
    /// The event of all time, on a CPU or off it.
    pub const WALL: &'static str = "wall";

    /// Whether an event of this name is one of those two.
    pub fn is_of_waits(name: &str) -> bool {
        [Self::OFF_CPU, Self::WALL].contains(&name)
    }

    /// Whether a counter took its samples.
    pub fn is_sampled(&self) -> bool {
        matches!(self.role, Role::Other | Role::Running)
    }

    /// The number of its samples.
    pub fn samples(&self) -> u64 {
        self.cpus.values().sum()
    }

    /// What the weights of its samples count.
    pub fn unit(&self) -> Unit {
        self.unit
    }

    /// Whether a user who types `name` means this event.
    pub fn is_called(&self, name: &str) -> bool {
        let number = match name.strip_prefix("0x") {
            Some(digits) => u32::from_str_radix(digits, 16).ok(),
            None => name.parse().ok(),
        };
        let mut names = [Some(&self.name), self.requested.as_ref()].into_iter().flatten();
        names.any(|own| own.eq_ignore_ascii_case(name))
            || number.is_some_and(|number| self.code == Some(EventCode(number)))
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Counter {
    /// The offset of its allocation, which precedes its samples in the file.
    pub since: u64,
    pub event: EventId,
    pub rate: u64,
}

/// What tells events apart: class, number and name.
type Key = (u8, EventCode, String);

#[derive(Debug, Default)]
pub(crate) struct Events {
    pub list: Vec<Event>,
    counters: HashMap<PmcId, Vec<Counter>>,
    /// The first counter of each key on a CPU is one event, the second another, and so on.
    events_by_key: HashMap<Key, Vec<EventId>>,
    counts_on_cpu: HashMap<(Key, Option<u32>), usize>,
    known: HashMap<(Key, PmcId), EventId>,
    name_counts: HashMap<String, usize>,
    names: EventNames,
}

impl Events {
    pub fn new(names: EventNames) -> Self {
        Self { names, ..Self::default() }
    }

    pub fn allocate(
        &mut self,
        offset: u64,
        counter: &Allocate<'_>,
        info: Option<&EventInfo>,
        (version, cpu_id): (Version, &str),
    ) {
        let logged = (info.map(|info| info.name.clone()))
            .or_else(|| counter.name.filter(|name| !name.is_empty()).map(text));
        let meaning = logged.map_or_else(|| self.names.of(counter, cpu_id), Meaning::Name);
        let is_named = matches!(meaning, Meaning::Name(_));
        let number = counter.event.0;
        let (name, candidates) = match meaning {
            Meaning::Name(name) => (name, Vec::new()),
            Meaning::OneOf(names) => (format!("{number:#x} ({}?)", names.join(" or ")), names),
            Meaning::Unknown if cpu_id.is_empty() => (format!("{number:#x}"), Vec::new()),
            Meaning::Unknown => (format!("{number:#x} ({cpu_id})"), Vec::new()),
        };
        let rate =
            info.map(|info| info.period).filter(|&period| period > 0).unwrap_or(counter.rate);
        let (pmc, cpu) = (counter.pmc, counter.pmc.cpu(version));
        let key = (pmc.class(version), counter.event, name.clone());

        let event = self.known.get(&(key.clone(), pmc)).copied().unwrap_or_else(|| {
            let count = self.counts_on_cpu.entry((key.clone(), cpu)).or_default();
            *count += 1;
            let sibling = self.events_by_key.get(&key).and_then(|all| all.get(*count - 1)).copied();
            sibling.unwrap_or_else(|| {
                let frequency = info.map_or(0, |info| info.frequency);
                let has_periods = info.and_then(|info| info.has_periods).unwrap_or(frequency > 0);
                let event = self.add(Event {
                    unit: if has_periods || rate > 0 {
                        Unit::of_event(&name)
                    } else {
                        Unit::Samples
                    },
                    name,
                    is_named,
                    role: Role::Other,
                    candidates,
                    sampler: info.map(|info| info.sampler.clone()).filter(|name| !name.is_empty()),
                    requested: info.and_then(|info| info.requested.clone()),
                    code: Some(counter.event),
                    flags: counter.flags,
                    mode: pmc.mode(version),
                    rate,
                    frequency,
                    user_only: info.is_some_and(|info| info.user_only),
                    cpus: BTreeMap::new(),
                });
                self.events_by_key.entry(key.clone()).or_default().push(event);
                event
            })
        });
        self.known.insert((key, pmc), event);
        self.list[event.0].cpus.extend(cpu.map(|cpu| (cpu, 0)));
        self.counters.entry(pmc).or_default().push(Counter { since: offset, event, rate });
    }

    /// Counts samples, making up an event for a counter whose allocation is not in the log.
    pub fn count(&mut self, pmc: PmcId, offset: u64, cpu: u16, samples: u64, version: Version) {
        let event = self.counter(pmc, offset).map(|found| found.0.event).unwrap_or_else(|| {
            // Such counters that differ only in their CPU are taken for one event.
            let cpu_bits = if version.major() <= 3 { 8 } else { 12 };
            let name = format!("pmc-{:#x}", pmc.0 << cpu_bits >> cpu_bits);
            let key = (0, EventCode(u32::MAX), name.clone());
            let event =
                (self.known.get(&(key.clone(), PmcId::NONE)).copied()).unwrap_or_else(|| {
                    self.add(Event { name, mode: pmc.mode(version), ..Event::default() })
                });
            self.known.insert((key, PmcId::NONE), event);
            self.counters.insert(pmc, vec![Counter { since: 0, event, rate: 0 }]);
            event
        });
        *self.list[event.0].cpus.entry(cpu.into()).or_default() += samples;
    }

    /// Adds the event of waits, unless it is there.
    pub fn declare_waits(&mut self) {
        if self.counters.contains_key(&WAITS) {
            return;
        }
        let tells_time =
            |event: &&mut Event| event.unit == Unit::Nanoseconds || event.frequency > 0;
        let clocks = self.list.iter_mut().filter(tells_time);
        let clock = clocks.min_by_key(|event| event.unit != Unit::Nanoseconds);
        let mode = clock.and_then(|clock| {
            clock.role = Role::Running;
            clock.mode
        });
        let event = self.add(Event {
            name: Event::OFF_CPU.into(),
            is_named: true,
            role: Role::Waiting,
            unit: Unit::Nanoseconds,
            flags: PmcFlags::CALL_CHAIN,
            mode,
            ..Event::default()
        });
        self.counters.insert(WAITS, vec![Counter { since: 0, event, rate: 0 }]);
    }

    /// Adds `wall` if there is what it is made of, once all samples are counted.
    pub fn declare_wall(&mut self) {
        let with_role = |role| self.list.iter().find(|event| event.role == role);
        let Some((running, waiting)) = with_role(Role::Running).zip(with_role(Role::Waiting))
        else {
            return;
        };
        let mut wall = Event { name: Event::WALL.into(), role: Role::Wall, ..waiting.clone() };
        for (&cpu, samples) in &running.cpus {
            *wall.cpus.entry(cpu).or_default() += samples;
        }
        self.add(wall);
    }

    pub fn counter_count(&self) -> u64 {
        self.counters.len().max(self.list.len()) as u64
    }

    fn add(&mut self, mut event: Event) -> EventId {
        let count = self.name_counts.entry(event.name.clone()).or_default();
        *count += 1;
        if *count > 1 {
            event.name += &format!("#{count}");
        }
        self.list.push(event);
        EventId(self.list.len() - 1)
    }

    /// The counter that `pmc` names at `offset`, and the offset at which it names another.
    pub fn counter(&self, pmc: PmcId, offset: u64) -> Option<(Counter, u64)> {
        let all = self.counters.get(&pmc)?;
        let next = all.partition_point(|counter| counter.since <= offset).max(1);
        Some((all[next - 1], all.get(next).map_or(u64::MAX, |later| later.since)))
    }
}
