//! The source lines and instructions of the hottest functions.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use pmc_output::privacy;
use pmc_output::text::printable;
use pmc_profile::{Costs, FunctionId, Id, Location, LocationId, Profile, Table};
use serde_json::{Value, json};

use crate::IndexSet;
use crate::render::labels::{Identity, ImageIdentity, identity, image_identity};
use crate::render::listing::{self, Listing, Sources};

const MAX_FUNCTIONS: usize = 100;
/// The bytes of machine code in all listings.
const MAX_CODE_SIZE: u64 = 256 << 10;
/// A function's calls count for so many times less than its own samples.
const CALLS_DISCOUNT: u64 = 10;
/// Lines without code are shown where no more than so many lie between two that have some.
const MAX_GAP: u32 = 8;
/// Counts that follow no filter are made for so many events.
const MAX_FIXED_EVENTS: usize = 16;

/// The listings of a profile that has addresses.
pub struct Listed<'a> {
    profile: &'a Profile,
    pub listings: Vec<Listing<'a>>,
}

/// What a page holds of them.
#[derive(Default)]
pub struct Code {
    /// Each with what tells its function in another profile.
    listings: Vec<(Identity, Value)>,
    /// By image: where each instruction starts, with its end and its number.
    instructions: HashMap<ImageIdentity, BTreeMap<u64, (u64, usize)>>,
    count: usize,
    has_sources: bool,
    fixed: Option<Value>,
    absence: String,
}

impl<'a> Listed<'a> {
    pub fn new(profile: &'a Profile, is_intel: bool) -> Self {
        let costs = costs_as_shares(profile);
        let hottest = hottest(profile, &costs);
        let mut listings = listing::listings(profile, &costs, |id| hottest.contains(&id), is_intel);
        listings.retain(|listing| listing.has_code && hottest.contains(&listing.id));
        Self { profile, listings }
    }

    pub fn has_kernel_code(&self) -> bool {
        let mut files = self.listings.iter().filter_map(|listing| listing.image.files.as_deref());
        files.any(privacy::is_kernel)
    }

    /// With `sources`, the lines have their text.
    pub fn code(&self, mut sources: Option<&mut Sources>) -> Code {
        let mut code = Code::absent(format!(
            "The page holds the {MAX_FUNCTIONS} hottest functions whose files were at hand; \
             `pmc-view annotate` shows any."
        ));
        code.has_sources = sources.is_some();
        for listing in &self.listings {
            let entry = entry_of(listing, code.count, sources.as_deref_mut());
            code.listings.push((identity(self.profile, listing.id), entry));
            let instructions = code.instructions.entry(image_identity(listing.image)).or_default();
            for line in &listing.lines {
                let addresses = &line.instruction.addresses;
                instructions.insert(addresses.start, (addresses.end, code.count));
                code.count += 1;
            }
        }
        code
    }
}

/// Every event counts as much as any other.
fn costs_as_shares(profile: &Profile) -> Costs<'_, u64> {
    const PARTS: f64 = 1e12;
    let mut of_groups = profile.groups().map(|_| 0.0);
    for row in profile.rows() {
        of_groups[row.group] += profile.amount(row) as f64;
    }
    let mut of_events = HashMap::<_, f64>::default();
    for (id, group) in profile.groups().entries() {
        *of_events.entry(&group.event).or_default() += of_groups[id];
    }
    let scales = profile.groups().map(|group| PARTS / of_events[&group.event].max(1.0));
    Costs::new(profile, |row| (profile.amount(row) as f64 * scales[row.group]).ceil() as u64)
}

fn hottest(profile: &Profile, costs: &Costs<'_, u64>) -> BTreeSet<FunctionId> {
    // What was inlined at an address counts for the function whose code that is.
    let site = |at: LocationId| (profile[profile[at].function].image, profile[at].address);
    let outer =
        profile.locations().entries().filter(|(_, at)| !at.is_inlined && at.address.is_some());
    let owners: HashMap<_, _> = outer.map(|(id, at)| (site(id), at.function)).collect();
    let owner = |(id, at): (_, &Location)| owners.get(&site(id)).unwrap_or(&at.function).index();
    let costs = costs.by_set(
        profile.functions().len(),
        &Vec::from_iter(profile.locations().entries().map(owner)),
    );

    let mut ids =
        Vec::from_iter(profile.functions().ids().filter(|id| costs[id.index()].total > 0));
    ids.sort_by_key(|id| {
        Reverse(costs[id.index()].own.max(costs[id.index()].total / CALLS_DISCOUNT))
    });
    let mut room = MAX_CODE_SIZE;
    let fits = |&id: &FunctionId| {
        let function = &profile[id];
        let files = function.image.and_then(|image| profile[image].files.as_ref());
        let is_taken =
            (1..=room).contains(&function.size) && files.is_some_and(|own| own.file().is_some());
        room -= if is_taken { function.size } else { 0 };
        is_taken
    };
    ids.into_iter().filter(fits).take(MAX_FUNCTIONS).collect()
}

