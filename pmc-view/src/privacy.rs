//! Whether a result holds kernel addresses, and so must have the mode of a log.

use pmc_image::Role;
use pmc_profile::{Frame, LoggedImage, Profile};

/// What the stacks of a log hold of the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum KernelFrames {
    /// No frame lies in the kernel or a module.
    Absent,
    /// Some do, and all of those have names.
    Named,
    /// Some have an address in place of a name.
    Unnamed,
}

impl KernelFrames {
    /// Looks through the stacks of a profile.
    pub fn of(profile: &Profile) -> Self {
        if has_kernel_addresses(profile) {
            Self::Unnamed
        } else if any_frame(profile, |frame| frame.is_kernel && frame.image.is_some()) {
            Self::Named
        } else {
            Self::Absent
        }
    }
}

/// Whether the image is the kernel or one of its modules.
pub fn is_kernel(entry: &LoggedImage) -> bool {
    entry.image.identity().role == Role::Kernel
}

/// Whether a frame of a stack has a kernel address, in its name or beside it.
pub fn has_kernel_addresses(profile: &Profile) -> bool {
    any_frame(profile, has_kernel_address)
}

fn any_frame(profile: &Profile, test: impl Fn(&Frame) -> bool) -> bool {
    let passes: Vec<_> = profile.frames().iter().map(test).collect();
    // A filter may have left frames that no stack has.
    let mut used = profile.rows().iter().flat_map(|row| profile.frame_indices(row));
    passes.contains(&true) && used.any(|&frame| passes[frame as usize])
}

fn has_kernel_address(frame: &Frame) -> bool {
    if frame.is_kernel && frame.image.is_some() && (frame.address.is_some() || !frame.is_named) {
        return true;
    }
    // Frames that were read from text have nothing but their names.
    let is_kernel_file =
        |file: &str| matches!(file, "kernel" | "[kernel]" | "vmlinux") || file.ends_with(".ko");
    frame.name.split_once("+0x").is_some_and(|(file, _)| is_kernel_file(file))
        || mentions_kernel_address(&frame.name)
}

/// Whether a text has a hexadecimal address in the upper half of a 64-bit address space.
pub fn mentions_kernel_address(text: &str) -> bool {
    text.split(|c: char| !c.is_ascii_hexdigit())
        .any(|word| word.len() == 16 && word.starts_with("ff"))
}
