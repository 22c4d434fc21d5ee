//! Outputs that are written in place, so that they can be read while they grow and after a crash.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use crate::place::{Identity, Place};
use crate::unfinished::Unfinished;
use crate::{Error, Kind, content, mode};

/// How a [`LiveFile`] is to be written.
#[derive(Clone, Copy, Debug)]
pub struct LiveOptions {
    /// What it will hold.
    pub kind: Kind,
    /// Whether only its owner may read it.
    pub is_private: bool,
    /// Whether the first write renames a file that is not empty to `NAME.old`.
    pub keeps_previous: bool,
}

/// An output without a buffer. A regular file is locked for as long as this lives, and keeps its
/// old content until the first write. A new one is removed again if nothing is written.
#[derive(Debug)]
pub struct LiveFile {
    /// Dropped first, so that the file goes while it is still locked.
    created: Option<Unfinished>,
    file: File,
    /// `None` for a stream.
    regular: Option<Regular>,
}

#[derive(Debug)]
struct Regular {
    name: PathBuf,
    path: PathBuf,
    previous: Option<PathBuf>,
    options: LiveOptions,
    is_new: bool,
    has_begun: bool,
}

impl LiveFile {
    pub(crate) fn open(
        name: &Path,
        place: &Place,
        previous: Option<PathBuf>,
        options: LiveOptions,
    ) -> Result<Self, Error> {
        let path = match place {
            Place::File(path) => path.clone(),
            Place::Stream(stream) => {
                return stream.open().map(Self::from).map_err(Error::writing(name));
            }
        };
        let is_new = !path.exists();
        let regular =
            Regular { name: name.into(), path, previous, options, is_new, has_begun: false };
        if is_new {
            let (file, created) = regular.create()?;
            return Ok(Self { created: Some(created), file, regular: Some(regular) });
        }
        Ok(Self { created: None, file: regular.open_existing()?, regular: Some(regular) })
    }

    /// The open file, for asking whether it is a terminal.
    pub fn as_file(&self) -> &File {
        &self.file
    }

    /// Lets only its owner read what is written from now on. A stream stays as it is.
    pub fn make_private(&mut self) -> Result<(), Error> {
        let Some(regular) = &mut self.regular else { return Ok(()) };
        regular.options.is_private = true;
        if regular.has_begun { regular.apply_mode(&self.file) } else { Ok(()) }
    }

    /// Gives up the old content, as the first write does. A run that has succeeded without writing
    /// anything calls this.
    pub fn begin(&mut self) -> Result<(), Error> {
        let Some(regular) = self.regular.as_mut().filter(|regular| !regular.has_begun) else {
            return Ok(());
        };
        // Its owner could read another user's file whatever its mode, so that makes way too.
        let is_foreign = regular.options.is_private && !regular.is_new && !mode::is_own(&self.file);
        if regular.previous.is_some() || is_foreign {
            if let Some(previous) = &regular.previous {
                content::check_path(previous, regular.options.kind)?;
                fs::rename(&regular.path, previous).map_err(Error::writing(previous))?;
            } else {
                fs::remove_file(&regular.path).map_err(Error::writing(&regular.name))?;
            }
            regular.previous = None;
            regular.is_new = true;
            let (file, created) = regular.create()?;
            self.file = file;
            self.created = Some(created);
        }
        regular.apply_mode(&self.file)?;
        self.file
            .set_len(0)
            .and_then(|()| self.file.rewind())
            .map_err(Error::writing(&regular.name))?;
        regular.has_begun = true;
        if let Some(created) = self.created.take() {
            created.keep();
        }
        Ok(())
    }
}

impl Regular {
    fn create(&self) -> Result<(File, Unfinished), Error> {
        let mode = if self.options.is_private { mode::PRIVATE } else { mode::ORDINARY };
        let create = || Ok((mode::create_new(&self.path, mode)?, self.path.clone()));
        let (file, created) = Unfinished::create(create).map_err(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => Error::Locked { path: self.name.clone() },
            _ => Error::writing(&self.name)(error),
        })?;
        if let Err(error) = self.lock(&file) {
            // It is now the other recorder's.
            created.keep();
            return Err(error);
        }
        Ok((file, created))
    }

    fn open_existing(&self) -> Result<File, Error> {
        let file = File::options().read(true).write(true).open(&self.path);
        let file = file.map_err(Error::writing(&self.name))?;
        self.lock(&file)?;
        // Only what is seen under the lock is certain.
        content::check_file(&file, &self.name, self.options.kind)?;
        if self.options.is_private && self.previous.is_none() {
            // Setting the mode that it has shows, before the run, whether its mode can be set.
            let trial = file.metadata().and_then(|old| file.set_permissions(old.permissions()));
            trial.or_else(|error| self.refuse_if_open_to_others(&file, error))?;
        }
        Ok(file)
    }

    fn lock(&self, file: &File) -> Result<(), Error> {
        content::refuse_if_locked(file.try_lock(), &self.name)?;
        // Another recorder may have renamed it between the opening and the lock.
        if Identity::of_file(file) != Identity::of_path(&self.path) {
            return Err(Error::Locked { path: self.name.clone() });
        }
        Ok(())
    }

    fn apply_mode(&self, file: &File) -> Result<(), Error> {
        if !self.options.is_private {
            return Ok(());
        }
        mode::make_private(file).or_else(|error| self.refuse_if_open_to_others(file, error))
    }

    /// A new file whose mode cannot be set lies in a file system without modes.
    fn refuse_if_open_to_others(&self, file: &File, source: io::Error) -> Result<(), Error> {
        if self.is_new || mode::is_private(file) {
            return Ok(());
        }
        Err(Error::NotPrivate { path: self.name.clone(), source })
    }
}

/// Takes a pipe, a socket or another open stream as it is.
impl From<File> for LiveFile {
    fn from(file: File) -> Self {
        Self { created: None, file, regular: None }
    }
}

impl Write for LiveFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.begin().map_err(io::Error::other)?;
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
