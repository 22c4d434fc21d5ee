//! The images that a log names.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use pmc_image::{
    Call, ElfAddress, ElfFile, FrameKind, Function, Identity, Image, ImageCache, LoggedFrames,
    Role, Search,
};
use pmclog_format::extension::{self, Frames, ImageBytes, ImageInfo, ImageKind, Symbol, Symbols};

use super::timed_code::TimedCode;

/// Stands for one image of a log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LoggedImageId(pub(crate) u32);

/// An image, and what was learnt while its mappings were placed.
#[derive(Debug)]
pub struct LoggedImage {
    /// Its files and names.
    pub image: Arc<Image>,
    /// The number by which the log's extensions know it.
    pub logged_id: Option<u32>,
    /// Whether the end of one of its mappings is a guess.
    pub has_guessed_extent: bool,
    /// Whether the address at which it was loaded was inferred from the samples.
    pub has_inferred_base: bool,
    /// Why its file, though found, gives no names to some or all of its mappings.
    pub unplaced: Option<String>,
    /// The ELF address at which its first mapping starts, if the log states that.
    pub(crate) first_mapped: Option<ElfAddress>,
    pub(crate) timed_code: TimedCode,
    symbols: Vec<Symbol>,
    frames: LoggedFrames,
    bytes: Option<ElfFile>,
}

#[derive(Debug)]
pub struct Images {
    pub list: Vec<LoggedImage>,
    pub search: Arc<Search>,
    cache: Option<Arc<ImageCache>>,
    /// What holds for every image of the log.
    pub common: Identity,
    pub kernel_build_id: Vec<u8>,
    /// How often any of them has been mapped.
    pub mappings: u64,
    /// The stamps at which a generated function took its place, in order.
    pub compilations: Vec<u64>,
    /// For a stock log, when each process that has a perf map began.
    pub process_starts: HashMap<i32, SystemTime>,
    by_path: HashMap<Role, HashMap<Vec<u8>, LoggedImageId>>,
    by_logged_id: HashMap<u32, LoggedImageId>,
    by_build: HashMap<Identity, LoggedImageId>,
    /// The images that have gained names or bytes since [`Self::refresh`].
    stale: Vec<LoggedImageId>,
    /// The ids of forgotten images, which new ones take.
    free: Vec<LoggedImageId>,
}

impl std::ops::Index<LoggedImageId> for Images {
    type Output = LoggedImage;

    fn index(&self, id: LoggedImageId) -> &LoggedImage {
        &self.list[id.0 as usize]
    }
}

impl std::ops::IndexMut<LoggedImageId> for Images {
    fn index_mut(&mut self, id: LoggedImageId) -> &mut LoggedImage {
        &mut self.list[id.0 as usize]
    }
}

impl Images {
    pub fn new(search: Search, cache: Option<Arc<ImageCache>>) -> Self {
        Self {
            list: Vec::new(),
            search: Arc::new(search),
            cache,
            common: Identity::default(),
            kernel_build_id: Vec::new(),
            mappings: 0,
            compilations: Vec::new(),
            process_starts: HashMap::default(),
            by_path: HashMap::default(),
            by_logged_id: HashMap::default(),
            by_build: HashMap::default(),
            stale: Vec::new(),
            free: Vec::new(),
        }
    }

    /// The image of which the log has only a path.
    pub fn by_path(&mut self, path: &[u8], role: Role) -> LoggedImageId {
        if let Some(&id) = self.by_path.get(&role).and_then(|paths| paths.get(path)) {
            return id;
        }
        let mut identity = self.identity(path, role);
        if role == Role::Kernel && identity.base_name() == b"kernel" {
            identity.build_id = self.kernel_build_id.clone();
        }
        if let Role::Anonymous(pid) = role {
            identity.generated_since = self.process_starts.get(&pid).copied();
        }
        let id = self.add(identity, None);
        self.by_path.entry(role).or_default().insert(path.to_vec(), id);
        id
    }

    pub fn by_logged_id(&self, id: u32) -> Option<LoggedImageId> {
        self.by_logged_id.get(&id).copied()
    }

