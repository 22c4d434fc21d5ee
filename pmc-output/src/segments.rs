//! The names of the segments of a recording that is a folder.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::strtime;

const TIME: &str = "%Y%m%dT%H%M%S%.3fZ";
/// The first is the recorder's.
const SUFFIXES: [&str; 5] = [".pmclog.gz", ".pmclog", ".pmclog.zst", ".pmclog.xz", ".pmclog.bz2"];

/// A file whose name is `TIME-HOST.pmclog`, plain or compressed.
#[derive(Clone, Debug)]
pub struct Segment {
    /// Where it is.
    pub path: PathBuf,
    /// The Unix time at which it begins.
    pub start: Duration,
    /// That of its host's next segment, by which it has ended.
    pub next: Option<Duration>,
    /// As [`plain_host`] gives it.
    pub host: String,
}

/// A host's name as part of a file's.
pub fn plain_host(host: &str) -> String {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-.".contains(letter);
    let plain =
        String::from_iter(host.chars().take(128).map(|own| if is_plain(own) { own } else { '_' }));
    if plain.is_empty() { "unknown".into() } else { plain }
}

/// What the recorder calls a segment that begins at this Unix time.
pub fn name(start: Duration, host: &str) -> String {
    let time = Timestamp::UNIX_EPOCH.checked_add(start).unwrap_or(Timestamp::MAX);
    format!("{}-{}{}", time.strftime(TIME), plain_host(host), SUFFIXES[0])
}

fn parse(path: &Path) -> Option<Segment> {
    let (time, rest) = path.file_name()?.to_str()?.split_once('-')?;
    let time = strtime::parse(TIME, time).ok()?.to_datetime().ok()?;
    let start = jiff::tz::Offset::UTC.to_timestamp(time).ok()?.as_duration().try_into().ok()?;
    let host = rest.rsplit_once(".pmclog")?.0.into();
    Some(Segment { path: path.into(), start, next: None, host })
}

/// The segments in `folder` by time, and by name its other logs.
pub fn list(folder: &Path) -> io::Result<(Vec<Segment>, Vec<PathBuf>)> {
    let (mut segments, mut others) = (Vec::new(), Vec::new());
    for entry in folder.read_dir()? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        // The recorder and rsync both hide a file until it is fit to be read.
        if SUFFIXES.iter().any(|suffix| name.ends_with(suffix)) && !name.starts_with('.') {
            match parse(&path) {
                Some(segment) => segments.push(segment),
                None => others.push(path),
            }
        }
    }
    others.sort();
    segments.sort_by_cached_key(|own| {
        let name = own.path.to_string_lossy();
        (own.host.clone(), own.start, SUFFIXES.iter().position(|suffix| name.ends_with(suffix)))
    });
    // One that was unpacked beside itself counts once.
    segments.dedup_by(|a, b| (&a.host, a.start) == (&b.host, b.start));
    for at in 1..segments.len() {
        let next = (segments[at].host == segments[at - 1].host).then_some(segments[at].start);
        segments[at - 1].next = next;
    }
    segments.sort_by_key(|segment| segment.start);
    Ok((segments, others))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gives_back_its_time_and_host() {
        let start = Duration::from_millis(1_798_726_937_050);
        let name = name(start, "web-1.example/x");
        assert_eq!(name, "20261231T142217.050Z-web-1.example_x.pmclog.gz");
        let segment = parse(name.as_ref()).unwrap();
        assert_eq!((segment.start, &*segment.host), (start, "web-1.example_x"));
    }
}
