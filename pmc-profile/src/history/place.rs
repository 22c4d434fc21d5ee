//! Turns MAP_IN, PROCEXEC and the recorder's own mapping records into mappings.

use foldhash::HashMap;
use pmc_image::{ElfAddress, ElfFile, FileOffset, PageSize, Placement, Role, RuntimeAddress};
use pmclog_format::{Exec, ExecAddresses, KERNEL_PID, MapIn, extension};

use super::images::{Images, LoggedImageId};
use super::moment::Moment;
use super::space::{Basis, Mapping, Space};

/// How far a mapping of a missing file is taken to reach if no other follows it.
pub const GUESSED_LENGTH: u64 = 256 << 20;
pub const LARGE_PAGE: PageSize = PageSize::new(16 << 10).unwrap();
/// Stands for the run-time linker of a missing program, which alone could name it.
const UNKNOWN_LINKER: &[u8] = b"[rtld]";

/// What the records leave out.
#[derive(Debug)]
pub struct Assumptions {
    /// For records that state none.
    pub page: PageSize,
    /// Whether it may as well be [`LARGE_PAGE`].
    pub page_is_ambiguous: bool,
    /// The load bias of programs exec'd at these moments.
    pub pie_biases: HashMap<Moment, u64>,
}

pub struct Placer<'a> {
    pub images: &'a mut Images,
    pub assumptions: &'a Assumptions,
    pub space: &'a mut Space,
}

