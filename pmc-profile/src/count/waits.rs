//! Time off the CPU: how a wait is cut by ranges and columns, and how `wall` is made of it.

use std::ops::Range;

use super::query::Query;
use super::selection::Selection;
use crate::history::{Context, Event, Role, Sample};
use crate::model::{Axis, Group, GroupId, Profile, Row, StackId, State, TimedSample, Unit};

/// The scheduler's own frames, which every wait has, and the interrupts that preempt a thread.
const SCHEDULER: [&str; 21] = [
    "__cond_resched",
    "__schedule",
    "_cv_timedwait",
    "_cv_wait",
    "_sleep",
    "asm_common_interrupt",
    "asm_sysvec_",
    "el0t_64_irq",
    "el1h_64_irq",
    "mi_switch",
    "msleep_spin_sbt",
    "preempt_schedule",
    "schedule",
    "schedule_hrtimeout_range",
    "schedule_preempt_disabled",
    "schedule_tail",
    "schedule_timeout",
    "sched_fork_exit",
    "sleepq_catch_signals",
    "sleepq_timedwait",
    "sleepq_wait",
];

/// A part of a wait.
#[derive(Clone, Debug)]
pub struct Piece {
    /// On the inputs' clock.
    pub seconds: Range<f64>,
    /// The nanoseconds that it stands for.
    pub weight: u64,
}

impl Selection {
    /// The parts of a wait that lie in its times. With an `axis`, each lies in one column.
    pub fn pieces_of(&self, wait: &Sample<'_>, axis: Option<Axis>) -> Vec<Piece> {
        let Some(whole) = wait.seconds_of_wait().filter(|whole| !whole.is_empty()) else {
            let at = wait.seconds();
            let is_taken = self.seconds.is_empty() || at.is_some_and(|at| self.takes_time(at));
            let seconds = at.unwrap_or(0.0)..at.unwrap_or(0.0);
            return Vec::from_iter(is_taken.then_some(Piece { seconds, weight: wait.period }));
        };
        let mut edges: Vec<_> = self.seconds.iter().flat_map(|own| [own.start, own.end]).collect();
        if let Some(axis) = axis {
            let columns = axis.column(whole.start) + 1..=axis.column(whole.end);
            edges.extend(columns.map(|column| axis.start + column as f64 * axis.step));
        }
        edges.retain(|edge| whole.contains(edge));
        edges.extend([whole.start, whole.end]);
        edges.sort_by(f64::total_cmp);
        let share = |at: f64| (at - whole.start) / (whole.end - whole.start);
        let weight_until = |at| (wait.period as f64 * share(at)).round() as u64;
        let parts = edges.windows(2).map(|pair| pair[0]..pair[1]);
        let mut taken =
            Vec::from_iter(parts.filter(|own| self.takes_time(own.start.midpoint(own.end))));
        // Ranges that overlap do not cut it.
        taken.dedup_by(|next, kept| {
            let is_joined = axis.is_none() && kept.end == next.start;
            kept.end = if is_joined { next.end } else { kept.end };
            is_joined
        });
        let piece = |seconds: Range<f64>| Piece {
            weight: weight_until(seconds.end) - weight_until(seconds.start),
            seconds,
        };
        taken.into_iter().map(piece).filter(|piece| piece.weight > 0).collect()
    }
}

impl Query {
    fn takes_wall(&self) -> bool {
        match &self.events {
            Some(names) => names.iter().any(|name| name == Event::WALL),
            None => self.with_wall,
        }
    }

    /// Whether it needs the samples of `event`, for their own sake or for that of `wall`.
    pub(super) fn needs_event(&self, event: &Event) -> bool {
        self.takes_event(&event.name) || self.takes_wall() && event.role != Role::Other
    }
}

impl Profile {
    /// Ends each wait's stack at the function that waits.
    pub(super) fn trim_waits(&mut self) {
        if self.groups.iter().all(|group| group.state.is_none()) {
            return;
        }
        let is_listed =
            |name: &str, own: &str| name == own || own != "schedule" && name.starts_with(own);
        let is_scheduler = self.locations.map(|location| {
            let name = &self[location.function].name;
            location.is_kernel && SCHEDULER.iter().any(|own| is_listed(name, own))
        });
        let trimmed = self.fold_stacks(None, |outer, stack| {
            let parent = Some(self.parent(stack)).filter(|&parent| parent != StackId::EMPTY);
            outer.or(is_scheduler[self.last(stack)].then_some(parent.unwrap_or(stack)))
        });
        let is_wait = self.groups.map(|group| group.state.is_some());
        self.move_samples(|stack, group| {
            trimmed[stack].filter(|_| is_wait[group]).unwrap_or(stack)
        });
    }

    /// Adds the rows of `wall` if `query` takes it, and drops those that were counted only for it.
    pub(super) fn add_wall(&mut self, context: &Context, query: &Query) {
        let events = &context.events.list;
        if !query.takes_wall() || events.iter().all(|event| event.role != Role::Wall) {
            return;
        }
        self.weight_units.insert(Event::WALL.into(), Unit::Nanoseconds);
        let clock = events.iter().find(|event| event.role == Role::Running);
        let is_clock = |group: &Group| clock.is_some_and(|clock| *clock.name == *group.event);
        let of_wall = self.groups.clone().map(|group| {
            let state = group.state.or(is_clock(group).then_some(State::Running))?;
            let wall = Group { event: Event::WALL.into(), state: Some(state), ..group.clone() };
            Some((self.groups.push(wall), state))
        });
        // A counter of cycles has only its frequency to tell the time by.
        let tick = clock.filter(|clock| clock.unit() != Unit::Nanoseconds);
        let tick = tick.map(|clock| 1_000_000_000 / clock.frequency.max(1));
        let as_wall = |group: GroupId, is_idle: bool| {
            let (group, state) = of_wall[group].filter(|_| !is_idle)?;
            Some((group, tick.filter(|_| state == State::Running)))
        };
        let rows = self.rows.iter().filter_map(|row| {
            let (group, tick) = as_wall(row.group, row.is_idle)?;
            let weight = tick.map_or(row.weight, |tick| tick * row.samples);
            let squares = tick.map_or(row.squares, |tick| u128::from(tick) * u128::from(weight));
            Some(Row { group, weight, squares, ..*row })
        });
        let samples = self.timed_samples.iter().filter_map(|sample| {
            let (group, tick) = as_wall(sample.group, sample.is_idle)?;
            Some(TimedSample { group, weight: tick.unwrap_or(sample.weight), ..*sample })
        });
        let (rows, samples) = (Vec::from_iter(rows), Vec::from_iter(samples));
        let is_taken = self.groups.map(|group| query.takes_event(&group.event));
        // These now count in two events.
        for row in self.rows.iter().filter(|row| is_taken[row.group] && row.stack != StackId::EMPTY)
        {
            let function = &self.functions[self.locations[self.last(row.stack)].function];
            if let Some(image) = function.image.filter(|_| !function.is_named)
                && as_wall(row.group, row.is_idle).is_some()
            {
                self.images[image].unnamed += row.samples;
            }
        }
        self.rows.retain(|row| is_taken[row.group]);
        self.rows.extend(rows);
        self.timed_samples.retain(|sample| is_taken[sample.group]);
        self.timed_samples.extend(samples);
        self.timed_samples.sort_by_key(|sample| sample.offset);
    }
}
