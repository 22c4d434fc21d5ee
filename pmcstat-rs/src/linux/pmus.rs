//! The machine's PMUs, as sysfs describes them.

use std::fs;
use std::path::{Path, PathBuf};

use kmod_shim::perf_event::Source;

use crate::backend::Unit;
use crate::cli::cpu_list;
use crate::events::parse_number;

pub const DEVICES: &str = "/sys/bus/event_source/devices";

/// Where a PMU counts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Scope {
    #[default]
    Everywhere,
    /// On these CPUs, which are one kind of core among several.
    Cores(Vec<u32>),
    /// Each of these CPUs reads a counter that it shares with others, such as its package's.
    Shared(Vec<u32>),
}

impl Scope {
    pub fn has(&self, cpu: u32) -> bool {
        match self {
            Self::Everywhere => true,
            Self::Cores(cpus) | Self::Shared(cpus) => cpus.contains(&cpu),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Pmu {
    pub name: String,
    /// Its type number.
    pub kind: u32,
    /// Whether it is that of the processor's cores, or of one kind of them.
    pub is_core: bool,
    pub scope: Scope,
    folder: PathBuf,
}

/// The PMUs under `devices`, by name.
pub fn read(devices: &Path) -> Vec<Pmu> {
    let names = names_in(devices).into_iter();
    let mut pmus: Vec<_> = names.filter_map(|name| Pmu::read(devices, name)).collect();
    let mut cores: Vec<_> = pmus.iter_mut().filter(|pmu| pmu.is_core).collect();
    // Arm lists the CPUs even where there is one kind.
    if let [only] = &mut cores[..] {
        only.scope = Scope::Everywhere;
    }
    pmus.retain(|pmu| pmu.scope != Scope::Cores(Vec::new()));
    pmus
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> =
        entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    names
}

fn text(file: PathBuf) -> Option<String> {
    Some(fs::read_to_string(file).ok()?.trim().into())
}

impl Pmu {
    fn read(devices: &Path, name: String) -> Option<Self> {
        let folder = devices.join(&name);
        let kind = text(folder.join("type"))?.parse().ok()?;
        // The list is empty while all of its CPUs are offline.
        let cpus = |file| Some(cpu_list(&text(folder.join(file))?).unwrap_or_default());
        let scope = match (cpus("cpus"), cpus("cpumask")) {
            (Some(cpus), _) => Scope::Cores(cpus),
            (None, Some(cpus)) => Scope::Shared(cpus),
            (None, None) => Scope::Everywhere,
        };
        let is_core = name == "cpu" || name.starts_with("armv") || matches!(scope, Scope::Cores(_));
        Some(Self { name, kind, is_core, scope, folder })
    }

    /// Its name without the number that tells like units apart, as in `uncore_imc_1`.
    pub fn family(&self) -> &str {
        match self.name.rsplit_once('_') {
            Some((family, number)) if number.parse::<u32>().is_ok() => family,
            _ => &self.name,
        }
    }

    pub fn events(&self) -> Vec<String> {
        let mut names = names_in(&self.folder.join("events"));
        // Files such as NAME.scale describe an event.
        names.retain(|name| !name.contains('.'));
        names
    }

    /// An event's definition, such as `event=0x3c,umask=0x01`.
    pub fn terms(&self, event: &str) -> String {
        text(self.folder.join("events").join(event)).unwrap_or_default()
    }

    pub fn unit(&self, event: &str) -> Unit {
        let fact = |suffix| text(self.folder.join(format!("events/{event}.{suffix}")));
        Unit {
            scale: fact("scale").and_then(|scale| scale.parse().ok()).unwrap_or(1.0),
            name: fact("unit").unwrap_or_default(),
        }
    }

    /// Fails with the first term that it does not take.
    pub fn encode<'a>(&self, terms: &'a str) -> Result<Source, &'a str> {
        let mut source = Source { kind: self.kind, config: [0; 3] };
        for term in terms.split(',') {
            self.set_term(&mut source, term).ok_or(term)?;
        }
        Ok(source)
    }

    /// Spreads the value of `NAME=VALUE` over the bits that `format/NAME` lists, as in `config:0-7,32-35`.
    fn set_term(&self, source: &mut Source, term: &str) -> Option<()> {
        let (name, value) = term.split_once('=').unwrap_or((term, "1"));
        let format = text(self.folder.join("format").join(name));
        let format = format.unwrap_or_else(|| format!("{name}:0-63"));
        let (word, bits) = format.split_once(':')?;
        let word = ["config", "config1", "config2"].iter().position(|name| *name == word)?;
        let word = &mut source.config[word];
        let value = parse_number(value)?;
        for (index, bit) in cpu_list(bits)?.into_iter().take_while(|&bit| bit < 64).enumerate() {
            *word = *word & !(1 << bit) | (value >> index & 1) << bit;
        }
        Some(())
    }
}
