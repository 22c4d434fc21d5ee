//! Decides when a segment ends.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

/// A boundary is known so long before it comes, and so before any sample that lies beyond it.
const FORESIGHT: Duration = Duration::from_millis(200);

/// The start of a segment on both clocks. Each has a pair of its own, as the clocks drift apart.
#[derive(Clone, Copy, Debug)]
pub struct Boundary {
    pub stamp: u64,
    /// Unix time.
    pub time: Duration,
}

/// What the stamps of records count.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    pub now: u64,
    pub per_second: u64,
    /// How long a sample may take to reach the journal.
    pub lag: Duration,
}

pub struct Schedule {
    interval: Duration,
    /// Set to have a new segment now.
    is_asked: Arc<AtomicBool>,
    /// The Unix time at which the next is due.
    next: Duration,
    /// Those whose earlier samples may still come, and until when.
    pending: VecDeque<(Boundary, Instant)>,
}

impl Schedule {
    pub fn new(interval: Duration, is_asked: Arc<AtomicBool>) -> Self {
        let next = multiple_after(unix_time(), interval);
        Self { interval, is_asked, next, pending: VecDeque::new() }
    }

    /// Call this before each wait for samples.
    pub fn look_at(&mut self, clock: Clock) {
        let now = unix_time();
        let was_set_back = now + self.interval + FORESIGHT < self.next;
        if was_set_back || now + FORESIGHT >= self.next {
            // Segments begin at round times, unless the clock has jumped or the recorder was held up.
            let time = if was_set_back { now } else { self.next.max(now) };
            self.next = multiple_after(time, self.interval);
            self.plan(time, time - now, clock);
        } else if self.pending.is_empty() && self.is_asked.swap(false, Ordering::Relaxed) {
            self.plan(now, Duration::ZERO, clock);
        }
    }

    fn plan(&mut self, time: Duration, ahead: Duration, clock: Clock) {
        let stamp = clock.now + (ahead.as_secs_f64() * clock.per_second as f64) as u64;
        self.pending.push_back((Boundary { stamp, time }, Instant::now() + ahead + clock.lag));
    }

    /// A boundary that lies before a sample with this stamp.
    pub fn take_before(&mut self, stamp: u64) -> Option<Boundary> {
        self.take_if(|(boundary, _)| boundary.stamp <= stamp)
    }

    /// One before which no sample can still come.
    pub fn take_overdue(&mut self) -> Option<Boundary> {
        self.take_if(|(_, deadline)| *deadline <= Instant::now())
    }

    fn take_if(&mut self, is_due: impl Fn(&(Boundary, Instant)) -> bool) -> Option<Boundary> {
        self.pending.front().filter(|own| is_due(own))?;
        self.pending.pop_front().map(|own| own.0)
    }
}

pub fn unix_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

fn multiple_after(time: Duration, interval: Duration) -> Duration {
    time + interval - Duration::from_nanos((time.as_nanos() % interval.as_nanos()) as u64)
}
