//! One image of a log, whose files are found and read on first need.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use crate::go::GoTable;
use crate::names::Symbols;
use crate::search::{Finder, Found};
use crate::unwind::UnwindTable;
use crate::*;

/// A program, library, kernel or module, and all that can be learnt about its code.
#[derive(Debug)]
pub struct Image {
    /// The functions that the log itself names, and those for which it has only bounds.
    logged: [FunctionTable; 2],
    pub(crate) logged_frames: LoggedFrames,
    pub(crate) files: Arc<Files>,
}

/// What is found and read for an image, which is the same in every log.
#[derive(Debug)]
pub(crate) struct Files {
    pub finder: Finder,
    pub unwind_table: OnceLock<UnwindTable>,
    main: OnceLock<Option<Found>>,
    debug: OnceLock<Option<Found>>,
    symbols: OnceLock<Symbols>,
    unwind_ranges: OnceLock<FunctionTable>,
    origin: OnceLock<Option<u64>>,
    has_dwarf: OnceLock<bool>,
    is_go: OnceLock<bool>,
}

impl Files {
    fn new(identity: Identity, search: Arc<Search>) -> Arc<Self> {
        Arc::new(Self {
            finder: Finder::new(identity, search),
            unwind_table: OnceLock::new(),
            main: OnceLock::new(),
            debug: OnceLock::new(),
            symbols: OnceLock::new(),
            unwind_ranges: OnceLock::new(),
            origin: OnceLock::new(),
            has_dwarf: OnceLock::new(),
            is_go: OnceLock::new(),
        })
    }
}

/// Lets the logs that are read with one [`Search`] share their files, and what is read from those.
#[derive(Debug, Default)]
pub struct ImageCache(Mutex<HashMap<Identity, Arc<Files>>>);

impl ImageCache {
    /// Like [`Image::new`].
    pub fn image(&self, identity: Identity, search: Arc<Search>) -> Image {
        // An archive's files are its own, and a JIT's map is of one run.
        if search.archive.is_some() || matches!(identity.role, Role::Anonymous(_)) {
            return Image::new(identity, search);
        }
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let files = known.entry(identity).or_insert_with_key(|key| Files::new(key.clone(), search));
        Image::with_files(files.clone())
    }
}

impl Image {
    /// An image for which nothing has been looked up yet.
    pub fn new(identity: Identity, search: Arc<Search>) -> Self {
        Self::with_files(Files::new(identity, search))
    }

    fn with_files(files: Arc<Files>) -> Self {
        Self { logged: Default::default(), logged_frames: LoggedFrames::default(), files }
    }

    /// Its files, no longer shared with any other image.
    fn own_files(&mut self) -> &mut Files {
        if Arc::get_mut(&mut self.files).is_none() {
            self.files = Files::new(self.identity().clone(), self.files.finder.search.clone());
        }
        Arc::get_mut(&mut self.files).expect("new files are not shared")
    }

    /// Gives the image its file, which came from `place`, so that it is not looked for.
    pub fn set_file(&mut self, file: ElfFile, place: &str) {
        let files = self.own_files();
        files.finder.take("image", place.into(), file.bytes.clone());
        files.main = OnceLock::from(Some(file.into()));
        (files.has_dwarf, files.is_go) = Default::default();
    }

    /// Lets go of its files, and keeps what was read from them. [`Self::set_file`] may follow.
    pub fn close(&mut self) {
        let files = self.own_files();
        files.finder = Finder::new(files.finder.identity.clone(), files.finder.search.clone());
        files.main = OnceLock::from(None);
        files.debug = OnceLock::from(None);
    }

    /// About the bytes of what was read from its files.
    pub fn size(&self) -> usize {
        let symbols = self.files.symbols.get().map(|symbols| &symbols.functions);
        let functions = [symbols, self.files.unwind_ranges.get()];
        functions.into_iter().flatten().map(FunctionTable::size).sum::<usize>()
            + self.files.unwind_table.get().map_or(0, UnwindTable::size)
    }

