//! Finds the processes that `-t` means, and what they and their children have used.

use std::time::Duration;

use foldhash::HashMap;

use crate::backend::{Process, Targets};
use crate::cli::Target;
use crate::failure::{Result, Status, Warnings};

/// `command` is the held child, and `own` this process. Neither is ever matched.
pub fn find(
    wanted: &[Target],
    processes: &[Process],
    (own, command): (i32, Option<i32>),
    warnings: &mut Warnings,
) -> Result<Targets> {
    let living = processes.iter().filter(|process| !process.has_exited);
    let others = living.filter(|process| process.pid != own && Some(process.pid) != command);
    let mut targets = Targets { command, ..Targets::default() };
    let mut unmatched = Vec::new();
    for target in wanted {
        let matches = others.clone().filter(|process| match target {
            Target::Pid(pid) => process.pid == *pid,
            Target::Name(pattern) => pattern.is_match(&process.name),
        });
        let before = targets.attached.len();
        targets.attached.extend(matches.map(|process| process.pid));
        if targets.attached.len() == before {
            unmatched.push(match target {
                Target::Pid(pid) => format!("there is no process {pid}"),
                Target::Name(pattern) => format!("no process's name matches \"{pattern}\""),
            });
        }
    }
    if targets.attached.is_empty() && command.is_none() && !wanted.is_empty() {
        return Err(Status::Data.because(format!("-t: {}", unmatched.join("; "))));
    }
    unmatched.iter().for_each(|reason| warnings.add(format!("-t: {reason}")));
    targets.attached.sort_unstable();
    targets.attached.dedup();

    targets.descendants = descendants(&targets.attached, others).map(|child| child.pid).collect();
    Ok(targets)
}

/// Those of `processes` that descend from one of `roots`, and are none themselves.
pub fn descendants<'a>(
    roots: &[i32],
    processes: impl Iterator<Item = &'a Process>,
) -> impl Iterator<Item = &'a Process> {
    let mut children = HashMap::<i32, Vec<&Process>>::default();
    for process in processes.filter(|process| !roots.contains(&process.pid)) {
        children.entry(process.parent).or_default().push(process);
    }
    let (mut parents, mut found) = (roots.to_vec(), Vec::new());
    while let Some(parent) = parents.pop() {
        let own = children.remove(&parent).unwrap_or_default();
        parents.extend(own.iter().map(|child| child.pid));
        found.extend(own);
    }
    found.into_iter()
}

/// The CPU time of the targets during a run, and that of their descendants.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CpuUse {
    pub own: Duration,
    pub children: Duration,
}

impl CpuUse {
    /// From the lists of all processes at the start and at the end. `None` if a target has gone
    /// and taken its times with it.
    pub fn between(before: &[Process], after: &[Process], targets: &Targets) -> Option<Self> {
        let roots: Vec<_> = targets.attached.iter().copied().chain(targets.command).collect();
        if roots.iter().any(|&pid| after.iter().all(|process| process.pid != pid)) {
            return None;
        }
        let (start, end) = (Self::so_far(before, &roots), Self::so_far(after, &roots));
        Some(Self {
            own: end.own.saturating_sub(start.own),
            children: end.children.saturating_sub(start.children),
        })
    }

    fn so_far(processes: &[Process], roots: &[i32]) -> Self {
        let mut sum = Self::default();
        for root in processes.iter().filter(|process| roots.contains(&process.pid)) {
            sum.own += root.cpu_time;
            sum.children += root.children_time;
        }
        let own = std::process::id().cast_signed();
        for child in descendants(roots, processes.iter().filter(|process| process.pid != own)) {
            sum.children += child.cpu_time + child.children_time;
        }
        sum
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(patterns: &[&str]) -> Result<Targets> {
        let processes =
            [(2, 1, "nginx"), (3, 2, "worker"), (4, 3, "cgi"), (5, 1, "sshd"), (6, 2, "own")].map(
                |(pid, parent, name)| Process {
                    pid,
                    parent,
                    name: name.into(),
                    ..Process::default()
                },
            );
        let wanted: Vec<_> =
            patterns.iter().map(|text| Target::Name(text.parse().unwrap())).collect();
        find(&wanted, &processes, (6, None), &mut Warnings::default())
    }

    #[test]
    fn every_pattern_counts_and_the_recorder_is_left_out() {
        let targets = found(&["^ng.*x$", "ssh|own"]).unwrap();
        assert_eq!((targets.attached, targets.descendants), (vec![2, 5], vec![3, 4]));
        assert_eq!(found(&["own"]).unwrap_err().status, Status::Data);
    }
}
