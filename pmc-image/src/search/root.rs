//! Resolves paths from a log inside a folder, as if that folder were `/`.

use std::path::{Path, PathBuf};

const MAX_LINKS: usize = 40;

/// Where `path` leads under `root`. Neither `..` nor a symbolic link can leave `root`.
pub fn resolve(root: &Path, path: &[u8]) -> PathBuf {
    let mut resolved = root.to_path_buf();
    let (mut depth, mut links) = (0, 0);
    let mut pending = components_reversed(path);
    while let Some(component) = pending.pop() {
        if component == b".." {
            if depth > 0 {
                resolved.pop();
                depth -= 1;
            }
            continue;
        }
        resolved.push(file_name(&component));
        depth += 1;
        let Ok(target) = resolved.read_link() else { continue };
        links += 1;
        if links > MAX_LINKS {
            // Left as it is, the host would follow the link from its own root.
            return root.join("(too many symbolic links)");
        }
        let target = target.as_os_str().as_encoded_bytes();
        if target.starts_with(b"/") {
            (resolved, depth) = (root.to_path_buf(), 0);
        } else {
            resolved.pop();
            depth -= 1;
        }
        pending.extend(components_reversed(target));
    }
    resolved
}

fn components_reversed(path: &[u8]) -> Vec<Vec<u8>> {
    let components = path.rsplit(|&byte| byte == b'/');
    components.filter(|name| !matches!(name, [] | [b'.'])).map(<[u8]>::to_vec).collect()
}

#[cfg(unix)]
fn file_name(bytes: &[u8]) -> &std::ffi::OsStr {
    std::os::unix::ffi::OsStrExt::from_bytes(bytes)
}

/// Here a backslash or a drive letter would start a path of its own.
#[cfg(not(unix))]
fn file_name(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).replace(['\\', ':'], "_")
}

/// The part of `path` up to and with its last slash, and the rest.
pub fn split(path: &[u8]) -> (&[u8], &[u8]) {
    path.split_at(path.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1))
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn nothing_leads_out_of_the_root() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path();
        std::fs::create_dir(root.join("usr")).unwrap();
        symlink("/usr", root.join("absolute")).unwrap();
        symlink("../../../../etc", root.join("usr/up")).unwrap();
        symlink("/loop", root.join("loop")).unwrap();
        assert_eq!(resolve(root, b"/absolute/x"), root.join("usr/x"));
        assert_eq!(resolve(root, b"/usr/up/passwd"), root.join("etc/passwd"));
        assert_eq!(resolve(root, b"/../../etc/./passwd"), root.join("etc/passwd"));
        assert!(resolve(root, b"/loop").symlink_metadata().is_err());
    }
}
