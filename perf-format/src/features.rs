//! What perf notes of its machine and of the run.

use std::time::Duration;

use foldhash::HashMap;

use crate::fields::Fields;
use crate::record::Mode;

pub(crate) const BUILD_IDS: u64 = 2;
pub(crate) const HOST: u64 = 3;
const RELEASE: u64 = 4;
const VERSION: u64 = 5;
const MACHINE: u64 = 6;
const COMMAND: u64 = 11;
pub(crate) const EVENT_NAMES: u64 = 12;
const FOLDER: u64 = 24;
const DATE: u64 = 29;
/// Those that are read, apart from the events' names.
pub(crate) const KNOWN: [u64; 8] =
    [BUILD_IDS, HOST, RELEASE, VERSION, MACHINE, COMMAND, FOLDER, DATE];

const MAX_WORDS: u32 = 4096;

/// One moment by two clocks.
#[derive(Clone, Copy, Debug)]
pub struct Date {
    /// Its Unix time.
    pub wall: Duration,
    /// Its stamp.
    pub stamp: u64,
}

/// What the file does not say is empty.
#[derive(Clone, Debug, Default)]
pub struct Features {
    /// `uname -n`.
    pub host: String,
    /// `uname -r`.
    pub release: String,
    /// `uname -m`.
    pub machine: String,
    /// perf's version.
    pub version: String,
    /// perf's command line.
    pub command: Vec<String>,
    /// The builds that each path had when perf ended.
    pub build_ids: HashMap<Vec<u8>, Vec<Vec<u8>>>,
    /// Only `perf record -k` notes one.
    pub date: Option<Date>,
    /// Whether the samples are in other files beside this one, as for `--threads`.
    pub is_folder: bool,
    /// Whether perf followed every task, if a record tells.
    pub(crate) follows_all: Option<bool>,
}

impl Features {
    pub(crate) fn add(&mut self, feature: u64, mut fields: Fields<'_>) -> Option<()> {
        match feature {
            BUILD_IDS => {
                while let Some(raw) = crate::Raw::frame(fields.rest, fields.order) {
                    self.add_build_id(&raw)?;
                    fields.part(raw.size() as u64)?;
                }
            }
            HOST => self.host = fields.counted_text()?,
            RELEASE => self.release = fields.counted_text()?,
            VERSION => self.version = fields.counted_text()?,
            MACHINE => self.machine = fields.counted_text()?,
            COMMAND => {
                let count = fields.u32()?.min(MAX_WORDS);
                self.command = (0..count).map_while(|_| fields.counted_text()).collect();
            }
            FOLDER => self.is_folder = fields.u64()? > 0,
            DATE => {
                let words = fields.words(3)?;
                self.date =
                    Some(Date { wall: Duration::from_nanos(words.get(1)?), stamp: words.get(2)? });
            }
            _ => {}
        }
        Some(())
    }

    pub(crate) fn add_build_id(&mut self, raw: &crate::Raw<'_>) -> Option<()> {
        let mut body = raw.body;
        let (_, stored) = (body.pid()?, body.part(24)?.rest);
        // Before perf 5.11, a short id was padded with zeros.
        let is_padded = |&size: &usize| stored[size..20].iter().all(|&byte| byte == 0);
        let size = match raw.flag(15) {
            true => usize::from(stored[20].min(20)),
            false => [0, 8, 16].into_iter().find(is_padded).unwrap_or(20),
        };
        if raw.mode() != Mode::Guest && size > 0 {
            let (ids, id) =
                (self.build_ids.entry(body.text().into()).or_default(), &stored[..size]);
            // Two show that the path is ambiguous.
            if ids.len() < 2 && ids.iter().all(|known| known != id) {
                ids.push(id.into());
            }
        }
        Some(())
    }

    /// Whether perf's options ask for whole CPUs, if the file has them.
    pub(crate) fn asks_for_cpus(&self) -> Option<bool> {
        let options = self.command.iter().take_while(|word| *word != "--");
        let asks = |word: &String| match word.strip_prefix("--") {
            Some(long) => long == "all-cpus" || long == "cpu" || long.starts_with("cpu="),
            None => word.strip_prefix('-').is_some_and(|letters| {
                // What follows a letter that takes a value is that value.
                let mut letters = letters.chars().skip_while(|&c| "bBdfginNPqRsTvW".contains(c));
                matches!(letters.next(), Some('a' | 'C'))
            }),
        };
        (!self.command.is_empty()).then(|| options.into_iter().any(asks))
    }
}
