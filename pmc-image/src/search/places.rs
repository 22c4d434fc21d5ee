//! The places where each kind of file may be, in the order in which they are tried.

use std::path::{Path, PathBuf};

use super::root::{self, split};
use super::{Found, Identity, Role, Search};

const DEBUG_ROOT: &[u8] = b"/usr/lib/debug/";

/// A path, and the folder that it is resolved in.
#[derive(Clone, Debug)]
pub(super) struct Place {
    root: PathBuf,
    path: Vec<u8>,
    /// Whether links may lead out of `root`, as they may from a folder that is no sysroot.
    is_plain_folder: bool,
}

impl Place {
    pub fn resolve(&self) -> PathBuf {
        if !self.is_plain_folder {
            return root::resolve(&self.root, &self.path);
        }
        let (folder, name) = split(&self.path);
        match str::from_utf8(name) {
            Ok(name) if name != ".." && !name.contains(['\\', ':']) => {
                root::resolve(&self.root, folder).join(name)
            }
            _ => root::resolve(&self.root, &self.path),
        }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn is_on_host(&self) -> bool {
        self.root == Path::new("/")
    }

    fn with_path(&self, parts: &[&[u8]]) -> Self {
        Self { path: parts.concat(), ..self.clone() }
    }
}

fn in_folder(folder: &Path, path: &[u8]) -> Place {
    Place { root: folder.into(), path: path.into(), is_plain_folder: true }
}

fn build_id_path(build_id: &[u8], suffix: &str) -> Option<Vec<u8>> {
    let (first, rest) = build_id.split_first()?;
    Some(format!(".build-id/{first:02x}/{}{suffix}", hex::encode(rest)).into_bytes())
}

impl Search {
    pub(super) fn in_roots(&self, identity: &Identity, path: &[u8]) -> Vec<Place> {
        // An archive comes from elsewhere, so only a file that can be checked may be the host's.
        let may_use_host = self.archive.is_none() || identity.is_verifiable();
        let host = (self.sysroots.is_empty() && may_use_host).then(|| PathBuf::from("/"));
        let place = |root| Place { root, path: path.into(), is_plain_folder: false };
        self.sysroots.iter().cloned().chain(host).map(place).collect()
    }

    fn in_debug_dirs(&self, path: &[u8]) -> impl Iterator<Item = Place> {
        self.debug_dirs.iter().map(move |folder| in_folder(folder, path))
    }

    fn by_build_id(&self, identity: &Identity, build_id: &[u8], suffix: &str) -> Vec<Place> {
        let Some(path) = build_id_path(build_id, suffix) else { return Vec::new() };
        let mut places = self.in_roots(identity, &[DEBUG_ROOT, &path].concat());
        places.extend(self.in_debug_dirs(&path));
        places
    }

    pub(super) fn mapped_source_places(&self, path: &str) -> Vec<Place> {
        let place = |(from, to): &(String, PathBuf)| {
            Some(in_folder(to, path.strip_prefix(from)?.as_bytes()))
        };
        self.source_map.iter().filter_map(place).collect()
    }

    /// Where the image may be under its own name.
    fn by_name(&self, identity: &Identity) -> Vec<Place> {
        let name = identity.base_name();
        let mut places = Vec::new();
        for folder in self.kernel_dirs.iter().filter(|_| identity.role == Role::Kernel) {
            let name = if name == b"[kernel]" { b"vmlinux" } else { name };
            let logged = folder.as_os_str().as_encoded_bytes();
            let inside = self.sysroots.iter().filter(|root| root::resolve(root, logged).is_dir());
            let path = [logged, b"/", name].concat();
            match inside.into_iter().next().filter(|_| logged.starts_with(b"/")) {
                Some(root) => {
                    places.push(Place { root: root.clone(), path, is_plain_folder: false })
                }
                None => places.push(in_folder(folder, name)),
            }
        }
        if !identity.is_file() {
            return places;
        }
        if identity.role == Role::Kernel && name == identity.path {
            for folder in ["/boot/kernel/", "/boot/modules/"] {
                places.extend(self.in_roots(identity, &[folder.as_bytes(), name].concat()));
            }
        } else {
            places.extend(self.in_roots(identity, &identity.path));
        }
        places
    }

