//! The code that stacks lie in: images, their functions, and locations in those.

use std::sync::Arc;

use pmc_image::{Declaration, Image};

use super::table::{FileId, FunctionId, ImageId};

/// Whether an image's file looks like the one that ran.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Fit {
    /// Nothing speaks against it.
    #[default]
    Plausible,
    /// This speaks against it. Its names are used all the same.
    Doubtful(String),
    /// It cannot be, for this reason, and its names are not used.
    Refused(String),
}

/// An image that the stacks touch. The counts are from before any filter on frames.
#[derive(Clone, Debug, Default)]
pub struct ImageUse {
    /// Its path as logged.
    pub path: Arc<str>,
    /// Its build id or the checksum of its code, in hexadecimal, if either is known.
    pub build: Option<Arc<str>>,
    /// Its files and names; `None` if a text has only its path.
    pub files: Option<Arc<Image>>,
    /// The samples taken in it.
    pub samples: u64,
    /// Those of them that have no function name.
    pub unnamed: u64,
    /// Whether its file looks like the one that ran.
    pub fit: Fit,
    /// Why its file, though found, gives no names to some or all of its mappings.
    pub unplaced: Option<String>,
    /// Whether the end of one of its mappings is a guess.
    pub has_guessed_extent: bool,
    /// Whether the address at which it was loaded was inferred from the samples.
    pub has_inferred_base: bool,
}

impl ImageUse {
    /// The last part of its path.
    pub fn base_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or(&self.path)
    }
}

/// A function is its image and its start, or its declaration where it has only inlined copies.
/// Generated code, code without a name and the frames of a text have only their name to go by.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Function {
    /// Its name; else `FILE+0xADDRESS`; else a word in brackets, such as `[unknown]`.
    pub name: Arc<str>,
    /// Whether `name` is a function's.
    pub is_named: bool,
    /// Its image.
    pub image: Option<ImageId>,
    /// Its first ELF address.
    pub start: Option<u64>,
    /// Its length in bytes, with `start`.
    pub size: u64,
    /// Where it is declared, if DWARF was read.
    pub declaration: Option<Declaration>,
}

impl Function {
    /// The name of code that is in no known mapping.
    pub const UNKNOWN: &'static str = "[unknown]";
    /// The name of the mark that callers are missing between two frames.
    pub const GAP: &'static str = "[gap]";
    /// The name of the root of stacks that lack their outer frames.
    pub const CUT: &'static str = "[cut]";
    /// The name of the code that a virtual machine ran.
    pub const GUEST: &'static str = "[guest]";
    /// The name of the waits that were recorded without their stacks.
    pub const NO_STACK: &'static str = "[no stack]";
    /// The name of the samples that were dropped while they waited for their user stack.
    pub const LOST: &'static str = "[lost]";

    /// One that stands for no code, such as the root that names a process.
    pub fn label(name: &str) -> Self {
        Self { name: name.into(), is_named: true, ..Self::default() }
    }

    /// Whether it is the mark with that name.
    pub fn is_mark(&self, name: &str) -> bool {
        self.image.is_none() && *self.name == *name
    }
}

/// A function, or with more [`Detail`](crate::Detail) a place in one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Location {
    /// The function.
    pub function: FunctionId,
    /// Whether it is the kernel's.
    pub is_kernel: bool,
    /// Whether it was inlined into the frame that calls it.
    pub is_inlined: bool,
    /// The source file, if lines were asked for.
    pub file: Option<FileId>,
    /// The line in it.
    pub line: Option<u32>,
    /// The ELF address, if addresses were asked for.
    pub address: Option<u64>,
    /// Whether that is a return address, which lies after its call.
    pub is_return: bool,
    /// Whether it is only an offset into its mapping, as the image's file is missing or unfit.
    pub is_offset: bool,
}

/// A location with what its ids stand for.
#[derive(Clone, Copy, Debug)]
pub struct Frame<'a> {
    /// Its function's name.
    pub name: &'a str,
    /// Its function.
    pub function: &'a Function,
    /// Its function's image.
    pub image: Option<&'a ImageUse>,
    /// Its source file.
    pub file: Option<&'a str>,
    /// The location itself.
    pub location: &'a Location,
}

impl<'a> Frame<'a> {
    /// Its image's path.
    pub fn path(&self) -> Option<&'a str> {
        self.image.map(|image| &*image.path)
    }
}
