//! Source files, and which of them may be handed on.

use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::places::Place;
use super::{Identity, Search};
use crate::mapped;

impl Search {
    /// The content of the source file that DWARF calls `path`.
    pub fn source_file(&self, path: &str) -> Option<impl AsRef<[u8]> + use<>> {
        self.find_source(path, |_| true)
    }

    /// The same, but only from a folder that was given, or a file that every user may read. DWARF
    /// can name any file, and whoever built a sampled program chose its DWARF.
    pub fn shareable_source_file(&self, path: &str) -> Option<impl AsRef<[u8]> + use<>> {
        self.find_source(path, |place| {
            let Ok(file) = place.resolve().canonicalize() else { return false };
            let folder = place.root().canonicalize();
            folder.is_ok_and(|folder| !place.is_on_host() && file.starts_with(folder))
                || is_public(&file)
        })
    }

    /// The files of this host in which that source is looked for.
    pub fn source_places(&self, path: &str) -> Vec<PathBuf> {
        let mut places = self.mapped_source_places(path);
        places.extend(self.in_roots(&Identity::default(), path.as_bytes()));
        places.iter().map(Place::resolve).collect()
    }

    fn find_source(&self, path: &str, is_allowed: impl Fn(&Place) -> bool) -> Option<Bytes> {
        let open = |places: Vec<Place>| {
            let mut allowed = places.iter().filter(|place| is_allowed(place));
            allowed.find_map(|place| mapped::map_path(&place.resolve()).ok())
        };
        open(self.mapped_source_places(path))
            .or_else(|| self.archive.as_ref()?.source(path))
            .or_else(|| open(self.in_roots(&Identity::default(), path.as_bytes())))
    }
}

/// Whether every user may reach and read `file`, whose path is absolute and has no links.
#[cfg(unix)]
fn is_public(file: &Path) -> bool {
    use std::os::unix::fs::PermissionsExt;
    let allows = |path: &Path, bits: u32| {
        path.metadata().is_ok_and(|metadata| metadata.permissions().mode() & bits == bits)
    };
    allows(file, 0o044) && file.ancestors().skip(1).all(|folder| allows(folder, 0o011))
}

/// There are no modes to tell by.
#[cfg(not(unix))]
fn is_public(_: &Path) -> bool {
    false
}
