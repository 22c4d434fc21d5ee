//! What `/proc` and `/sys` say of the machine and of the processes that already run.

use std::fs;
use std::time::{Duration, SystemTime};

use perf_format::{FileId, Mmap};

use crate::backend::Process;
use crate::cli::cpu_list;

/// The pid namespace that the machine boots in has this number on every kernel.
const FIRST_PID_NAMESPACE: &str = "pid:[4026531836]";

pub fn sysctl(name: &str) -> Option<i64> {
    fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().parse().ok()
}

pub fn online_cpus() -> Vec<u32> {
    let listed = fs::read_to_string("/sys/devices/system/cpu/online").ok();
    listed.and_then(|text| cpu_list(&text)).unwrap_or_else(|| {
        let table = fs::read_to_string("/proc/stat").unwrap_or_default();
        table
            .lines()
            .filter_map(|line| line.strip_prefix("cpu")?.split(' ').next()?.parse().ok())
            .collect()
    })
}

/// In a container, every process outside it has pid 0, as the idle threads do.
pub fn sees_every_process() -> bool {
    fs::read_link("/proc/self/ns/pid").map_or(true, |link| link.as_os_str() == FIRST_PID_NAMESPACE)
}

fn numbers_in(folder: &str) -> Vec<i32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

pub fn pids() -> Vec<i32> {
    numbers_in("/proc")
}

pub fn threads(pid: i32) -> Vec<i32> {
    numbers_in(&format!("/proc/{pid}/task"))
}

pub fn thread_name(pid: i32, tid: i32) -> Option<Vec<u8>> {
    let mut name = fs::read(format!("/proc/{pid}/task/{tid}/comm")).ok()?;
    name.pop();
    Some(name)
}

/// CPU time on both sides.
#[derive(Clone, Copy, Debug, Default)]
pub struct Times {
    pub user: Duration,
    pub kernel: Duration,
}

impl std::ops::AddAssign for Times {
    fn add_assign(&mut self, other: Self) {
        self.user += other.user;
        self.kernel += other.kernel;
    }
}

fn ticks(field: &str) -> Option<Duration> {
    Some(Duration::from_secs(field.parse().ok()?) / kmod_shim::os::clock_ticks())
}

/// The process, its own times, and those of the children that it has waited for.
fn stat(pid: i32) -> Option<(Process, Times, Times)> {
    let line = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name may hold anything, brackets and blanks too.
    let (open, close) =
        (line.iter().position(|&b| b == b'(')?, line.iter().rposition(|&b| b == b')')?);
    let fields: Vec<_> = str::from_utf8(&line[close + 1..]).ok()?.split_whitespace().collect();
    let times = |at: usize| {
        Some(Times { user: ticks(fields.get(at)?)?, kernel: ticks(fields.get(at + 1)?)? })
    };
    let (own, children) = (times(11)?, times(13)?);
    let process = Process {
        pid,
        parent: fields.get(1)?.parse().ok()?,
        name: line.get(open + 1..close)?.to_vec(),
        has_exited: matches!(*fields.first()?, "Z" | "X") && *fields.get(17)? == "1",
        cpu_time: own.user + own.kernel,
        children_time: children.user + children.kernel,
    };
    Some((process, own, children))
}

pub fn process(pid: i32) -> Option<Process> {
    stat(pid).map(|(process, ..)| process)
}

pub fn times(pid: i32, with_children: bool) -> Option<Times> {
    let (_, mut own, children) = stat(pid)?;
    if with_children {
        own += children;
    }
    Some(own)
}

/// Those of all CPUs, without idle time.
pub fn machine_times() -> Option<Times> {
    let text = fs::read_to_string("/proc/stat").ok()?;
    let fields: Vec<_> = text.split_whitespace().skip(1).take(7).filter_map(ticks).collect();
    let [user, nice, system, _, _, interrupts, soft_interrupts] = fields[..] else { return None };
    Some(Times { user: user + nice, kernel: system + interrupts + soft_interrupts })
}

pub fn is_running(pid: i32) -> bool {
    process(pid).is_some_and(|process| !process.has_exited)
}

