//! The names in a mapped file, which stay known after the file has been let go of.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;

use pmc_image::{ElfAddress, ElfFile, Identity, Image, Role, Search};
use pmclog_format::extension::{ImageInfo, ImageKind, Symbol};

use super::{NameSource, symbols_at};

/// Larger tables are read again if their file is mapped again.
const MAX_KEPT_BYTES: usize = 16 << 20;

/// Where a file was opened, and how it looked then.
pub struct Version {
    pub path: PathBuf,
    pub metadata: Metadata,
}

impl Version {
    pub fn is_same_as(&self, other: &Metadata) -> bool {
        let stamp = |m: &Metadata| (m.ino(), m.len(), m.mtime(), m.mtime_nsec());
        stamp(other) == stamp(&self.metadata)
    }

    /// Whether the very same file has been written to, so that its mapping cannot be trusted.
    pub fn is_overwritten(&self) -> bool {
        let is_same_file =
            |now: &Metadata| (now.dev(), now.ino()) == (self.metadata.dev(), self.metadata.ino());
        self.path.metadata().is_ok_and(|now| is_same_file(&now) && !self.is_same_as(&now))
    }

    pub fn is_replaced(&self) -> bool {
        self.path.metadata().is_ok_and(|now| now.ino() != self.metadata.ino())
    }
}

pub struct FileNames {
    image: Image,
    search: Arc<Search>,
    /// `None` for an image that exists only in memory.
    version: Option<Arc<Version>>,
    /// Settled when the first name is needed.
    is_usable: Option<bool>,
    bytes: Option<Vec<u8>>,
}

impl FileNames {
    pub fn new(
        info: &ImageInfo,
        file: ElfFile,
        version: Option<Arc<Version>>,
        search: Arc<Search>,
    ) -> Self {
        let role = if info.kind == ImageKind::Kernel { Role::Kernel } else { Role::User };
        let mut identity = Identity::new(&info.path, role);
        identity.ran_on_freebsd = cfg!(target_os = "freebsd");
        let bytes = version.is_none().then(|| file.bytes().to_vec());
        let mut image = Image::new(identity, search.clone());
        image.set_file(file, "the process");
        Self { image, search, version, is_usable: None, bytes }
    }
}

impl NameSource for FileNames {
    fn functions_at(&mut self, addresses: &[ElfAddress], _: bool) -> Option<Vec<Symbol>> {
        if self.is_usable.is_none() {
            self.image.file()?;
        }
        let is_overwritten =
            || self.version.as_ref().is_some_and(|version| version.is_overwritten());
        let is_usable = *self.is_usable.get_or_insert_with(|| {
            // What was read while the file changed may be of either build.
            !is_overwritten() && {
                self.image.load_functions();
                !is_overwritten()
            }
        });
        let image = is_usable.then_some(&self.image);
        Some(symbols_at(addresses, |address| image?.function_at(address).0))
    }

    fn image(&self) -> Option<&Image> {
        (self.is_usable == Some(true)).then_some(&self.image)
    }

    fn set_file(&mut self, file: Option<ElfFile>) {
        // The debug file that was found beside it is let go of too.
        if self.is_usable != Some(true) || self.image.size() > MAX_KEPT_BYTES {
            self.image = Image::new(self.image.identity().clone(), self.search.clone());
            self.is_usable = None;
        }
        if self.is_usable.is_some() || file.is_none() {
            self.image.close();
        }
        if let Some(file) = file {
            self.image.set_file(file, "the process");
        }
    }

    fn take_bytes(&mut self) -> Option<Vec<u8>> {
        self.bytes.take()
    }
}
