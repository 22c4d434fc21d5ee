//! The cache lines that were accessed, and which of them CPUs contend for.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use pmc_output::text::counted;
use serde_json::{Value, json};

use super::gather::Seen;
use super::tally::Tally;
use crate::options::By;

const LINE_SIZE: u64 = 64;
const MOST_NAMED: usize = 3;

/// A line of one input. Processes can share one, which only a physical address tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum LineKey {
    Physical {
        input: usize,
        line: u64,
    },
    /// The kernel's has no process.
    Virtual {
        input: usize,
        pid: Option<i64>,
        line: u64,
    },
}

impl LineKey {
    pub fn of(seen: &Seen<'_>) -> Option<Self> {
        let (access, input) = (&seen.sampled.access, seen.input);
        let pid = By::Process.ids(seen.group)[0].filter(|_| !seen.sampled.is_kernel_data);
        let line = access.address? / LINE_SIZE;
        Some(match access.physical_address {
            Some(address) => Self::Physical { input, line: address / LINE_SIZE },
            None => Self::Virtual { input, pid, line },
        })
    }
}

/// Who touched a line, and where.
#[derive(Debug, Default)]
pub struct Sharing {
    /// Its virtual address in the first sample.
    address: Option<u64>,
    pub is_kernel_data: bool,
    cpus: BTreeSet<u16>,
    threads: BTreeSet<[Option<i64>; 2]>,
    offsets: BTreeSet<u8>,
    /// Each with its samples.
    variables: BTreeMap<String, u64>,
    functions: BTreeMap<String, u64>,
}

impl Sharing {
    pub fn add(&mut self, seen: &Seen<'_>) {
        let address = seen.sampled.access.address.unwrap_or(0);
        self.address.get_or_insert(address - address % LINE_SIZE);
        self.is_kernel_data |= seen.sampled.is_kernel_data;
        self.cpus.extend(seen.group.cpu);
        self.threads.insert(By::Thread.ids(seen.group));
        self.offsets.insert((address % LINE_SIZE) as u8);
        if let Some(name) = seen.sampled.variable.as_ref().and_then(|(own, _)| own.name.as_ref()) {
            *self.variables.entry(name.clone()).or_default() += 1;
        }
        *self.functions.entry(seen.site.label()).or_default() += 1;
    }

    /// The processor said so, or one of several users writes it. A thread that moves is one user.
    pub fn is_contended(&self, tally: &Tally) -> bool {
        let are_apart = match self.cpus.len() {
            0 => self.threads.len() > 1,
            cpus => cpus > 1 && (self.threads.len() > 1 || self.is_kernel_data),
        };
        tally.contended > 0 || tally.stores > 0 && are_apart
    }

    /// Such as `0x4040 +0,8 hits, misses: 2 CPUs, in get, put`.
    pub fn label(&self) -> String {
        let offsets = Vec::from_iter(self.offsets.iter().map(u8::to_string));
        let users = match self.cpus.len() {
            0 => counted(self.threads.len() as u64, "thread"),
            cpus => counted(cpus as u64, "CPU"),
        };
        let variables = few(&busiest(&self.variables), ", ");
        let line = format!("{:#x} +{} {variables}", self.address.unwrap_or(0), few(&offsets, ","));
        format!("{}: {users}, in {}", line.trim_end(), few(&busiest(&self.functions), ", "))
    }

    pub fn object(&self) -> Value {
        json!({
            "address": format!("{:#x}", self.address.unwrap_or(0)), "offsets": self.offsets, "cpus": self.cpus,
            "threads": self.threads.len(), "variables": busiest(&self.variables), "functions": busiest(&self.functions),
        })
    }
}

fn busiest(samples: &BTreeMap<String, u64>) -> Vec<String> {
    let mut names = Vec::from_iter(samples.keys().cloned());
    names.sort_by_key(|name| Reverse(samples[name]));
    names
}

fn few(words: &[String], between: &str) -> String {
    let more = if words.len() > MOST_NAMED { "…" } else { "" };
    format!("{}{more}", words[..words.len().min(MOST_NAMED)].join(between))
}