    /// The recorder declares a file anew for each way in which the kernel identifies it. With
    /// `joins_builds`, those of one path and build are one image.
    pub fn declare(&mut self, info: ImageInfo, joins_builds: bool) {
        let role = match info.kind {
            ImageKind::Kernel => Role::Kernel,
            ImageKind::Anonymous => Role::Anonymous(info.pid),
            _ => Role::User,
        };
        let mut identity = self.identity(&info.path, role);
        identity.build_id = info.build_id;
        identity.checksum = info.checksum;
        identity.origin_symbol = info.origin_symbol;
        identity.file_offset = info.file_offset;
        identity.was_replaced = info.was_replaced;
        identity.generated_since = (info.generated_since > 0)
            .then(|| SystemTime::UNIX_EPOCH + Duration::from_nanos(info.generated_since));
        let build = (joins_builds && identity.is_verifiable()).then(|| identity.clone());
        let known = build.as_ref().and_then(|build| self.by_build.get(build)).copied();
        let id = known.unwrap_or_else(|| self.add(identity, Some(info.id)));
        self.by_build.extend(build.map(|build| (build, id)));
        self.by_logged_id.insert(info.id, id);
    }

    pub fn add_symbols(&mut self, symbols: Symbols) {
        if let Some(id) = self.by_logged_id(symbols.image) {
            let stamps = symbols.symbols.iter().map(|symbol| symbol.since);
            self.compilations.extend(stamps.filter(|&stamp| stamp > 0));
            self[id].symbols.extend(symbols.symbols);
            self.stale.push(id);
        }
    }

    pub fn add_frames(&mut self, frames: Frames) {
        let Some(id) = self.by_logged_id(frames.image) else { return };
        let known = &mut self[id].frames;
        for run in frames.runs {
            let kind = match run.kind {
                extension::FrameKind::Framed => FrameKind::Framed,
                extension::FrameKind::Frameless => FrameKind::Frameless,
                extension::FrameKind::Outermost => FrameKind::Outermost,
                _ => continue,
            };
            let end = ElfAddress(run.address.saturating_add(run.size));
            known.kinds.insert(ElfAddress(run.address), (end, kind));
        }
        for site in frames.returns {
            let call = match site.kind {
                extension::CallKind::Absent => Call::Absent,
                extension::CallKind::Direct => Call::Direct(ElfAddress(site.target)),
                extension::CallKind::Signal => Call::Signal,
                _ => Call::Indirect,
            };
            known.calls.insert(ElfAddress(site.address), call);
        }
        self.stale.push(id);
    }

    pub fn forget(&mut self, logged_id: u32) {
        if let Some(id) = self.by_logged_id.remove(&logged_id) {
            self[id] = self.entry(Identity::default(), None);
            self.free.push(id);
        }
    }

    pub fn add_bytes(&mut self, file: ImageBytes) {
        if let Some(id) = self.by_logged_id(file.image) {
            self[id].bytes = ElfFile::from_bytes(file.bytes).ok();
            self.stale.push(id);
        }
    }

    /// Hands the images the names and bytes that have arrived for them.
    pub fn refresh(&mut self) {
        self.stale.sort_unstable();
        self.stale.dedup();
        self.compilations.sort_unstable();
        for id in self.stale.drain(..) {
            let entry = &mut self.list[id.0 as usize];
            if Arc::get_mut(&mut entry.image).is_none() {
                entry.image =
                    Image::new(entry.image.identity().clone(), self.search.clone()).into();
            }
            let Some(image) = Arc::get_mut(&mut entry.image) else { continue };
            let addresses;
            (entry.timed_code, addresses) = TimedCode::new(&entry.symbols);
            let functions = (entry.symbols.iter().zip(addresses)).map(|(symbol, address)| {
                Function::new(ElfAddress(address), symbol.size, &symbol.name)
            });
            image.set_logged_functions(&functions.collect::<Vec<_>>());
            image.set_logged_frames(entry.frames.clone());
            if let Some(file) = entry.bytes.clone() {
                image.set_file(file, "the log");
            }
        }
    }

    fn identity(&self, path: &[u8], role: Role) -> Identity {
        let mut identity = self.common.clone();
        identity.path = path.to_vec();
        identity.role = role;
        identity
    }

    fn add(&mut self, identity: Identity, logged_id: Option<u32>) -> LoggedImageId {
        let entry = self.entry(identity, logged_id);
        if let Some(id) = self.free.pop() {
            self[id] = entry;
            return id;
        }
        self.list.push(entry);
        LoggedImageId(self.list.len() as u32 - 1)
    }

    fn entry(&self, identity: Identity, logged_id: Option<u32>) -> LoggedImage {
        let image = match &self.cache {
            Some(cache) => cache.image(identity, self.search.clone()),
            None => Image::new(identity, self.search.clone()),
        };
        LoggedImage {
            image: image.into(),
            logged_id,
            has_guessed_extent: false,
            has_inferred_base: false,
            unplaced: None,
            first_mapped: None,
            timed_code: TimedCode::default(),
            symbols: Vec::new(),
            frames: LoggedFrames::default(),
            bytes: None,
        }
    }
}