    pub(super) fn image_places(&self, identity: &Identity) -> Vec<Place> {
        let mut places = self.by_name(identity);
        places.extend(self.by_build_id(identity, &identity.build_id, ""));
        let name = if identity.path == b"[vdso]" { "/vdso" } else { "/elf" };
        places.extend(self.in_perf_caches(&identity.build_id, name));
        places
    }

    /// perf's cache has a folder for each build. Before perf 5.11, it padded short ids.
    pub(super) fn in_perf_caches(&self, build_id: &[u8], name: &str) -> Vec<Place> {
        let is_short = (1..20).contains(&build_id.len());
        let padded = is_short.then(|| [build_id, &[0; 20][build_id.len()..]].concat());
        let paths = [Some(build_id), padded.as_deref()].map(|id| build_id_path(id?, name));
        let caches = self.debug_dirs.iter().chain(&self.perf_cache);
        let places =
            caches.flat_map(|cache| paths.iter().flatten().map(move |path| in_folder(cache, path)));
        // Most folders are no such cache, and would only lengthen the list of places.
        places.filter(|place| place.resolve().exists()).collect()
    }

    pub(super) fn debug_places(
        &self,
        identity: &Identity,
        build_id: &[u8],
        image: Option<&Found>,
    ) -> Vec<Place> {
        let mut places = self.by_build_id(identity, build_id, ".debug");
        places.extend(self.in_perf_caches(build_id, "/debug"));
        // Where the image was found comes first: the other homes may hold other builds.
        let mut homes = self.by_name(identity);
        homes.splice(0..0, image.and_then(|image| image.place.clone()));
        let link = image.and_then(|image| image.file.debug_link()).map(|(name, _)| name);

        for home in &homes {
            let (folder, name) = split(&home.path);
            if let Some(link) = link {
                places.extend((link != name).then(|| home.with_path(&[folder, link])));
                places.push(home.with_path(&[folder, b".debug/", link]));
                places.push(home.with_path(&[DEBUG_ROOT, folder, link]));
            }
            places.push(home.with_path(&[&home.path, b".debug"]));
            places.push(home.with_path(&[DEBUG_ROOT, &home.path, b".debug"]));
            places.push(home.with_path(&[&home.path, b".symbols"]));
        }
        let name = identity.base_name();
        let names = [link.map(<[u8]>::to_vec), Some([name, b".debug"].concat()), Some(name.into())];
        let folders = homes.iter().map(|home| split(&home.path).0);
        let folders: Vec<_> = [split(&identity.path).0].into_iter().chain(folders).collect();
        for name in names.iter().flatten().filter(|_| identity.is_file()) {
            for folder in folders.iter().chain([&&b""[..]]) {
                places.extend(self.in_debug_dirs(&[folder, &name[..]].concat()));
            }
        }
        places
    }

    /// Where a file may be that the debug file `from` names by `path`, and perhaps by `build_id`.
    pub(super) fn linked_places(
        &self,
        identity: &Identity,
        path: &[u8],
        build_id: &[u8],
        from: &Found,
    ) -> Vec<Place> {
        let name = split(path).1;
        let mut places = self.by_build_id(identity, build_id, ".debug");
        if path.starts_with(b"/") {
            // What is linked is matched by an id, so the host's own copy is as good as any.
            let checked = Identity { checksum: Some(0), ..Identity::default() };
            places.extend(self.in_roots(&checked, path));
            places.extend(self.in_debug_dirs(path.strip_prefix(DEBUG_ROOT).unwrap_or(path)));
        }
        if let Some(home) = &from.place {
            let folder = split(&home.path).0;
            places.extend((!path.starts_with(b"/")).then(|| home.with_path(&[folder, path])));
            places.push(home.with_path(&[folder, name]));
        }
        places.extend(self.in_debug_dirs(name));
        places
    }
}