    /// Gives the image the functions that its log holds. Their names come before any file's.
    pub fn set_logged_functions(&mut self, functions: &[Function<'_>]) {
        self.logged = [false, true].map(|unnamed| {
            functions
                .iter()
                .copied()
                .filter(|function| function.name.is_empty() == unnamed)
                .collect()
        });
    }

    /// What the log says of the image.
    pub fn identity(&self) -> &Identity {
        &self.files.finder.identity
    }

    /// Its build id: the log's, or else its file's.
    pub fn build_id(&self) -> Option<&[u8]> {
        Some(&self.identity().build_id[..])
            .filter(|id| !id.is_empty())
            .or_else(|| self.file()?.build_id())
    }

    /// Whether the log holds any of its functions.
    pub fn has_logged_functions(&self) -> bool {
        self.logged.iter().any(|table| !table.is_empty())
    }

    /// Its ELF file, or failing that a debug file, which has the same headers.
    pub fn file(&self) -> Option<&ElfFile> {
        self.main().or_else(|| self.debug()).map(|found| &found.file)
    }

    /// Its own file, byte for byte. A debug file does not count.
    pub fn bytes(&self) -> Option<&[u8]> {
        self.main().map(|found| found.file.bytes())
    }

    /// Where that file was found: its path, or words such as "the archive".
    pub fn place(&self) -> Option<String> {
        self.main()?;
        let mut attempts = self.attempts().into_iter();
        attempts
            .find(|attempt| attempt.part == "image" && attempt.outcome == Outcome::Used)
            .map(|used| used.place)
    }

    /// Whether a file with DWARF was found.
    pub fn has_dwarf(&self) -> bool {
        *self.files.has_dwarf.get_or_init(|| self.dwarf_file().is_some())
    }

    /// Whether [`Self::source_frames`] has anything to go by: DWARF, or Go's own table.
    pub fn has_source_frames(&self) -> bool {
        self.has_dwarf() || self.is_go()
    }

    /// Whether it has the table of a Go program.
    pub fn is_go(&self) -> bool {
        *self.files.is_go.get_or_init(|| self.go_table().is_some())
    }

    /// Whether a file is at hand that names every function, so that a debug file would name no more.
    pub fn has_all_symbols(&self) -> bool {
        self.file().is_some() && !self.symbols().is_stripped || self.has_dwarf()
    }

    /// Whether several symbols begin at `start`: aliases, or functions that the linker folded.
    pub fn has_several_names(&self, start: ElfAddress) -> bool {
        self.symbols().shared.binary_search(&start).is_ok()
    }

    /// Every place that has been tried so far. Those for one part are in the order of the search.
    pub fn attempts(&self) -> Vec<Attempt> {
        let mut attempts = self.files.finder.trail().attempts.clone();
        // Threads and batches may each have looked for the same split DWARF, in any order.
        attempts.sort_by_key(|attempt| (attempt.part != "image", attempt.part.clone()));
        let mut seen = std::collections::HashSet::new();
        attempts.retain(|attempt| seen.insert((attempt.part.clone(), attempt.place.clone())));
        attempts
    }

    /// The function at `address`, and the addresses around it that give the same answer.
    ///
    /// A name from the log wins over a file's, and any name over bounds without one.
    pub fn function_at(&self, address: ElfAddress) -> (Option<Function<'_>>, Range<ElfAddress>) {
        let mut same = ElfAddress(0)..ElfAddress(u64::MAX);
        for source in 0..4 {
            let (function, range) = match source {
                0 => self.logged[0].find(address),
                1 => self.symbols().functions.find(address),
                2 => self.logged[1].find(address),
                _ => self.unwind_ranges().find(address),
            };
            same = same.start.max(range.start)..same.end.min(range.end);
            if function.is_some() {
                return (function, same);
            }
        }
        (None, same)
    }

    /// Reads now what [`Self::function_at`] needs, so that the files may change afterwards.
    pub fn load_functions(&self) {
        self.symbols();
        self.unwind_ranges();
    }

    /// For each address its source frames, innermost first: the inlined functions, then the one
    /// that holds them. Each call indexes the DWARF anew, so ask for many addresses at once.
    pub fn source_frames(&self, addresses: &[ElfAddress]) -> Vec<Vec<SourceFrame>> {
        self.frames_for(addresses, false)
    }

    /// The same as a compiler's profile has them: with discriminators, and names just as DWARF's.
    pub fn compiler_frames(&self, addresses: &[ElfAddress]) -> Vec<Vec<SourceFrame>> {
        self.frames_for(addresses, true)
    }

    /// The functions and variables that its symbol tables define, by address.
    pub fn linked_symbols(&self) -> Vec<LinkedSymbol<'_>> {
        self.origin().map_or(Vec::new(), |origin| names::linked_symbols(&self.files(), origin))
    }