/// `first` is the number of its first instruction.
fn entry_of(listing: &Listing<'_>, first: usize, mut sources: Option<&mut Sources>) -> Value {
    let mut places = BTreeSet::from_iter(listing.lines.iter().filter_map(|line| line.place()));
    if let Some(sources) = &mut sources {
        for pair in Vec::from_iter(places.clone()).windows(2) {
            let [(path, from), (other, to)] = [pair[0], pair[1]];
            if path == other && to - from <= MAX_GAP + 1 && sources.line(path, to).is_some() {
                places.extend((from..to).map(|number| (path, number)));
            }
        }
    }
    let places = Vec::from_iter(places);
    let files = short_names(&places.iter().map(|place| place.0).collect());
    let lines = places.iter().map(|&(path, number)| {
        let text = sources.as_mut().and_then(|own| own.line(path, number)).unwrap_or_default();
        json!({"file": printable(files[path]), "line": number, "text": printable(text)})
    });
    let mut chains = IndexSet::default();
    let instructions = listing.lines.iter().map(|line| {
        let place = line.place().and_then(|place| places.binary_search(&place).ok());
        let chain = Vec::from_iter(line.inlined().iter().map(|name| printable(name).into_owned()));
        json!([
            format!("{:x}", line.instruction.addresses.start),
            printable(&line.instruction.text),
            place.map_or(-1, |at| at as i64),
            chains.insert_full(chain).0,
        ])
    });
    let (lines, instructions) = (Value::from_iter(lines), Value::from_iter(instructions));
    json!({"first": first, "lines": lines, "instructions": instructions, "chains": Vec::from_iter(chains)})
}

/// The shortest end of each path that no other has.
fn short_names<'a>(paths: &BTreeSet<&'a str>) -> BTreeMap<&'a str, &'a str> {
    let short = |path: &'a str| {
        let is_own = |end: &&str| paths.iter().filter(|other| other.ends_with(end)).count() == 1;
        let mut ends = path.rmatch_indices('/').map(|(at, _)| &path[at..]);
        ends.find(is_own).map_or(path, |end| &end[1..])
    };
    paths.iter().map(|&path| (path, short(path))).collect()
}

impl Code {
    pub fn absent(why: String) -> Self {
        Self { absence: why, ..Self::default() }
    }

    /// For each location 0, or else 1 + twice its instruction's number, and 1 more for a call.
    pub fn sites(&self, profile: &Profile) -> Table<LocationId, usize> {
        let of_images = profile.images().map(|image| self.instructions.get(&image_identity(image)));
        let site = |at: &Location| {
            let address = at.address.filter(|_| !at.is_offset)?.saturating_sub(at.is_return.into());
            let instructions = of_images[profile[at.function].image?]?;
            let (_, &(end, number)) = instructions.range(..=address).next_back()?;
            (address < end).then_some(1 + 2 * number + usize::from(at.is_return))
        };
        profile.locations().map(|at| site(at).unwrap_or(0))
    }

    /// Takes the counts of `profile` as they are, for a page whose own stacks have no addresses.
    pub fn fix_counts<'e>(&mut self, profile: &Profile, events: impl Iterator<Item = &'e str>) {
        let sites = self.sites(profile);
        let of_event = |(position, event): (usize, &str)| {
            if position >= MAX_FIXED_EVENTS {
                return json!([]);
            }
            let is_taken = profile.groups().map(|group| *group.event == *event);
            let costs =
                Costs::new(
                    profile,
                    |row| if is_taken[row.group] { profile.amount(row) } else { 0 },
                );
            let costs = costs.by_set(1 + 2 * self.count, &sites);
            let hits =
                costs[1..].as_chunks().0.iter().enumerate().filter_map(|(number, [own, call])| {
                    let calls = own.total - own.own + call.total;
                    (own.own + calls > 0).then(|| json!([number, own.own, calls]))
                });
            Value::from_iter(hits)
        };
        self.fixed = Some(events.enumerate().map(of_event).collect());
    }

    /// A `CodeEntry` of the scripts, with the functions of `profile`.
    pub(super) fn table(&self, profile: &Profile) -> Value {
        let names = BTreeSet::from_iter(self.listings.iter().map(|(identity, _)| &*identity.0));
        let named = profile.functions().ids().filter(|&id| names.contains(&*profile[id].name));
        let ids: HashMap<_, _> = named.map(|id| (identity(profile, id), id.index())).collect();
        let listings = self.listings.iter().filter_map(|(identity, entry)| {
            let mut entry = entry.clone();
            entry["function"] = (*ids.get(identity)?).into();
            Some(entry)
        });
        json!({
            "listings": Value::from_iter(listings), "instructions": self.count, "fixed": self.fixed,
            "hasSources": self.has_sources, "absence": self.absence,
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn files_of_one_name_keep_the_folders_that_tell_them_apart() {
        let paths = ["/src/a/util.h", "/src/b/util.h", "/src/main.c", "util.h"].into();
        let names = Vec::from_iter(super::short_names(&paths).into_values());
        assert_eq!(names, ["a/util.h", "b/util.h", "main.c", "util.h"]);
    }
}
