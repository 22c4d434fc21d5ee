//! Logs each distinct stack once, for the waits that refer to it.

use std::collections::HashMap;
use std::io;

use super::{Extension, Stack};
use crate::Format;

/// Gives stacks their ids.
#[derive(Debug, Default)]
pub struct StackWriter {
    ids: HashMap<(Vec<u64>, [bool; 2]), u64>,
    count: u64,
}

impl StackWriter {
    /// It forgets the stacks after so many, so no wait refers to one that is older than that.
    pub const REMEMBERED: u64 = 1 << 16;

    /// The id of `stack`, which is appended to `out` if it is new.
    pub fn id(
        &mut self,
        stack: Stack,
        time: u64,
        format: Format,
        out: &mut Vec<u8>,
    ) -> io::Result<u64> {
        let key = (stack.addresses, [stack.is_cut, stack.has_copy_ended]);
        if let Some(&id) = self.ids.get(&key) {
            return Ok(id);
        }
        if self.count.is_multiple_of(Self::REMEMBERED) {
            self.ids.clear();
        }
        self.count += 1;
        let stack = Stack { id: self.count, addresses: key.0.clone(), ..stack };
        self.ids.insert(key, self.count);
        Extension::Stack(stack).encode(time, format, out).map(|()| self.count)
    }
}