    fn frames_for(&self, addresses: &[ElfAddress], is_for_compiler: bool) -> Vec<Vec<SourceFrame>> {
        let (Some(debug), Some(origin)) = (self.dwarf_file(), self.origin()) else {
            let go = self.go_table();
            return addresses
                .iter()
                .map(|&at| go.as_ref().and_then(|go| go.frames(at)).unwrap_or_default())
                .collect();
        };
        let in_file = addresses.iter().map(|address| ElfAddress(address.0.wrapping_add(origin)));
        dwarf::source_frames(
            &self.files.finder,
            debug,
            &in_file.collect::<Vec<_>>(),
            is_for_compiler,
        )
    }

    /// What its file calls `address`. That differs for a Linux kernel, which moves at each boot.
    pub fn file_address(&self, address: ElfAddress) -> Option<ElfAddress> {
        Some(ElfAddress(address.0.wrapping_add(self.origin()?)))
    }

    fn main(&self) -> Option<&Found> {
        self.files
            .main
            .get_or_init(|| self.has_files().then(|| self.files.finder.image())?)
            .as_ref()
    }

    fn debug(&self) -> Option<&Found> {
        let find = || {
            let is_needed = self.has_files() && !self.main().is_some_and(|m| m.file.has_dwarf());
            is_needed.then(|| self.files.finder.debug_file(self.main()))?
        };
        self.files.debug.get_or_init(find).as_ref()
    }

    fn go_table(&self) -> Option<GoTable<'_>> {
        GoTable::find(&self.main()?.file)
    }

    fn has_files(&self) -> bool {
        !matches!(self.identity().role, Role::Anonymous(_))
    }

    fn dwarf_file(&self) -> Option<&Found> {
        self.debug().or(self.main()).filter(|found| found.file.has_dwarf())
    }

    fn files(&self) -> Vec<&ElfFile> {
        [self.main(), self.debug()].into_iter().flatten().map(|found| &found.file).collect()
    }

    /// What to add to the image's addresses to get the file's.
    fn origin(&self) -> Option<u64> {
        *self.files.origin.get_or_init(|| match self.identity().origin_symbol.as_bytes() {
            [] => Some(0),
            name => self.files().into_iter().find_map(|file| names::symbol_value(file, name)),
        })
    }

    fn symbols(&self) -> &Symbols {
        self.files.symbols.get_or_init(|| match self.identity().role {
            // A log that names any of this code has all that the process's map file said.
            Role::Anonymous(_) if self.has_logged_functions() => Symbols::default(),
            Role::Anonymous(pid) => {
                let map = self.files.finder.perf_map(pid).unwrap_or_default();
                Symbols { functions: FunctionTable::from_perf_map(&map), ..Symbols::default() }
            }
            _ => {
                let mut symbols = names::from_symbols(&self.files());
                let origin = self.origin().unwrap_or(0);
                symbols
                    .shared
                    .iter_mut()
                    .for_each(|start| start.0 = start.0.saturating_sub(origin));
                Symbols { functions: self.count_from_origin(symbols.functions), ..symbols }
            }
        })
    }

    fn unwind_ranges(&self) -> &FunctionTable {
        self.files.unwind_ranges.get_or_init(|| {
            self.count_from_origin(self.file().map(names::from_unwind_tables).unwrap_or_default())
        })
    }

    fn count_from_origin(&self, table: FunctionTable) -> FunctionTable {
        let origin = self.origin();
        if origin == Some(0) {
            return table;
        }
        let moved = table.iter().filter_map(|function| {
            Some(Function { start: ElfAddress(function.start.0.checked_sub(origin?)?), ..function })
        });
        moved.collect()
    }
}
