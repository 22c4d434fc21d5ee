//! Gives every frame of a stack its true caller or a marked gap, and marks a stack that is cut.
//!
//! A kernel that follows frame pointers skips the caller of each function that had no frame, and
//! may walk on into junk. The files' unwind tables tell where that happened.

use pmc_image::{Call, ElfAddress, FrameKind, Image, Role};

use super::place::Place;
use crate::history::{Code, Context, LoggedImageId};
use crate::input::StackEnd;
use crate::model::Cut;
use crate::model::entries::{ENTRIES, KERNEL_ENTRIES, OUTERMOST};

/// hwpmc's default limits on a stack's depth, before and since FreeBSD 14.
const STOCK_LIMITS: [usize; 2] = [128, 512];
/// Nobody sets a limit on depth below this.
const LEAST_LIMIT: usize = 8;

/// What the files say of one entry of a stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Link {
    frame: FrameKind,
    /// For a return address.
    call: Option<Call>,
    /// Where its function starts.
    function: Option<ElfAddress>,
    is_named: bool,
    is_entry: bool,
    is_generated: bool,
    trap: Option<Trap>,
}

/// What FreeBSD's entry for traps in the kernel does to the chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Trap {
    /// On amd64 the trapped function is missing.
    SkipsOne,
    /// On arm64 the frame pointer leads to stale words of the stack.
    BreaksChain,
}

impl Trap {
    fn of(name: &[u8]) -> Option<Self> {
        match name {
            b"calltrap" => Some(Self::SkipsOne),
            _ => name.starts_with(b"handle_el1h_").then_some(Self::BreaksChain),
        }
    }
}

impl Link {
    /// `is_trusted` says whether the file that was found for an image looks like the one that ran.
    pub fn of(place: Place, context: &Context, is_trusted: impl Fn(LoggedImageId) -> bool) -> Self {
        let Code::At(id, address) = place.code() else { return Self::default() };
        let image = &context.images[id].image;
        if matches!(image.identity().role, Role::Anonymous(_)) {
            return Self { is_generated: true, ..Self::default() };
        }
        let function = image.function_at(address).0;
        let name = function.map_or(&b""[..], |function| function.name);
        if place.is_kernel() || !is_trusted(id) {
            return Self { trap: Trap::of(name).filter(|_| place.is_kernel()), ..Self::default() };
        }
        // Go marks the functions that are written in assembly.
        let name = name.strip_suffix(b".abi0").unwrap_or(name);
        let is_among = |names: &[&str]| names.iter().any(|known| known.as_bytes() == name);
        let mut link = Self {
            function: function.map(|function| function.start),
            is_named: !name.is_empty(),
            is_entry: is_among(&ENTRIES),
            ..Self::default()
        };
        if !context.conventions.is_unwound {
            link.read_tables(image, address, place.is_return());
        }
        if is_among(&OUTERMOST) {
            link.frame = FrameKind::Outermost;
        }
        link
    }

    /// The place that mending may add to a stack which has `place`, with this link.
    pub fn addition(&self, place: Place) -> Option<Place> {
        match self.call? {
            Call::Direct(target) => {
                Some(Place::new(Code::At(place.code().image()?, target), false, place.is_kernel()))
            }
            Call::Signal => Some(place.plus(1)),
            Call::Absent | Call::Indirect => None,
        }
    }

    /// Sampled places for which this is equal have the same mended callers, if they had the same
    /// logged ones. It is equal for most functions that had a frame.
    pub fn effect_on_callers(&self, place: Place) -> (Self, Option<Code>, bool) {
        let is_frameless = self.frame == FrameKind::Frameless;
        let code = match place.code() {
            Code::At(image, _) if is_frameless => Some(Code::At(image, ElfAddress(0))),
            Code::Unmapped => Some(Code::Unmapped),
            _ => None,
        };
        (
            Self { function: self.function.filter(|_| is_frameless), ..*self },
            code,
            place.is_kernel(),
        )
    }

    fn read_tables(&mut self, image: &Image, address: ElfAddress, is_return: bool) {
        if is_return {
            self.call = image.call_before(ElfAddress(address.0.wrapping_add(1)));
        }
        // The function that the signal interrupted left no return address.
        self.frame = match self.call {
            Some(Call::Signal) => FrameKind::Frameless,
            _ => image.frame_at(address).0,
        };
    }
}

/// An entry of a mended stack.
#[derive(Clone, Copy, Debug)]
pub enum Mended {
    /// The entry at this position of the logged stack.
    Logged(usize),
    Added(Place),
}

