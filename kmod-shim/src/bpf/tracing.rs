//! Programs that run inside the kernel's functions, and the storage that they have for each task.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd};

use super::{Assembler, KernelTypes, Map, Program, new_descriptor, pair};

const TRACING: u32 = 26;
const TASK_STORAGE: u32 = 29;
const EACH_TASK: u32 = 28;

/// Where a program runs. Its context is then a list of arguments.
#[derive(Clone, Copy, Debug)]
pub enum Hook {
    /// At the start of this function.
    Function(&'static str),
    /// At this tracepoint.
    Tracepoint(&'static str),
    /// For each task, when [`Program::run_for_each_task`] asks.
    EachTask,
}

impl Hook {
    /// The number of its type, if this kernel has it.
    pub fn find(self, types: &KernelTypes) -> Option<u32> {
        match self {
            Self::Tracepoint(name) => types.alias(&format!("btf_trace_{name}")),
            Self::Function(name) => types.function(name),
            Self::EachTask => types.function("bpf_iter_task"),
        }
    }
}

/// The program runs until this is dropped.
#[derive(Debug)]
pub struct Link(#[allow(dead_code, reason = "it is only kept open")] OwnedFd);

impl Program {
    /// Loads a program for `hook`.
    pub fn load_for(hook: Hook, code: Assembler, types: &KernelTypes) -> io::Result<Self> {
        let attachment = match hook {
            Hook::Tracepoint(_) => 23,
            Hook::Function(_) => 24,
            Hook::EachTask => EACH_TASK,
        };
        let target = hook.find(types).ok_or(io::ErrorKind::Unsupported)?;
        Self::load_as(code, [TRACING, attachment, target])
    }

    fn descriptor(&self) -> u32 {
        self.0.as_raw_fd().cast_unsigned()
    }

    /// Starts one that was loaded for a function or a tracepoint.
    pub fn link(&self) -> io::Result<Link> {
        // SAFETY: the request has no address.
        unsafe { new_descriptor(17, &[0, pair(self.descriptor(), 0)]) }.map(Link)
    }

    /// Runs one that was loaded for [`Hook::EachTask`], and returns what it wrote.
    pub fn run_for_each_task(&self) -> io::Result<Vec<u8>> {
        // SAFETY: the requests have no address.
        let output = unsafe {
            let link = new_descriptor(28, &[pair(self.descriptor(), 0), pair(EACH_TASK, 0)])?;
            new_descriptor(33, &[pair(link.as_raw_fd().cast_unsigned(), 0)])?
        };
        let mut written = Vec::new();
        File::from(output).read_to_end(&mut written).map(|_| written)
    }
}

impl Map {
    /// So many bytes for any task that a program asks them for. They go when it does.
    pub fn for_each_task(size: usize) -> io::Result<Self> {
        // Such a map needs BTF: here an `int` for its key, and a nameless structure for its value.
        let header = [0x1_eb9f, 24, 0, 28, 28, 8];
        let types = [1, 1 << 24, 4, 1 << 24 | 32, 0, 4 << 24, size as u32];
        let words = header.into_iter().chain(types).flat_map(u32::to_le_bytes);
        let description: Vec<_> = words.chain(*b"\0int\0\0\0\0").collect();
        let request = [description.as_ptr() as u64, 0, pair(description.len() as u32, 0)];
        // SAFETY: the description has the size given, and the second request has no address.
        let file = unsafe {
            let types = new_descriptor(18, &request)?;
            let (kind, on_demand) = (pair(TASK_STORAGE, 4), pair(1, 0));
            let described = pair(types.as_raw_fd().cast_unsigned(), 1);
            new_descriptor(
                0,
                &[kind, pair(size as u32, 0), on_demand, 0, 0, 0, described, pair(2, 0)],
            )?
        };
        Ok(Self { file, sizes: None })
    }
}
