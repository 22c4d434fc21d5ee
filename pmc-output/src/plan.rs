//! The files of one run, none of which may be another.

use std::path::{Path, PathBuf};

use crate::place::{Identity, Place, Stream};
use crate::{Error, Kind, LiveFile, LiveOptions, Standard, Target, content};

/// The inputs and outputs of one run. Each output is checked against all that came before it.
#[derive(Debug, Default)]
pub struct Plan {
    claims: Vec<Claim>,
}

#[derive(Debug)]
struct Claim {
    name: String,
    identity: Identity,
    usage: Usage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Usage {
    Input,
    /// Text through an open descriptor. Several may share a file, as after `2>&1`.
    Text,
    Output,
}

impl Plan {
    /// Adds a file that the run reads. `-` is standard input.
    pub fn input(&mut self, path: &Path) {
        let (name, place) = if path == Path::new("-") {
            (Standard::Input.name().into(), Ok(Place::Stream(Stream::Standard(Standard::Input))))
        } else {
            (path.display().to_string(), Place::of(path))
        };
        if let Some(identity) = place.ok().and_then(|place| place.identity()) {
            self.claims.push(Claim { name, identity, usage: Usage::Input });
        }
    }

    /// Checks a standard stream that the run writes to, as it may be redirected to a file.
    pub fn standard(&mut self, stream: Standard, kind: Kind) -> Result<(), Error> {
        self.claim(stream.name().into(), &Place::Stream(Stream::Standard(stream)), kind)
    }

    /// Checks an output that is to appear when it is whole. Nothing is changed yet.
    pub fn output(&mut self, path: &Path, kind: Kind) -> Result<Target, Error> {
        Target::new(path, self.check(path, kind)?, kind)
    }

    /// Checks and locks an output that is to be written in place. Its content is not changed yet.
    pub fn live(&mut self, path: &Path, options: LiveOptions) -> Result<LiveFile, Error> {
        let place = self.check(path, options.kind)?;
        let previous = match &place {
            Place::File(file) if options.keeps_previous => {
                self.place_for_previous(file, options)?
            }
            _ => None,
        };
        let file = LiveFile::open(path, &place, previous, options)?;
        // A new file now has a number, by which its other names will be known.
        if let Some(identity) = place.identity().filter(|_| matches!(place, Place::File(_))) {
            let name = path.display().to_string();
            self.claims.push(Claim { name, identity, usage: Usage::Output });
        }
        Ok(file)
    }

    /// `FILE.old`, unless `file` holds nothing to keep.
    fn place_for_previous(
        &mut self,
        file: &Path,
        options: LiveOptions,
    ) -> Result<Option<PathBuf>, Error> {
        if !file.metadata().is_ok_and(|metadata| metadata.len() > 0) {
            return Ok(None);
        }
        let mut name = file.as_os_str().to_owned();
        name.push(".old");
        match self.check(name.as_ref(), options.kind)? {
            Place::File(previous) => Ok(Some(previous)),
            Place::Stream(_) => Err(Error::NotAFile { path: name.into() }),
        }
    }

    fn check(&mut self, path: &Path, kind: Kind) -> Result<Place, Error> {
        let place = Place::of(path).map_err(Error::writing(path))?;
        self.claim(path.display().to_string(), &place, kind)?;
        if matches!(place, Place::File(_)) {
            content::check_path(path, kind)?;
        }
        Ok(place)
    }

    fn claim(&mut self, name: String, place: &Place, kind: Kind) -> Result<(), Error> {
        let Some(identity) = place.identity() else { return Ok(()) };
        let is_text = kind == Kind::Report && matches!(place, Place::Stream(_));
        let clashes =
            |claim: &&Claim| claim.identity == identity && !(is_text && claim.usage == Usage::Text);
        match self.claims.iter().find(clashes) {
            Some(claim) if claim.usage == Usage::Input => {
                Err(Error::IsInput { output: name, input: claim.name.clone() })
            }
            Some(claim) => Err(Error::IsOtherOutput { output: name, other: claim.name.clone() }),
            None => {
                let usage = if is_text { Usage::Text } else { Usage::Output };
                self.claims.push(Claim { name, identity, usage });
                Ok(())
            }
        }
    }
}