/// Mends `stack`, which is innermost first, into `mended`. Returns why it is cut, if it is.
pub fn mend(
    stack: &[(Place, Link)],
    end: StackEnd,
    context: &Context,
    mended: &mut Vec<Mended>,
) -> Option<Cut> {
    let length = true_length(stack, context);
    let mut is_broken = false;
    for (index, &(place, link)) in stack[..length].iter().enumerate() {
        if is_broken && place.is_kernel() {
            continue;
        }
        if index > 0 && stack[index - 1].1.frame == FrameKind::Frameless {
            mended.extend(skipped_caller(stack[index - 1], (place, link)).map(Mended::Added));
        }
        let follows_trap = index > 0 && stack[index - 1].1.trap.is_some() && place.is_kernel();
        if is_broken || follows_trap {
            mended.push(Mended::Added(Place::mark(Code::Gap)));
        }
        is_broken = link.trap == Some(Trap::BreaksChain);
        mended.push(match link.call {
            // No call precedes it, so the step back would leave its function.
            Some(Call::Signal) => Mended::Added(place.plus(1)),
            _ => Mended::Logged(index),
        });
    }
    let cut = if is_broken { Some(Cut::Other) } else { find_cut(stack, length, end, context) };
    if cut.is_some() {
        mended.push(Mended::Added(Place::mark(Code::Cut)));
    }
    cut
}

/// The number of entries before the junk.
fn true_length(stack: &[(Place, Link)], context: &Context) -> usize {
    // Once a function has had the frame pointer to itself, the chain may lead anywhere.
    let mut is_in_doubt = false;
    let mut length = 1;
    for (index, (place, link)) in stack.iter().enumerate() {
        if is_in_doubt && link.call == Some(Call::Absent) && link.frame != FrameKind::Outermost {
            break;
        }
        // FreeBSD does not log generated code, so there an unmapped address may be a true caller.
        let may_be_junk = is_in_doubt || context.conventions.is_linux;
        let is_junk = place.code() == Code::Unmapped && !place.is_kernel() && may_be_junk;
        if !is_junk {
            length = index + 1;
        }
        if link.frame == FrameKind::Outermost {
            break;
        }
        is_in_doubt = link.frame == FrameKind::Frameless || link.is_entry || is_junk;
    }
    length
}

/// What lies between a function without a frame and the next address of the chain.
fn skipped_caller(callee: (Place, Link), next: (Place, Link)) -> Option<Place> {
    let (Some(Call::Direct(target)), Some(image)) = (next.1.call, next.0.code().image()) else {
        return Some(Place::mark(Code::Gap));
    };
    // The chain has the callee's own return address after all, as when hwpmc took it off the stack.
    let is_callee = callee.0.code().image() == Some(image) && callee.1.function == Some(target);
    (!is_callee).then_some(Place::new(Code::At(image, target), false, next.0.is_kernel()))
}

fn find_cut(
    stack: &[(Place, Link)],
    length: usize,
    end: StackEnd,
    context: &Context,
) -> Option<Cut> {
    let (place, last) = stack[length - 1];
    let has_entry = stack[..length].iter().rev().any(|entry| entry.1.is_entry);
    if end == StackEnd::NoChain || last.frame == FrameKind::Outermost || has_entry {
        return None;
    }
    let has_junk = length < stack.len();
    let conventions = &context.conventions;
    // hwpmc gives a user stack one frame less than its limit.
    let shortfall = usize::from(!conventions.is_linux && !place.is_kernel());
    let reaches = |limit: usize| (limit - shortfall..=limit).contains(&length);
    let is_at_limit = match conventions.max_depth {
        0 => STOCK_LIMITS.into_iter().any(reaches),
        limit => reaches(limit),
    };
    if is_at_limit && !has_junk && !conventions.is_unwound {
        return (!is_kernel_entry(place, context)).then_some(Cut::Depth);
    }
    match end {
        StackEnd::CopyEnded => Some(Cut::Copy),
        StackEnd::Cut if place.is_kernel() && conventions.is_unwound && !has_junk => {
            Some(Cut::Depth)
        }
        StackEnd::Cut if place.is_kernel() && !conventions.is_linux => Some(Cut::UserStack),
        StackEnd::Cut if last.is_generated => Some(Cut::Generated),
        StackEnd::Cut if conventions.is_unwound || !has_junk => Some(Cut::Other),
        _ if conventions.is_unwound || place.is_kernel() && !has_junk => None,
        _ if last.is_generated => Some(Cut::Generated),
        _ if has_junk || last.frame == FrameKind::Frameless => Some(Cut::FramePointer),
        // Its table says that it has a caller. An unnamed one may be a stripped thread_start.
        _ if last.frame == FrameKind::Framed && last.is_named => {
            let is_round = length.next_power_of_two() <= length + 1 && length + 1 >= LEAST_LIMIT;
            Some(if is_round && conventions.max_depth == 0 { Cut::Depth } else { Cut::Other })
        }
        _ => None,
    }
}

fn is_kernel_entry(place: Place, context: &Context) -> bool {
    let Code::At(id, address) = place.code() else { return false };
    let function = context.images[id].image.function_at(address).0.filter(|_| place.is_kernel());
    function.is_some_and(|function| KERNEL_ENTRIES.map(str::as_bytes).contains(&function.name))
}
