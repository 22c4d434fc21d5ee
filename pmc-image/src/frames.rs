//! What an image knows of its frames and calls, which tells how far to trust a frame-pointer chain.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::unwind::UnwindTable;
use crate::{Call, ElfAddress, ElfFile, FrameKind, Image, Machine};

/// The answers that a log holds for the addresses in its samples, so that no file is needed.
#[derive(Clone, Debug, Default)]
pub struct LoggedFrames {
    /// For the start of each run of addresses, its end and its kind.
    pub kinds: BTreeMap<ElfAddress, (ElfAddress, FrameKind)>,
    /// By return address.
    pub calls: BTreeMap<ElfAddress, Call>,
}

impl Image {
    /// Gives the image what its log says of its frames, which comes before any file's word.
    pub fn set_logged_frames(&mut self, frames: LoggedFrames) {
        self.logged_frames = frames;
    }

    /// The kind of frame that the kernel's walk meets at `address`, and the addresses around it
    /// that give the same answer.
    pub fn frame_at(&self, address: ElfAddress) -> (FrameKind, Range<ElfAddress>) {
        let logged = &self.logged_frames.kinds;
        let mut around = ElfAddress(0)..ElfAddress(u64::MAX);
        if let Some((&start, &(end, kind))) = logged.range(..=address).next_back() {
            if address < end {
                return (kind, start..end);
            }
            around.start = end;
        }
        if let Some((&start, _)) = logged.range(address..).next() {
            around.end = start;
        }
        let Some((file, table)) = self.unwind_table() else { return (FrameKind::Unknown, around) };
        let (kind, same) = table.frame_at(file, address);
        let is_entry = table.function_at(address) == Some(file.entry()) && file.entry().0 != 0;
        let kind = match kind {
            _ if is_entry => FrameKind::Outermost,
            FrameKind::Frameless
                if self.identity().ran_on_freebsd && is_seen_by_hwpmc(file, &same) =>
            {
                FrameKind::Framed
            }
            kind => kind,
        };
        (kind, same.start.max(around.start)..same.end.min(around.end))
    }

    /// What makes `address` a return address; `None` if neither the log nor a file tells.
    pub fn call_before(&self, address: ElfAddress) -> Option<Call> {
        self.logged_frames.calls.get(&address).copied().or_else(|| {
            let (file, table) = self.unwind_table()?;
            table.call_before(file, address)
        })
    }

    fn unwind_table(&self) -> Option<(&ElfFile, &UnwindTable)> {
        let file = self.file().filter(|file| !file.is_relocatable())?;
        Some((file, self.files.unwind_table.get_or_init(|| UnwindTable::new(file))))
    }
}

/// On x86, hwpmc knows the usual prologue and a return, and takes the caller from the stack.
fn is_seen_by_hwpmc(file: &ElfFile, addresses: &Range<ElfAddress>) -> bool {
    let length = addresses.end.0.saturating_sub(addresses.start.0) as usize;
    let code = file.code_from(addresses.start).and_then(|code| code.get(..length));
    matches!(file.machine(), Machine::AMD64 | Machine::I386)
        && matches!(code, Some([0x55, 0x48, 0x89, 0xe5] | [0x55, 0x89, 0xe5] | [0xc3]))
}
