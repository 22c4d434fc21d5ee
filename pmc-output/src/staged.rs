//! Outputs that appear under their names only when they are whole.

use std::fs::{File, Permissions};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use crate::place::{Place, folder_of};
use crate::unfinished::Unfinished;
use crate::{Error, Kind, Plan, content, mode};

const BUFFER_SIZE: usize = 64 << 10;

/// An output that has passed its checks, and has not been opened.
#[derive(Clone, Debug)]
pub struct Target {
    name: PathBuf,
    place: Place,
    kind: Kind,
    /// What a new file in its folder gets.
    ordinary: Option<Permissions>,
}

impl Target {
    pub(crate) fn new(name: &Path, place: Place, kind: Kind) -> Result<Self, Error> {
        let mut ordinary = None;
        if let Place::File(path) = &place {
            // A trial shows now that the folder takes files, and what its umask or ACL allows.
            let (trial, _unfinished) =
                create_beside(path, mode::ORDINARY).map_err(Error::writing(name))?;
            ordinary = Some(trial.metadata().map_err(Error::writing(name))?.permissions());
        }
        Ok(Self { name: name.into(), place, kind, ordinary })
    }

    /// Its name as it was given.
    pub fn name(&self) -> &Path {
        &self.name
    }

    /// The regular file that the name leads to; `None` for a stream.
    pub fn file(&self) -> Option<&Path> {
        match &self.place {
            Place::File(path) => Some(path),
            Place::Stream(_) => None,
        }
    }

    /// Starts the new content. A stream is written directly.
    pub fn stage(self) -> Result<OutputFile, Error> {
        let opened = match &self.place {
            // Nobody else may open it before it is known what it holds.
            Place::File(path) => {
                create_beside(path, mode::PRIVATE).map(|(file, staged)| (file, Some(staged)))
            }
            Place::Stream(stream) => stream.open().map(|file| (file, None)),
        };
        let (file, staged) = opened.map_err(Error::writing(&self.name))?;
        Ok(OutputFile {
            sink: BufWriter::with_capacity(BUFFER_SIZE, file),
            staged,
            is_private: self.kind != Kind::Report,
            target: self,
        })
    }
}

fn create_beside(path: &Path, mode: u32) -> io::Result<(File, Unfinished)> {
    Unfinished::create(|| {
        let mut builder = tempfile::Builder::new();
        builder.prefix(".pmc-");
        // Unlike `tempfile_in`, this leaves the temporary name, which says nothing, out of errors.
        Ok(builder.make_in(folder_of(path), |name| mode::create_new(name, mode))?.keep()?)
    })
}

/// An output that is being written. If it is dropped without a commit, what was there stays.
#[derive(Debug)]
pub struct OutputFile {
    sink: BufWriter<File>,
    staged: Option<Unfinished>,
    target: Target,
    is_private: bool,
}

impl OutputFile {
    /// Checks and starts a report whose name is known only late, such as one of many in a folder.
    pub fn create(path: &Path, is_private: bool) -> Result<Self, Error> {
        let mut file = Plan::default().output(path, Kind::Report)?.stage()?;
        file.is_private = is_private;
        Ok(file)
    }

    /// Lets only its owner read it. Logs and archives are always private.
    pub fn make_private(&mut self) {
        self.is_private = true;
    }

    /// Puts the file in place. One that is not private has the mode of the file that it replaces.
    pub fn commit(mut self) -> Result<(), Error> {
        let Target { name, place, kind, ordinary } = self.target;
        self.sink.flush().map_err(Error::writing(&name))?;
        let (Some(staged), Place::File(path)) = (self.staged, place) else { return Ok(()) };
        // A recorder may have taken the name since the first check.
        if path.is_file() {
            content::check_path(&name, kind)?;
        }
        let permissions = path.metadata().map(|old| old.permissions()).ok().or(ordinary);
        if let Some(permissions) = permissions.filter(|_| !self.is_private) {
            // Some file systems have no modes.
            _ = self.sink.get_ref().set_permissions(permissions);
        }
        drop(self.sink);
        staged.rename(&path).map_err(Error::writing(&name))
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.sink.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}
