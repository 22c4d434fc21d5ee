//! Where a name leads, and whether two names lead to one file.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

const MAX_LINKS: usize = 40;

/// One of the process's standard streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Standard {
    Input,
    Output,
    Error,
}

impl Standard {
    /// What messages call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Input => "standard input",
            Self::Output => "standard output",
            Self::Error => "standard error",
        }
    }

    /// Another handle on it, which shares its position.
    pub fn duplicate(self) -> io::Result<File> {
        #[cfg(unix)]
        fn duplicate(stream: impl std::os::fd::AsFd) -> io::Result<File> {
            Ok(stream.as_fd().try_clone_to_owned()?.into())
        }
        #[cfg(windows)]
        fn duplicate(stream: impl std::os::windows::io::AsHandle) -> io::Result<File> {
            Ok(stream.as_handle().try_clone_to_owned()?.into())
        }
        match self {
            Self::Input => duplicate(io::stdin()),
            Self::Output => duplicate(io::stdout()),
            Self::Error => duplicate(io::stderr()),
        }
    }
}

/// Where an output goes.
#[derive(Clone, Debug)]
pub enum Place {
    /// A regular file, which may not exist yet, by an absolute path without symbolic links.
    File(PathBuf),
    Stream(Stream),
}

/// What is written to as it is, and never truncated or replaced.
#[derive(Clone, Debug)]
pub enum Stream {
    Standard(Standard),
    /// A device, a FIFO or another open descriptor.
    Named(PathBuf),
}

impl Stream {
    pub fn open(&self) -> io::Result<File> {
        match self {
            Self::Standard(stream) => stream.duplicate(),
            // Linux opens the file behind a descriptor anew, at its start.
            Self::Named(path) => File::options().write(true).append(path.is_file()).open(path),
        }
    }
}

impl Place {
    /// Follows links one at a time, as the last may dangle and any may name a descriptor.
    pub fn of(name: &Path) -> io::Result<Self> {
        if cfg!(windows) && is_windows_device(name) {
            return Ok(Self::Stream(Stream::Named(name.into())));
        }
        // The kernel may forbid following a link that another user has planted in /tmp.
        if let Err(error) = name.metadata()
            && error.kind() == io::ErrorKind::PermissionDenied
        {
            return Err(error);
        }
        let mut path = name.to_owned();
        for _ in 0..MAX_LINKS {
            let ends_in_slash = path.as_os_str().as_encoded_bytes().ends_with(b"/");
            let Some(file_name) = path.file_name().filter(|_| !ends_in_slash) else {
                return Err(io::ErrorKind::IsADirectory.into());
            };
            let folder = folder_of(&path).canonicalize()?;
            path = folder.join(file_name);
            if let Some(stream) = descriptor(&path) {
                return Ok(Self::Stream(stream));
            }
            match path.symlink_metadata() {
                Ok(found) if found.is_symlink() => path = folder.join(path.read_link()?),
                Ok(found) if found.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
                Ok(found) if !found.is_file() => return Ok(Self::Stream(Stream::Named(path))),
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => return Ok(Self::File(path)),
            }
        }
        Err(io::Error::other("too many levels of symbolic links"))
    }

    /// `None` for what any number of outputs may share, such as a terminal or `/dev/null`.
    pub fn identity(&self) -> Option<Identity> {
        match self {
            Self::File(path) => Identity::of_path(path).or_else(|| {
                let folder = number_of_path(folder_of(path))?;
                Some(Identity::Absent { folder, name: fold_case(path.file_name()?.into()) })
            }),
            // On the BSDs these are devices, and only opening one leads to its file.
            Self::Stream(stream @ Stream::Named(path)) if path.starts_with("/dev/fd") => {
                Identity::of_file(&File::open(path).or_else(|_| stream.open()).ok()?)
            }
            Self::Stream(Stream::Named(path)) => Identity::of_path(path),
            Self::Stream(Stream::Standard(stream)) => Identity::of_file(&stream.duplicate().ok()?),
        }
    }
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The descriptor that `path` names, if it does. Its folder has no symbolic links.
fn descriptor(path: &Path) -> Option<Stream> {
    let folder = folder_of(path);
    let is_own = folder == Path::new("/dev/fd")
        || folder == Path::new(&format!("/proc/{}/fd", std::process::id()));
    if path == Path::new("/dev/stdout") || is_own && path.ends_with("1") {
        Some(Stream::Standard(Standard::Output))
    } else if path == Path::new("/dev/stderr") || is_own && path.ends_with("2") {
        Some(Stream::Standard(Standard::Error))
    } else if is_own || folder.starts_with("/proc") && folder.ends_with("fd") {
        Some(Stream::Named(path.into()))
    } else {
        None
    }
}

fn is_windows_device(name: &Path) -> bool {
    std::path::absolute(name)
        .is_ok_and(|path| path.as_os_str().as_encoded_bytes().starts_with(br"\\.\"))
}

/// The usual file systems of macOS and Windows take `a` and `A` for one name.
fn fold_case(name: OsString) -> OsString {
    if cfg!(any(target_os = "macos", windows)) { name.to_ascii_lowercase() } else { name }
}

/// A device, and a file's number on it.
type FileNumber = (u64, u64);

/// Equal for all the names of one regular file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Identity {
    Existing(FileNumber),
    Absent { folder: FileNumber, name: OsString },
}

impl Identity {
    pub fn of_path(path: &Path) -> Option<Self> {
        if path.is_file() { number_of_path(path).map(Self::Existing) } else { None }
    }

    pub fn of_file(file: &File) -> Option<Self> {
        if file.metadata().ok()?.is_file() {
            number_of_file(file).map(Self::Existing)
        } else {
            None
        }
    }
}

#[cfg(unix)]
fn number(metadata: std::fs::Metadata) -> FileNumber {
    use std::os::unix::fs::MetadataExt;
    (metadata.dev(), metadata.ino())
}

#[cfg(unix)]
fn number_of_path(path: &Path) -> Option<FileNumber> {
    path.metadata().ok().map(number)
}

#[cfg(unix)]
fn number_of_file(file: &File) -> Option<FileNumber> {
    file.metadata().ok().map(number)
}

#[cfg(windows)]
fn number_of_path(path: &Path) -> Option<FileNumber> {
    number_of_file(winapi_util::Handle::from_path_any(path).ok()?.as_file())
}

#[cfg(windows)]
fn number_of_file(file: &File) -> Option<FileNumber> {
    let information = winapi_util::file::information(file).ok()?;
    Some((information.volume_serial_number(), information.file_index()))
}
