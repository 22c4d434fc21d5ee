//! Linux's `bpf(2)`: maps, and programs that run when a perf event samples.

mod assembler;
mod btf;
mod loaded;
mod tracing;

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

pub use assembler::{Assembler, Helper, Label, Operand, Operation, Register, Test};
pub use btf::KernelTypes;
pub use loaded::loaded_code;
pub use tracing::{Hook, Link};

use crate::check;
use crate::perf_event::Counter;

/// The kernel keeps its functions for reading memory for programs under such a licence.
const LICENCE: &std::ffi::CStr = c"Dual BSD/GPL";
const LOG_SIZE: usize = 64 << 10;

/// Two 32-bit fields of a request.
fn pair(first: u32, second: u32) -> u64 {
    let (first, second) = (u64::from(first), u64::from(second));
    if cfg!(target_endian = "little") { first | second << 32 } else { first << 32 | second }
}

/// # Safety
///
/// Each address in `request` is valid for what `command` does with it.
unsafe fn call(command: u32, request: &[u64]) -> io::Result<i32> {
    // SAFETY: the kernel reads the request, whose size it is told; the rest is the caller's promise.
    check(unsafe { libc::syscall(libc::SYS_bpf, command, request.as_ptr(), size_of_val(request)) })
        .map(|result| result as i32)
}

/// # Safety
///
/// As for [`call`], and `command` makes a descriptor.
unsafe fn new_descriptor(command: u32, request: &[u64]) -> io::Result<OwnedFd> {
    // SAFETY: the descriptor is new, so nothing else owns it; the rest is the caller's promise.
    unsafe { call(command, request).map(|descriptor| OwnedFd::from_raw_fd(descriptor)) }
}

/// The kinds of [`Map`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum MapKind {
    /// A hash table.
    Hash = 1,
    /// For each CPU, the counter through which a program writes records.
    Counters = 4,
    /// An array of which each CPU has its own.
    PerCpuArray = 6,
}

/// A table that programs and this process share.
#[derive(Debug)]
pub struct Map {
    file: OwnedFd,
    /// Of a key and of a value, if this process may write one.
    sizes: Option<(usize, usize)>,
}

impl Map {
    /// Makes an empty map.
    pub fn new(
        kind: MapKind,
        key_size: usize,
        value_size: usize,
        entries: u32,
    ) -> io::Result<Self> {
        // Without preallocation, older kernels refuse a hash table to a perf event's program.
        let request = [pair(kind as u32, key_size as u32), pair(value_size as u32, entries)];
        // SAFETY: the request has no address.
        let file = unsafe { new_descriptor(0, &request) }?;
        Ok(Self {
            file,
            sizes: (!matches!(kind, MapKind::PerCpuArray)).then_some((key_size, value_size)),
        })
    }

    /// Sets the value of `key`, or with `None` removes it.
    pub fn set(&self, key: &[u8], value: Option<&[u8]>) -> io::Result<()> {
        let fits = |&(key_size, value_size): &(usize, usize)| {
            key.len() == key_size && value.is_none_or(|value| value.len() == value_size)
        };
        self.sizes.filter(fits).ok_or(io::ErrorKind::InvalidInput)?;
        let request = [
            pair(self.descriptor(), 0),
            key.as_ptr() as u64,
            value.map_or(0, |value| value.as_ptr() as u64),
        ];
        // SAFETY: the kernel reads a key and a value, whose sizes have been checked.
        unsafe { call(if value.is_some() { 2 } else { 3 }, &request) }.map(drop)
    }

    /// Makes `counter` that of `cpu`, in a map of [`MapKind::Counters`].
    pub fn set_counter(&self, cpu: u32, counter: &Counter) -> io::Result<()> {
        self.set(&cpu.to_ne_bytes(), Some(&counter.descriptor().to_ne_bytes()))
    }

    fn descriptor(&self) -> u32 {
        self.file.as_raw_fd().cast_unsigned()
    }
}

/// A program that the kernel has verified. A sample is kept if it returns other than 0.
#[derive(Debug)]
pub struct Program(OwnedFd);

impl Program {
    /// Loads a program for perf events. If the verifier refuses it, the error ends with its words.
    pub fn load(code: Assembler) -> io::Result<Self> {
        Self::load_as(code, [7, 0, 0])
    }

    /// `target` is the number of a type in the kernel's BTF.
    fn load_as(code: Assembler, [kind, attachment, target]: [u32; 3]) -> io::Result<Self> {
        let code = code.finish();
        let load = |log: &mut [u8]| {
            let place = if log.is_empty() { 0 } else { log.as_mut_ptr() as u64 };
            let mut request = [0; 14];
            request[..3].copy_from_slice(&[
                pair(kind, code.len() as u32),
                code.as_ptr() as u64,
                LICENCE.as_ptr() as u64,
            ]);
            (request[3], request[4]) = (pair((place != 0).into(), log.len() as u32), place);
            (request[8], request[13]) = (pair(0, attachment), pair(0, target));
            // SAFETY: the code and the log have the sizes given.
            unsafe { new_descriptor(5, &request) }.map(Self)
        };
        load(&mut []).map_err(|error| {
            let mut log = vec![0; LOG_SIZE];
            _ = load(&mut log);
            match String::from_utf8_lossy(crate::until_nul(&log)).lines().rev().nth(1) {
                Some(reason) => io::Error::other(format!("{error}: {reason}")),
                None => error,
            }
        })
    }

    /// Runs it at each sample of `counter`, and of the copies that followed tasks get.
    pub fn attach(&self, counter: &Counter) -> io::Result<()> {
        // SAFETY: this request takes only a number.
        check(unsafe {
            perf_event_open_sys::ioctls::SET_BPF(
                counter.descriptor(),
                self.0.as_raw_fd().cast_unsigned(),
            )
        })
        .map(drop)
    }
}
