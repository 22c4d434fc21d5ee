//! The rings of all CPUs, merged into one stream in time order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;
use std::time::Duration;

use kmod_shim::os::page_size;
use kmod_shim::perf_event::{self, Counter, Ring};
use perf_format::Raw;

use super::budget;
use crate::cli::Options;
use crate::failure::{Doing, Result, Status, Warnings};

/// Below this a ring overflows at ordinary rates.
const SMALL: u64 = 64 << 10;
/// A ring of mappings is made smaller than this only if that of samples has to be too.
const LEAST_TASK_SIZE: u64 = 256 << 10;
const LONGEST_RECORD: usize = 64 << 10;

/// Each CPU has one ring for each, so that samples cannot crowd out the mappings that name them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    Tasks,
    Samples,
    /// With `--off-cpu`, the stacks of waits.
    Waits,
    /// And the smaller records that time them, or that stand in when those have no room.
    Switches,
}

struct Queue {
    cpu: u32,
    lane: Lane,
    ring: Ring,
    /// The bytes that it held when it last had any.
    last_fill: usize,
}

#[derive(Default)]
pub struct Queues {
    queues: Vec<Queue>,
    /// That of each ring of samples.
    size: u64,
}

impl Queues {
    /// Maps the rings, smaller than wanted if the user may not lock so much memory.
    pub fn new(cpus: &[u32], options: &Options, warnings: &mut Warnings) -> Result<Self> {
        const LIMITS: &str = "raise `ulimit -l` or kernel.perf_event_mlock_kb";
        let wanted = options.buffer_size;
        let first = wanted.unwrap_or(budget::ring_size(cpus.len(), options.copies_stacks()));
        let first = first.next_power_of_two().max(page_size());
        let mut size = first;
        let mut task_size =
            budget::ring_size(cpus.len(), false).max(wanted.unwrap_or(0)).next_power_of_two() / 4;
        let sizes = |tasks: u64, samples: u64| {
            [tasks, samples, samples / 2, samples].map(|size| size.max(page_size()) as usize)
        };
        loop {
            match Self::map(cpus, &sizes(task_size, size)[..if options.off_cpu { 4 } else { 2 }]) {
                Ok(queues) => {
                    if size < first && (wanted.is_some() || size < SMALL) {
                        warnings.add(format!("buffers are only {} KiB; {LIMITS}", size >> 10));
                    }
                    return Ok(Self { queues, size });
                }
                Err(error) if error.kind() != io::ErrorKind::OutOfMemory => {
                    return Err(error).doing("make a buffer");
                }
                Err(_) if size.max(task_size) > page_size() => {
                    size = (size / 2).max(page_size());
                    task_size = task_size.min(size / 2).min(LEAST_TASK_SIZE.max(size / 16));
                }
                Err(_) => {
                    return Err(
                        Status::System.because(format!("cannot lock memory for buffers; {LIMITS}"))
                    );
                }
            }
        }
    }

    fn map(cpus: &[u32], sizes: &[usize]) -> io::Result<Vec<Queue>> {
        // The task lanes come first, so that a mapping precedes a sample with the same stamp.
        let lanes = [Lane::Tasks, Lane::Samples, Lane::Waits, Lane::Switches]
            .into_iter()
            .zip(sizes.iter().copied());
        let queues = lanes.flat_map(|(lane, size)| {
            // A mapping's file must be opened before its process is gone.
            let wake_at = if lane == Lane::Tasks { 1 } else { size / 4 };
            cpus.iter().map(move |&cpu| {
                Ok(Queue { cpu, lane, ring: Ring::new(cpu, size, wake_at)?, last_fill: 0 })
            })
        });
        queues.collect()
    }

    /// The size of each ring of samples.
    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn connect(&self, counter: &Counter, cpu: Option<u32>, lane: Lane) -> io::Result<()> {
        let queue = self.queues.iter().find(|queue| (Some(queue.cpu), queue.lane) == (cpu, lane));
        counter.write_to(&queue.ok_or(io::ErrorKind::NotFound)?.ring)
    }

    /// Whether a ring may have turned samples away since the last one that it took.
    pub fn may_have_overflowed(&self) -> bool {
        let mut of_samples = self.queues.iter().filter(|queue| queue.lane == Lane::Samples);
        of_samples.any(|queue| (queue.last_fill + LONGEST_RECORD) as u64 > self.size)
    }

    /// Returns whether only a change to a process has ended the wait.
    pub fn wait(&self, timeout: Duration) -> bool {
        let are_ready = perf_event::wait(self.queues.iter().map(|queue| &queue.ring), timeout);
        let mut ready =
            self.queues.iter().zip(are_ready).filter(|(_, is_ready)| *is_ready).peekable();
        ready.peek().is_some() && ready.all(|(queue, _)| queue.lane == Lane::Tasks)
    }

    /// Takes the records up to the time `until`, and visits them with their stamp and ring. Later
    /// ones stay, as an earlier one may still be on its way into another ring.
    pub fn take(&mut self, until: u64, mut visit: impl FnMut(u64, u32, Lane, Raw<'_>)) {
        let mut heads = BinaryHeap::new();
        for (index, queue) in self.queues.iter_mut().enumerate() {
            let fill = queue.ring.refresh();
            if fill > 0 {
                queue.last_fill = fill;
            }
            heads.extend(queue.ring.next_time().map(|time| Reverse((time, index))));
        }
        while let Some(Reverse((time, index))) = heads.pop()
            && time <= until
        {
            let Queue { cpu, lane, ring, .. } = &mut self.queues[index];
            ring.take(|record| visit(time, *cpu, *lane, record));
            heads.extend(ring.next_time().map(|time| Reverse((time, index))));
        }
    }
}
