//! Gives every frame of a stack its true caller or a marked gap, and marks a stack that is cut.
//!
//! A kernel that follows frame pointers skips the caller of each function that had no frame, and
//! may walk on into junk. The files' unwind tables tell where that happened.

use foldhash::{HashMap, HashSet};
use pmc_image::{Call, ElfAddress, FrameKind, Image, Role};
use pmclog_format::PmcFlags;

use crate::recording::Context;
use crate::{Code, ImageId, Live, Place, Profile, Recording, Sample};

/// Above these there is only the code that starts a thread. C libraries are often built without
/// frame pointers, so that a chain can get no further.
const ENTRIES: [&str; 15] = [
    "main",
    "__libc_start_call_main",
    "__libc_start_main",
    "__libc_start1",
    "start_thread",
    "thread_start",
    "_dl_start",
    "_dl_init",
    "_rtld",
    "runtime.main",
    "runtime.mstart",
    "runtime.mstart0",
    "runtime.mcall",
    "runtime.morestack",
    "runtime.rt0_go",
];
/// Nothing calls these.
const OUTERMOST: [&str; 5] =
    ["_start", "_dl_start_user", ".rtld_start", "_ctx_start", "runtime.goexit"];
/// FreeBSD's kernel stacks begin with one of these.
const KERNEL_ENTRIES: [&str; 9] = [
    "fork_trampoline",
    "fork_exit",
    "btext",
    "mi_startup",
    "fast_syscall_common",
    "amd64_syscall",
    "calltrap",
    "handle_el0_sync",
    "do_el0_sync",
];
/// hwpmc's default limits on a stack's depth, before and since FreeBSD 14.
const STOCK_LIMITS: [usize; 2] = [128, 512];
/// Nobody sets a limit on depth below this.
const LEAST_LIMIT: usize = 8;

/// The limit on depth that a stock log shows by the share of its samples at the greatest depth;
/// 0 if it shows none.
pub(crate) fn apparent_limit(greatest_depth: usize, at_it: u64, samples: u64) -> usize {
    let limit = greatest_depth.next_power_of_two();
    let is_round = greatest_depth >= LEAST_LIMIT && limit <= greatest_depth + 1;
    if is_round && at_it > 1 && at_it >= samples / 100 { limit } else { 0 }
}

/// Why a stack lacks its outer frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cut {
    /// It has as many frames as the kernel gives.
    Depth,
    /// The recorder's copy of it ended.
    Copy,
    /// It ends in code without frame pointers, and only those were followed.
    FramePointer,
    /// It ends in code that a program generated.
    Generated,
    /// The log does not tell.
    Other,
}

/// What the recorder said of a sample's stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Marked {
    /// Its event has no call chains, so nothing is missing.
    NoChain,
    #[default]
    Nothing,
    Cut,
    CopyEnded,
}

impl Marked {
    #[inline]
    pub fn of(sample: &Sample<'_>) -> Self {
        if sample.is_cut {
            return if sample.has_copy_ended { Self::CopyEnded } else { Self::Cut };
        }
        let flags = sample.context.events.list[sample.event.0].flags;
        let has_chain = !sample.taken.callers.is_empty() || flags.contains(PmcFlags::CALL_CHAIN);
        if has_chain { Self::Nothing } else { Self::NoChain }
    }
}

/// What the files say of one entry of a stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Link {
    frame: FrameKind,
    /// For a return address.
    call: Option<Call>,
    /// Where its function starts.
    function: Option<ElfAddress>,
    is_named: bool,
    is_entry: bool,
    is_generated: bool,
}

