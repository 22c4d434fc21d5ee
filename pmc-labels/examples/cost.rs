//! Prints the nanoseconds that a change of labels takes: alone, then while it is being watched.

use std::hint::black_box;
use std::time::Instant;

const CHANGES: u32 = 2_000_000;

fn main() {
    let measure = || {
        let start = Instant::now();
        (0..CHANGES).for_each(|_| {
            assert!(pmc_labels::set(black_box(&[("tenant", "acme"), ("route", "/search")])))
        });
        println!("{:.1}", start.elapsed().as_secs_f64() * 1e9 / f64::from(CHANGES));
    };
    measure();
    let mut watcher = pmc_labels::Watcher::new(|pid, _| pid.cast_unsigned() == std::process::id());
    watcher.poll();
    measure();
}
