//! The programs that anyone has loaded.

use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use super::{call, pair};

const GET_NEXT_ID: u32 = 11;
const GET_BY_ID: u32 = 13;
const GET_INFO: u32 = 15;
/// The kernel's limit for one program.
const MAX_FUNCTIONS: usize = 256;

/// The start of `bpf_prog_info`.
#[repr(C)]
struct Info {
    before: [u64; 13],
    address_count: u32,
    length_count: u32,
    addresses: *mut u64,
    lengths: *mut u32,
}

/// Where the machine code of each of their functions lies. Only root is told.
pub fn loaded_code() -> Vec<Range<u64>> {
    let next = |&id: &u32| {
        let mut request = [id, 0, 0];
        // SAFETY: the kernel reads the request, whose size it is told, and writes its second field.
        let result = unsafe {
            libc::syscall(libc::SYS_bpf, GET_NEXT_ID, request.as_mut_ptr(), size_of_val(&request))
        };
        (result == 0).then_some(request[1])
    };
    std::iter::successors(next(&0), next).filter_map(code_of).flatten().collect()
}

fn code_of(id: u32) -> Option<Vec<Range<u64>>> {
    let (mut addresses, mut lengths) = ([0; MAX_FUNCTIONS], [0; MAX_FUNCTIONS]);
    let mut info = Info {
        before: [0; 13],
        address_count: MAX_FUNCTIONS as u32,
        length_count: MAX_FUNCTIONS as u32,
        addresses: addresses.as_mut_ptr(),
        lengths: lengths.as_mut_ptr(),
    };
    // SAFETY: the descriptor is new. The kernel writes `info`, the two arrays as far as that says
    // they reach, and the size in the request, which is `info`'s own.
    unsafe {
        let program = OwnedFd::from_raw_fd(call(GET_BY_ID, &[pair(id, 0)]).ok()?);
        let descriptor = program.as_raw_fd().cast_unsigned();
        let mut request = [pair(descriptor, size_of::<Info>() as u32), (&raw mut info) as u64];
        crate::check(libc::syscall(
            libc::SYS_bpf,
            GET_INFO,
            request.as_mut_ptr(),
            size_of_val(&request),
        ))
        .ok()?;
    }
    let functions =
        addresses.into_iter().zip(lengths).filter(|&(address, length)| address != 0 && length != 0);
    Some(functions.map(|(address, length)| address..address + u64::from(length)).collect())
}
