//! Tells which process each record of a log is about.
//!
//! A pid is not enough: pids are used again, and an exec starts another program under the same one.
//! So a log is cut into lives, each from a fork or an exec to the next, or to an exit. The cuts are
//! those that the analysis makes, in time order, which in a stock log is not the file's order.

use foldhash::HashMap;
use pmc_profile::{Moment, Recording};
use pmclog_format::extension::{Assembler, Extension, ImageInfo, Mapping};
use pmclog_format::{Body, Format, KERNEL_PID, Kind};

use crate::error::Error;
use crate::inputs::Chosen;

/// A record that changes a process.
pub enum Change {
    Record(Vec<u8>),
    Mapping(Mapping),
}

/// Decodes the bytes of a [`Change::Record`].
pub fn decode(format: Format, bytes: &[u8]) -> Option<Body<'_>> {
    Some(format.frame(bytes, 0).ok()?.decode().ok()?.body)
}

pub struct Life {
    pub pid: i32,
    start: Moment,
    exit: Option<Moment>,
    /// When it was last named, and the position of that among its changes.
    last_name: Option<(Moment, usize)>,
    /// The life that forked it, and how many changes that had had by then.
    pub parent: Option<(usize, usize)>,
    /// Its changes of name and mappings, in time order.
    pub changes: Vec<Change>,
    pub is_kept: bool,
}

impl Life {
    pub fn has_exited_by(&self, moment: Moment) -> bool {
        self.exit.is_some_and(|exit| exit < moment)
    }
}

#[derive(Default)]
pub struct Lives {
    pub all: Vec<Life>,
    /// The images that the log declares, by their ids.
    pub images: HashMap<u32, ImageInfo>,
    /// Positions in `all`, in time order.
    by_pid: HashMap<i32, Vec<usize>>,
    /// On Linux our recorder learns a new program's name before its path, which the EXEC needs.
    names_precede_execs: bool,
}

impl Lives {
    /// Makes a pass over the log. Only the kernel's life is kept so far.
    pub fn read(recording: &Recording) -> Result<Self, Error> {
        let facts = recording.facts();
        let mut lives = Self {
            names_precede_execs: facts.is_linux() && !facts.is_from_perf,
            ..Self::default()
        };
        let mut changes = Vec::new();
        let mut assembler = Assembler::default();
        Chosen::all(recording).for_each_record(|raw| {
            match assembler.push(raw) {
                Ok(Some(Extension::Image(info))) => _ = lives.images.insert(info.id, info),
                Ok(Some(Extension::Mapping(mapping))) => {
                    changes.push((Moment::of(raw), Change::Mapping(mapping)));
                }
                _ if is_change(raw.kind()) => {
                    changes.push((Moment::of(raw), Change::Record(raw.bytes().to_vec())));
                }
                _ => {}
            }
            Ok(())
        })?;
        changes.sort_by_key(|(moment, _)| *moment);
        for (moment, change) in changes {
            lives.apply(recording.facts().format, moment, change);
        }
        Ok(lives)
    }

    fn apply(&mut self, format: Format, moment: Moment, change: Change) {
        let life = match &change {
            Change::Mapping(mapping) => self.living(mapping.pid, moment),
            Change::Record(bytes) => match decode(format, bytes) {
                Some(Body::MapIn(map)) => self.living(map.pid, moment),
                Some(Body::Attach(attach)) => self.living(attach.pid, moment),
                Some(Body::ProcessCreate(process)) => {
                    let life = self.living(process.pid, moment);
                    self.all[life].last_name = Some((moment, self.all[life].changes.len()));
                    life
                }
                Some(Body::MapOut(unmap)) => self.latest_or_new(unmap.pid, moment),
                Some(Body::Exec(exec)) => self.exec(exec.pid, moment),
                Some(Body::Fork(fork)) => {
                    let parent = self.latest(fork.parent);
                    let parent = parent.map(|life| (life, self.all[life].changes.len()));
                    self.begin(fork.child, moment, parent);
                    return;
                }
                Some(Body::ThreadCreate(thread)) => {
                    self.latest_or_new(thread.pid, moment);
                    return;
                }
                Some(Body::SystemExit(pid)) => {
                    let life = self.latest_or_new(pid, moment);
                    self.all[life].exit.get_or_insert(moment);
                    return;
                }
                _ => return,
            },
        };
        self.all[life].changes.push(change);
    }

    fn exec(&mut self, pid: i32, moment: Moment) -> usize {
        let old = self.latest(pid).filter(|_| self.names_precede_execs);
        let named = old.and_then(|old| Some((old, self.all[old].last_name.take()?)));
        let Some((old, (named_at, position))) = named else { return self.begin(pid, moment, None) };
        let life = self.begin(pid, named_at, None);
        self.all[life].changes = self.all[old].changes.split_off(position);
        life
    }

    fn begin(&mut self, pid: i32, start: Moment, parent: Option<(usize, usize)>) -> usize {
        let life = self.all.len();
        let is_kept = pid == KERNEL_PID;
        let changes = Vec::new();
        self.all.push(Life { pid, start, exit: None, last_name: None, parent, changes, is_kept });
        self.by_pid.entry(pid).or_default().push(life);
        life
    }

    fn latest(&self, pid: i32) -> Option<usize> {
        self.by_pid.get(&pid)?.last().copied()
    }

    fn latest_or_new(&mut self, pid: i32, moment: Moment) -> usize {
        self.latest(pid).unwrap_or_else(|| self.begin(pid, moment, None))
    }

    /// A sign of life after an exit means that the pid was reused and the fork not logged.
    fn living(&mut self, pid: i32, moment: Moment) -> usize {
        let latest = self.latest(pid).filter(|&life| self.all[life].exit.is_none());
        latest.unwrap_or_else(|| self.begin(pid, moment, None))
    }

    /// The position in `all` of the life that had `pid` at `moment`.
    pub fn find(&self, pid: i32, moment: Moment) -> Option<usize> {
        let lives = self.by_pid.get(&pid)?;
        let begun = lives.partition_point(|&life| self.all[life].start <= moment);
        lives[..begun].last().copied()
    }

    /// That life, if it is kept.
    pub fn kept(&self, pid: i32, moment: Moment) -> Option<&Life> {
        self.find(pid, moment).map(|life| &self.all[life]).filter(|life| life.is_kept)
    }

    /// Whether it was forked by a life that is kept too, and so can go on inheriting from that.
    pub fn has_kept_parent(&self, life: &Life) -> bool {
        life.parent.is_some_and(|(parent, _)| self.all[parent].is_kept)
    }
}

fn is_change(kind: Kind) -> bool {
    matches!(
        kind,
        Kind::MapIn
            | Kind::MapOut
            | Kind::Exec
            | Kind::Fork
            | Kind::SystemExit
            | Kind::Attach
            | Kind::ProcessCreate
            | Kind::ThreadCreate
    )
}
