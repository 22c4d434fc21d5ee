//! Linux drops a process's own counters, even root's, when it execs a set-user-id or set-group-id
//! program.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;

use kmod_shim::os;

use crate::cli::Options;
use crate::outputs::find_program;

/// The longest name that the kernel keeps for a process.
const NAME_LENGTH: usize = 15;
const MAX_LISTED: usize = 3;

/// The name of the command's process, if it has counters of its own and will lose them.
pub fn command(options: &Options) -> Option<String> {
    options.requests.iter().find(|request| !request.mode.is_system())?;
    let path = find_program(options.command.first()?)?;
    let file = path.metadata().ok()?;
    let changes_user = file.mode() & libc::S_ISUID != 0 && file.uid() != os::user_id();
    let changes_group = file.mode() & libc::S_ISGID != 0 && file.gid() != os::group_id();
    let name = path.file_name()?.to_string_lossy().chars().take(NAME_LENGTH).collect();
    (changes_user || changes_group).then_some(name)
}

pub fn warning(programs: &BTreeSet<String>) -> Option<String> {
    let names: Vec<_> = programs.iter().take(MAX_LISTED).map(String::as_str).collect();
    (!names.is_empty()).then(|| {
        format!(
            "{} went unmeasured, as Linux drops the counters of a set-user-id or set-group-id \
             program; as root, --all, -S and -s do see it",
            names.join(", ")
        )
    })
}
