//! Whether a result holds kernel addresses, and so must have the mode of a log.

use pmc_image::{Image, Role};
use pmc_profile::{Function, Location, Profile};

/// Whether the image is the kernel or one of its modules.
pub fn is_kernel(image: &Image) -> bool {
    image.identity().role == Role::Kernel
}

/// Whether a frame lies in the kernel or a module.
pub fn has_kernel_frames(profile: &Profile) -> bool {
    kernel_frames(profile).next().is_some()
}

/// Whether such a frame has an address in place of a name.
pub fn has_unnamed_kernel_frames(profile: &Profile) -> bool {
    kernel_frames(profile).any(|location| !profile[location.function].is_named)
}

/// Whether a frame has a kernel address, in its name or beside it.
pub fn has_kernel_addresses(profile: &Profile) -> bool {
    has_unnamed_kernel_frames(profile)
        || kernel_frames(profile).any(|location| location.address.is_some())
        || profile.functions().iter().any(is_named_by_kernel_address)
}

fn kernel_frames(profile: &Profile) -> impl Iterator<Item = &Location> {
    let locations = profile.locations().iter();
    locations.filter(|location| location.is_kernel && profile[location.function].image.is_some())
}

/// Frames that were read from text have nothing but their names.
fn is_named_by_kernel_address(function: &Function) -> bool {
    let is_kernel_file =
        |file: &str| matches!(file, "kernel" | "[kernel]" | "vmlinux") || file.ends_with(".ko");
    function.start.is_none()
        && (function.name.split_once("+0x").is_some_and(|(file, _)| is_kernel_file(file))
            || mentions_kernel_address(&function.name))
}

/// Whether a text has a hexadecimal address in the upper half of a 64-bit address space.
pub fn mentions_kernel_address(text: &str) -> bool {
    text.split(|c: char| !c.is_ascii_hexdigit())
        .any(|word| word.len() == 16 && word.starts_with("ff"))
}