/// False from the moment at which it lets go of its program, which may then be overwritten.
pub fn has_memory(pid: i32) -> bool {
    fs::read_link(format!("/proc/{pid}/exe")).is_ok()
}

/// The time of day at a stamp of the past.
pub fn wall_time(stamp: u64) -> SystemTime {
    SystemTime::now()
        - Duration::from_nanos(kmod_shim::os::monotonic_nanoseconds().saturating_sub(stamp))
}

pub fn start_time(pid: i32) -> Option<SystemTime> {
    let uptime = fs::read_to_string("/proc/uptime").ok()?;
    let uptime = Duration::try_from_secs_f64(uptime.split(' ').next()?.parse().ok()?).ok()?;
    let line = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let fields = str::from_utf8(line.rsplit(|&byte| byte == b')').next()?).ok()?;
    // Both are rounded down to a tick.
    let age = uptime.saturating_sub(ticks(fields.split_whitespace().nth(19)?)?) + ticks("1")?;
    SystemTime::now().checked_sub(age)
}

/// The user that a process runs as.
pub fn owner(pid: i32) -> Option<u32> {
    fs::metadata(format!("/proc/{pid}"))
        .ok()
        .map(|process| std::os::unix::fs::MetadataExt::uid(&process))
}

/// The process's id in its own namespace.
pub fn own_pid(pid: i32) -> Option<i32> {
    let status = fs::read(format!("/proc/{pid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    status
        .lines()
        .find_map(|line| line.strip_prefix("NSpid:"))?
        .split_whitespace()
        .last()?
        .parse()
        .ok()
}

/// The text of the process's mappings. A leader that has exited shows none, but its threads do.
pub fn maps(pid: i32) -> Vec<u8> {
    let read = |tid: i32| {
        fs::read(format!("/proc/{pid}/task/{tid}/maps")).ok().filter(|text| !text.is_empty())
    };
    read(pid)
        .or_else(|| threads(pid).into_iter().filter(|&tid| tid != pid).find_map(read))
        .unwrap_or_default()
}

/// The letter that `ps` shows for a thread's state.
pub fn thread_state(pid: i32, tid: i32) -> Option<u8> {
    let stat = std::fs::read(format!("/proc/{pid}/task/{tid}/stat")).ok()?;
    stat.rsplit(|&byte| byte == b')').next()?.get(1).copied()
}

/// Each with whether it is executable.
pub fn mappings(pid: i32, maps: &[u8]) -> impl Iterator<Item = (Mmap<'_>, bool)> {
    let hex = |text: &str| u64::from_str_radix(text, 16).ok();
    maps.split(|&byte| byte == b'\n').filter_map(move |line| {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut next = || str::from_utf8(fields.next()?).ok();
        let ((start, end), is_executable) = (next()?.split_once('-')?, next()?.contains('x'));
        let (file_offset, (major, minor)) = (hex(next()?)?, next()?.split_once(':')?);
        let device = (hex(major)? as u32, hex(minor)? as u32);
        let file = FileId::Inode { device, inode: next()?.parse().ok()?, generation: 0 };
        let (start, path) = (hex(start)?, fields.next().unwrap_or_default().trim_ascii_start());
        let length = hex(end)?.checked_sub(start)?;
        Some((Mmap { pid, start, length, file_offset, file, path }, is_executable))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn paths_keep_their_blanks() {
        let maps = b"1000-3000 r--p 00000000 fe:00 7 /a\n\
                     3000-5000 r-xp 00002000 fe:00 7      /my app (deleted)\n\
                     7000-8000 rwxp 00000000 00:00 0 \n";
        let executable = super::mappings(1, maps).filter(|(_, is_executable)| *is_executable);
        let found: Vec<_> =
            executable.map(|(m, _)| (m.start, m.length, m.file_offset, m.path)).collect();
        assert_eq!(
            found,
            [(0x3000, 0x2000, 0x2000, &b"/my app (deleted)"[..]), (0x7000, 0x1000, 0, b"")]
        );
    }
}