impl Placer<'_> {
    pub fn map_in(&mut self, record: &MapIn<'_>) {
        let role = if record.pid == KERNEL_PID { Role::Kernel } else { Role::User };
        let id = self.images.by_path(record.path, role);
        let image = self.images[id].image.clone();
        let placed = image.file().map(|file| match role {
            Role::Kernel => Ok(file.place_kernel(RuntimeAddress(record.start))),
            _ => self.place_user(file, record),
        });
        // The first segment's record placed them all, as adjoining ones may get no record.
        let first = placed.iter().flatten().flatten().next().map(|first| first.elf_address.0);
        let is_later_segment = self.space.find(record.start).is_some_and(|known| {
            (known.image, known.start, known.basis) == (id, record.start, Basis::Elf)
                && first != Some(known.start.wrapping_sub(known.bias))
        });
        if !is_later_segment {
            self.place_or_guess(id, record.start, placed);
        }
    }

    fn place_user(&self, file: &ElfFile, record: &MapIn<'_>) -> Result<Vec<Placement>, String> {
        let recorded = PageSize::from_shift(record.page_shift);
        let page = recorded.unwrap_or(self.assumptions.page);
        let bias_with = |page| file.bias_from_mapping(RuntimeAddress(record.start), page);
        let is_in_doubt = recorded.is_none() && self.assumptions.page_is_ambiguous;
        if is_in_doubt && bias_with(LARGE_PAGE) != bias_with(page) {
            return Err("its place depends on the page size; give --page-size 4096 or 16384".into());
        }
        Ok(bias_with(page).map_or(Vec::new(), |bias| file.place_at_bias(bias, page)))
    }

    /// Maps a new program and its run-time linker. Returns the program if the record does not
    /// tell where it lies.
    pub fn exec(&mut self, moment: Moment, record: &Exec<'_>) -> Option<LoggedImageId> {
        let id = self.images.by_path(record.path, Role::User);
        let image = self.images[id].image.clone();
        let (stated_bias, linker_at) = match record.addresses {
            ExecAddresses::Bases { interpreter, program } => (Some(program), interpreter),
            ExecAddresses::Entry(entry) => (None, entry),
            _ => return None,
        };
        let Some(file) = image.file() else {
            let start = stated_bias.unwrap_or(0);
            self.guess(id, start);
            if linker_at != start && (stated_bias.is_some() || linker_at >= GUESSED_LENGTH) {
                self.map_linker(UNKNOWN_LINKER, record.addresses);
            }
            return None;
        };
        if let Some(path) = file.interpreter() {
            self.map_linker(path, record.addresses);
        }

        let is_unstated = stated_bias.is_none() && file.is_position_independent();
        let bias = match stated_bias {
            _ if !file.is_position_independent() => Some(0),
            Some(bias) => Some(bias),
            None if file.interpreter().is_none() => Some(linker_at.wrapping_sub(file.entry().0)),
            None => {
                let inferred = self.assumptions.pie_biases.get(&moment).copied();
                self.images[id].has_inferred_base |= inferred.is_some();
                inferred.or(file.fixed_pie_bias())
            }
        };
        if let Some(bias) = bias {
            self.place_or_guess(id, bias, Some(Ok(self.at_bias(file, bias))));
        }
        (is_unstated && file.interpreter().is_some()).then_some(id)
    }

    fn map_linker(&mut self, path: &[u8], addresses: ExecAddresses) {
        let id = self.images.by_path(path, Role::User);
        let image = self.images[id].image.clone();
        let (start, entry_in_file) = match addresses {
            ExecAddresses::Bases { interpreter, .. } => (interpreter, 0),
            ExecAddresses::Entry(entry) => (entry, image.file().map_or(0, |file| file.entry().0)),
            _ => return,
        };
        if start != 0 {
            let bias = start.wrapping_sub(entry_in_file);
            let placed = image.file().map(|file| Ok(self.at_bias(file, bias)));
            self.place_or_guess(id, PageSize::SMALLEST.round_down(start), placed);
        }
    }

    /// A bias that is no multiple of a page comes from the entry point of another build.
    fn at_bias(&self, file: &ElfFile, bias: u64) -> Vec<Placement> {
        match bias.is_multiple_of(PageSize::SMALLEST.bytes()) {
            true => file.place_at_bias(bias, self.assumptions.page),
            false => Vec::new(),
        }
    }

    pub fn logged(&mut self, record: &extension::Mapping) {
        let Some(id) = self.images.by_logged_id(record.image) else { return };
        if record.length == 0 {
            return self.guess(id, record.start);
        }
        let entry = &mut self.images[id];
        let address = record.elf_address.map(ElfAddress).or_else(|| {
            let file = entry.image.file()?;
            file.address_of_mapping(FileOffset(record.file_offset), record.length)
        });
        entry.first_mapped = entry.first_mapped.or(address);
        self.map(Mapping {
            start: record.start,
            end: record.start.saturating_add(record.length),
            bias: record.start.wrapping_sub(address.map_or(0, |address| address.0)),
            file_bias: record.start.wrapping_sub(record.file_offset),
            image: id,
            basis: if address.is_some() { Basis::Elf } else { Basis::Offset },
        });
    }

    /// `placed` is `None` if the file is missing, and empty if it cannot lie at `start`.
    fn place_or_guess(
        &mut self,
        image: LoggedImageId,
        start: u64,
        placed: Option<Result<Vec<Placement>, String>>,
    ) {
        let fault = match placed {
            Some(Ok(placements)) if !placements.is_empty() => {
                for Placement {
                    start: RuntimeAddress(start),
                    length,
                    elf_address,
                    file_offset,
                    ..
                } in placements
                {
                    let file_bias = start.wrapping_sub(file_offset.0);
                    let (end, bias) =
                        (start.saturating_add(length), start.wrapping_sub(elf_address.0));
                    self.map(Mapping { start, end, bias, file_bias, image, basis: Basis::Elf });
                }
                return;
            }
            Some(Ok(_)) => Some(format!("another build: its code cannot lie at {start:#x}")),
            Some(Err(fault)) => Some(fault),
            None => None,
        };
        let unplaced = &mut self.images[image].unplaced;
        *unplaced = unplaced.take().or(fault);
        self.guess(image, start);
    }

    fn map(&mut self, mapping: Mapping) {
        self.images.mappings += 1;
        self.space.map(mapping);
    }

    fn guess(&mut self, image: LoggedImageId, start: u64) {
        self.images[image].has_guessed_extent = true;
        self.map(Mapping {
            // A fixed program lies somewhere in low memory, but never on the first page.
            start: start.max(PageSize::SMALLEST.bytes()),
            end: start.saturating_add(GUESSED_LENGTH),
            bias: start,
            file_bias: start,
            image,
            basis: Basis::OffsetToGuessedEnd,
        });
    }
}
