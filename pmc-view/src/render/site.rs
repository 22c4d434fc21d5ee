//! The code that a row is of, in a form that holds across inputs.

use clap::ValueEnum;
use pmc_output::text::base_name;
use pmc_profile::{Detail, LocationId, Profile, Table};
use serde_json::{Value, json};

use super::labels;

/// How finely code is told apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Grain {
    #[default]
    Function,
    Line,
    Address,
}

impl Grain {
    pub fn detail(self) -> Detail {
        match self {
            Self::Function => Detail::Function,
            Self::Line => Detail::Line,
            Self::Address => Detail::Address,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Site {
    pub name: String,
    pub image: Option<String>,
    pub address: Option<u64>,
    line: Option<(String, u32)>,
    which: Option<String>,
    is_named: bool,
}

impl Site {
    pub fn of_locations(profile: &Profile, grain: Grain) -> Table<LocationId, Self> {
        let qualifiers = profile.qualifiers();
        let site = |location| {
            let frame = profile.frame(location);
            let line = frame.file.map(String::from).zip(frame.location.line);
            Self {
                name: frame.name.into(),
                image: frame.path().map(Into::into),
                address: frame
                    .location
                    .address
                    .filter(|_| grain == Grain::Address && frame.image.is_some()),
                line: line.filter(|_| grain != Grain::Function),
                which: qualifiers[frame.location.function].text(),
                is_named: frame.function.is_named,
            }
        };
        profile.locations().ids().map(site).collect()
    }

    /// Such as `hot`, `hot split.c:12` or `hot split+0x11a4`.
    pub fn label(&self) -> String {
        let place = match (&self.image, self.address, &self.line) {
            (Some(image), Some(address), _) if self.is_named => {
                format!(" {}+{address:#x}", base_name(image))
            }
            (_, None, Some((file, line))) => format!(" {}:{line}", base_name(file)),
            _ => labels::suffix(self.which.clone()),
        };
        format!("{}{place}", self.name)
    }

    /// Adds `name`, `image`, `address`, `file` and `line` to an object, each after `prefix`.
    pub fn add_to(&self, object: &mut Value, prefix: &str) {
        let (file, line) = self.line.clone().unzip();
        let address = self.address.map(|address| format!("{address:#x}"));
        let values =
            [json!(self.name), json!(self.image), json!(address), json!(file), json!(line)];
        for (key, value) in ["name", "image", "address", "file", "line"].into_iter().zip(values) {
            object[format!("{prefix}{key}")] = value;
        }
    }
}
