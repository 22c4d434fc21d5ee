//! What is known of a file before it is found, and the tests that a candidate must pass.

use std::time::SystemTime;

use crate::{ElfFile, Machine};

/// What kind of code an image holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Role {
    /// A program or library.
    #[default]
    User,
    /// A kernel or module.
    Kernel,
    /// Code without a file in the process with this id. Its addresses are run-time addresses.
    Anonymous(i32),
}

impl Role {
    /// The path that logs give to [`Self::Anonymous`] code.
    pub const ANONYMOUS_PATH: &[u8] = b"[anon]";

    /// Whether a mapping with this path is there only to tell profilers of a jitdump.
    pub fn is_jitdump_path(path: &[u8]) -> bool {
        let name = super::root::split(path).1;
        name.starts_with(b"jit-") && name.ends_with(b".dump")
    }

    /// Whether Linux means memory without a file when it gives a mapping this path.
    pub fn is_anonymous_path(path: &[u8]) -> bool {
        let prefixes =
            ["//anon", "[anon", "[heap", "[stack", "/dev/zero", "/anon_hugepage", "/SYSV"];
        path.is_empty() || prefixes.iter().any(|prefix| path.starts_with(prefix.as_bytes()))
    }
}

/// What a log says of an image.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Identity {
    /// Its path on the recording machine. A name in square brackets is not a file.
    pub path: Vec<u8>,
    /// What kind of code it holds.
    pub role: Role,
    /// Its GNU build id; empty if that is not known.
    pub build_id: Vec<u8>,
    /// Its [`ElfFile::code_checksum`], if that is known.
    pub checksum: Option<u32>,
    /// The machine of the kernel that ran it, if that is known.
    pub machine: Option<Machine>,
    /// Whether it is known to have run on FreeBSD, so that a file for another system which the
    /// analysing host happens to have at the same path is not it.
    pub ran_on_freebsd: bool,
    /// A symbol that the image's addresses count from; empty if they are ELF addresses.
    pub origin_symbol: String,
    /// Where it begins in the file at its path.
    pub file_offset: u64,
    /// Whether the file at its path changed before anything could be learnt of it.
    pub was_replaced: bool,
    /// For generated code, the time before which a perf map is another process's.
    pub generated_since: Option<SystemTime>,
}

impl Identity {
    /// An image of which only the path is known.
    pub fn new(path: &[u8], role: Role) -> Self {
        Self { path: path.to_vec(), role, ..Self::default() }
    }

    /// The last part of the path.
    pub fn base_name(&self) -> &[u8] {
        super::root::split(&self.path).1
    }

    /// Whether a file of another build would be noticed.
    pub fn is_verifiable(&self) -> bool {
        !self.build_id.is_empty() || self.checksum.is_some()
    }

    pub(super) fn is_file(&self) -> bool {
        // hwpmc logs this word when it cannot tell the path.
        !self.path.is_empty() && !self.path.starts_with(b"[") && self.path != b"unknown"
    }

    /// Says why `file` is not this image.
    pub(super) fn check(&self, file: &ElfFile, is_from_host: bool) -> Result<(), String> {
        if !self.build_id.is_empty() {
            return check_build_id(&self.build_id, file.build_id(), "the log");
        }
        if let Some(wanted) = self.checksum {
            return check_checksum(wanted, file.code_checksum(), "the log");
        }
        if self.was_replaced && is_from_host {
            return Err("it changed before the recorder could read it".into());
        }
        if let Some(kernel) = self.machine.filter(|kernel| !kernel.runs(file.machine())) {
            return Err(format!("it is for {}, the log is from {kernel}", file.machine()));
        }
        if self.ran_on_freebsd && is_from_host && !file.is_for_freebsd() {
            return Err("it is this host's own file, and not for FreeBSD".into());
        }
        Ok(())
    }
}

/// Says why `debug` is not the debug file of `image`.
pub(super) fn check_debug_file(image: &ElfFile, debug: &ElfFile) -> Result<(), String> {
    match (image.build_id(), debug.build_id(), image.debug_link()) {
        (Some(wanted), found @ Some(_), _) => check_build_id(wanted, found, "the image"),
        (.., Some((_, wanted))) if !has_same_code(image, debug) => {
            check_checksum(wanted, Some(crc32fast::hash(&debug.bytes)), "the image's debug link")
        }
        _ if image.code_bounds() != debug.code_bounds() => {
            Err("another build: its code sections differ from the image's".into())
        }
        _ => match (image.code_checksum(), debug.code_checksum()) {
            (Some(wanted), found @ Some(_)) => check_checksum(wanted, found, "the image"),
            _ => Ok(()),
        },
    }
}

/// True of an unstripped copy, which serves as well as the file that a debug link names.
fn has_same_code(image: &ElfFile, other: &ElfFile) -> bool {
    other.code_checksum().is_some_and(|sum| image.code_checksum() == Some(sum))
}

pub(crate) fn check_build_id(wanted: &[u8], found: Option<&[u8]>, by: &str) -> Result<(), String> {
    if found == Some(wanted) {
        return Ok(());
    }
    let found = found.map_or("none".into(), hex::encode);
    Err(format!("another build: it has build id {found}, {by} has {}", hex::encode(wanted)))
}

fn check_checksum(wanted: u32, found: Option<u32>, by: &str) -> Result<(), String> {
    if found == Some(wanted) {
        return Ok(());
    }
    let found = found.map_or("none".into(), |sum| format!("{sum:08x}"));
    Err(format!("another build: it has checksum {found}, {by} has {wanted:08x}"))
}