impl Link {
    /// `is_trusted` says whether the file that was found for an image looks like the one that ran.
    pub fn of(place: Place, context: &Context, is_trusted: impl Fn(ImageId) -> bool) -> Self {
        let Code::At(id, address) = place.code else { return Self::default() };
        let image = &context.images[id].image;
        if matches!(image.identity().role, Role::Anonymous(_)) {
            return Self { is_generated: true, ..Self::default() };
        }
        if place.is_kernel || !is_trusted(id) {
            return Self::default();
        }
        let function = image.function_at(address).0;
        let name = function.map_or(&b""[..], |function| function.name);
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
            link.read_tables(image, address, place.is_return);
        }
        if is_among(&OUTERMOST) {
            link.frame = FrameKind::Outermost;
        }
        link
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
pub(crate) enum Mended {
    /// The entry at this position of the logged stack.
    Logged(usize),
    Added(Place),
}

/// Mends `stack`, which is innermost first, into `mended`. Returns why it is cut, if it is.
pub(crate) fn mend(
    stack: &[(Place, Link)],
    marked: Marked,
    context: &Context,
    mended: &mut Vec<Mended>,
) -> Option<Cut> {
    mended.clear();
    let length = true_length(stack, context);
    for (index, &(place, link)) in stack[..length].iter().enumerate() {
        if index > 0 && stack[index - 1].1.frame == FrameKind::Frameless {
            mended.extend(skipped_caller(stack[index - 1], (place, link)).map(Mended::Added));
        }
        mended.push(match link.call {
            // No call precedes it, so the step back would leave its function.
            Some(Call::Signal) => Mended::Added(Place { is_return: false, ..place.plus(1) }),
            _ => Mended::Logged(index),
        });
    }
    let cut = find_cut(stack, length, marked, context);
    if cut.is_some() {
        mended.push(Mended::Added(Place::mark(Code::Cut)));
    }
    cut
}

pub(crate) fn mended_places(
    stack: &[(Place, Link)],
    marked: Marked,
    context: &Context,
) -> Vec<Place> {
    let mut mended = Vec::with_capacity(stack.len());
    mend(stack, marked, context, &mut mended);
    let place = |entry| match entry {
        Mended::Logged(index) => stack[index].0,
        Mended::Added(place) => place,
    };
    mended.into_iter().map(place).collect()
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
        let is_junk = place.code == Code::Unmapped && !place.is_kernel && may_be_junk;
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
    let (Some(Call::Direct(target)), Some(image)) = (next.1.call, next.0.code.image()) else {
        return Some(Place::mark(Code::Gap));
    };
    // The chain has the callee's own return address after all, as when hwpmc took it off the stack.
    let is_callee = callee.0.code.image() == Some(image) && callee.1.function == Some(target);
    (!is_callee).then_some(Place { code: Code::At(image, target), is_return: false, ..next.0 })
}

fn find_cut(
    stack: &[(Place, Link)],
    length: usize,
    marked: Marked,
    context: &Context,
) -> Option<Cut> {
    let (place, last) = stack[length - 1];
    let has_entry = stack[..length].iter().rev().any(|entry| entry.1.is_entry);
    if marked == Marked::NoChain || last.frame == FrameKind::Outermost || has_entry {
        return None;
    }
    let has_junk = length < stack.len();
    let conventions = &context.conventions;
    // hwpmc gives a user stack one frame less than its limit.
    let shortfall = usize::from(!conventions.is_linux && !place.is_kernel);
    let reaches = |limit: usize| (limit - shortfall..=limit).contains(&length);
    let is_at_limit = match conventions.max_depth {
        0 => STOCK_LIMITS.into_iter().any(reaches),
        limit => reaches(limit),
    };
    if is_at_limit && !has_junk && !conventions.is_unwound {
        return (!is_kernel_entry(place, context)).then_some(Cut::Depth);
    }
    match marked {
        Marked::CopyEnded => Some(Cut::Copy),
        Marked::Cut if place.is_kernel && conventions.is_unwound && !has_junk => Some(Cut::Depth),
        Marked::Cut if last.is_generated => Some(Cut::Generated),
        Marked::Cut if conventions.is_unwound || !has_junk => Some(Cut::Other),
        _ if conventions.is_unwound || place.is_kernel && !has_junk => None,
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
    let Code::At(id, address) = place.code else { return false };
    let function = context.images[id].image.function_at(address).0.filter(|_| place.is_kernel);
    function.is_some_and(|function| KERNEL_ENTRIES.map(str::as_bytes).contains(&function.name))
}

/// A sample's stack as it was logged, apart from the sample.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LoggedStack {
    places: Vec<Place>,
    marked: Marked,
}

impl Sample<'_> {
    /// Its stack, for a [`Mender`].
    pub fn logged_stack(&self) -> LoggedStack {
        LoggedStack {
            places: self.locations().map(Place::from).collect(),
            marked: Marked::of(self),
        }
    }
}

/// Mends stacks one at a time, as a [`Profile`] does with all of its own.
#[derive(Debug)]
pub struct Mender<'a> {
    context: &'a Context,
    distrusted: HashSet<ImageId>,
    links: HashMap<Place, Link>,
}

impl<'a> Mender<'a> {
    fn new(context: &'a Context, distrusted: HashSet<ImageId>) -> Self {
        Self { context, distrusted, links: HashMap::default() }
    }

    /// The stack from the sampled instruction outwards.
    pub fn mend(&mut self, stack: &LoggedStack) -> Vec<Place> {
        let linked = |&place: &Place| {
            let link = || Link::of(place, self.context, |id| !self.distrusted.contains(&id));
            (place, *self.links.entry(place).or_insert_with(link))
        };
        let linked: Vec<_> = stack.places.iter().map(linked).collect();
        mended_places(&linked, stack.marked, self.context)
    }
}

impl Profile {
    /// The images whose files may not be the ones that ran, so that their tables prove nothing.
    pub(crate) fn distrusted_images(&self) -> HashSet<ImageId> {
        self.images().iter().filter(|used| !used.can_mend).map(|used| used.id).collect()
    }
}

impl Recording {
    /// A mender that agrees with `profile`, which is one of this log's.
    pub fn mender(&self, profile: &Profile) -> Mender<'_> {
        Mender::new(&self.context, profile.distrusted_images())
    }
}

impl Live {
    /// A mender that knows what [`Self::refresh_names`] has made known.
    pub fn mender(&self) -> Mender<'_> {
        Mender::new(&self.context, HashSet::default())
    }
}
