//! Finds the processes that `-t` means.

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
    let others =
        processes.iter().filter(|process| process.pid != own && Some(process.pid) != command);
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

    let mut parents = targets.attached.clone();
    while let Some(parent) = parents.pop() {
        for child in others.clone().filter(|process| process.parent == parent) {
            if !targets.attached.contains(&child.pid) && !targets.descendants.contains(&child.pid) {
                targets.descendants.push(child.pid);
                parents.push(child.pid);
            }
        }
    }
    Ok(targets)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(patterns: &[&str]) -> Result<Targets> {
        let processes =
            [(2, 1, "nginx"), (3, 2, "worker"), (4, 3, "cgi"), (5, 1, "sshd"), (6, 2, "own")]
                .map(|(pid, parent, name)| Process { pid, parent, name: name.into() });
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
