//! The values that options take.

use std::path::PathBuf;
use std::time::Duration;

use pmc_image::PageSize;
use pmclog_format::EventCode;

use super::by::By;

/// Unlike clap's own parser this takes an empty path, which is how scripts unset `SYSROOT`.
pub fn any_path(text: &str) -> Result<PathBuf, String> {
    Ok(text.into())
}

pub fn number(text: &str) -> Option<u64> {
    text.strip_prefix("0x").map_or(text.parse(), |digits| u64::from_str_radix(digits, 16)).ok()
}

pub fn page_size(text: &str) -> Result<PageSize, &'static str> {
    let in_kib = text.strip_suffix(['k', 'K']).and_then(|kib| number(kib)?.checked_mul(1024));
    (in_kib.or(number(text)).and_then(PageSize::new))
        .ok_or("a page size is a power of two from 4096 on, such as 16384")
}

pub fn event_name(text: &str) -> Result<(EventCode, String), &'static str> {
    let parse = |(index, name): (&str, &str)| {
        Some((EventCode(number(index)?.try_into().ok()?), name.to_owned()))
            .filter(|_| !name.is_empty())
    };
    text.split_once('=')
        .and_then(parse)
        .ok_or("give the number that `info` shows, as in 0x6a=cycles")
}

pub fn percentage(text: &str) -> Result<f64, &'static str> {
    let share = text.trim_end_matches('%').parse().ok();
    share.filter(|share| (0.0..=100.0).contains(share)).ok_or("give a number from 0 to 100")
}

/// `3` or `4-7`.
pub fn cpus(text: &str) -> Result<std::ops::RangeInclusive<u16>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let range =
        first.trim().parse().ok().zip(last.trim().parse().ok()).map(|(first, last)| first..=last);
    range.filter(|range| !range.is_empty()).ok_or("give CPUs such as 0,2,4-7")
}

pub fn seconds(text: &str) -> Result<f64, &'static str> {
    text.trim_end_matches('s')
        .parse()
        .ok()
        .filter(|seconds| (0.0..1e15).contains(seconds))
        .ok_or("give seconds, such as 1.5")
}

pub fn span(text: &str) -> Result<Duration, &'static str> {
    let plain =
        || Duration::try_from_secs_f64(seconds(text).ok()?).ok().filter(|own| !own.is_zero());
    pmc_output::text::span(text).or_else(plain).ok_or("give a time such as 30s, 5m or 2h")
}

pub fn step(text: &str) -> Result<f64, &'static str> {
    seconds(text).or_else(|_| span(text).map(|span| span.as_secs_f64()))
}

pub fn growth(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim_end_matches('%').parse().ok();
    percent.filter(|percent| (0.0..1e9).contains(percent)).ok_or("give a percentage from 0 on")
}

pub fn threads(text: &str) -> Result<std::num::NonZeroUsize, &'static str> {
    text.parse()
        .ok()
        .filter(|count: &std::num::NonZeroUsize| count.get() <= 4096)
        .ok_or("give a number from 1 to 4096")
}

pub fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(left, right)| (left.into(), right.into()))
        .ok_or("give two parts with = between them")
}

pub fn group(text: &str) -> Result<By, &'static str> {
    text.parse()
        .ok()
        .filter(|by: &By| !by.is_of_frames())
        .ok_or("give process, comm, thread, cpu, event, state or label:KEY")
}

pub fn placed_file(text: &str) -> Result<(PathBuf, u64), &'static str> {
    let placed = text.rsplit_once(':').and_then(|(path, base)| Some((path.into(), number(base)?)));
    Ok(placed.unwrap_or((text.into(), 0)))
}

pub fn state(text: &str) -> Result<pmc_profile::State, &'static str> {
    pmc_profile::State::named(text).ok_or("give running, runnable or blocked")
}
