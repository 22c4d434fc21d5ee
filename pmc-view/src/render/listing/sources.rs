//! The source files that listings ask for.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use pmc_image::Search;
use pmc_output::text::lossy;
use pmc_profile::Source;

use super::build::Listing;

const TAB: &str = "    ";

#[derive(Default)]
pub struct Sources {
    searches: Vec<Search>,
    /// Whether the text is to be passed around, and so must not come from a private file.
    is_shared: bool,
    files: BTreeMap<String, Option<Vec<String>>>,
}

impl Sources {
    pub fn to_be_shared() -> Self {
        Self { is_shared: true, ..Self::default() }
    }

    /// Also looks where an input says that its files are.
    pub fn add_input(&mut self, source: &Source) {
        self.searches.extend(source.recording().map(|log| log.search().clone()));
    }

    pub fn line(&mut self, path: &str, number: u32) -> Option<&str> {
        let find = |search: &Search| match self.is_shared {
            true => search.shareable_source_file(path).map(|own| lossy(own.as_ref())),
            false => search.source_file(path).map(|own| lossy(own.as_ref())),
        };
        let read = || {
            let text = self.searches.iter().find_map(find)?;
            Some(text.lines().map(|line| line.trim_end().replace('\t', TAB)).collect())
        };
        let lines = self.files.entry(path.into()).or_insert_with(read).as_ref()?;
        Some(lines.get(number.checked_sub(1)? as usize)?)
    }

    /// Where the files of the listings may lie. No output may replace one.
    pub fn places(&self, listings: &[Listing<'_>]) -> Vec<PathBuf> {
        let lines = listings.iter().flat_map(|listing| &listing.lines);
        let paths = BTreeSet::from_iter(lines.filter_map(|line| Some(line.place()?.0)));
        let places = |path| self.searches.iter().flat_map(move |search| search.source_places(path));
        paths.into_iter().flat_map(places).collect()
    }

    /// What the listings lack, and its cure.
    pub fn warnings(&self, listings: &[Listing<'_>]) -> Vec<String> {
        let without_code = listings.iter().filter(|listing| !listing.has_code).map(|listing| {
            format!(
                "no x86 or arm64 code of {} is at hand, so only its sampled addresses are shown; \
                 give --sysroot DIR or an archive",
                listing.image.path
            )
        });
        let missing = self.files.iter().find(|(_, lines)| lines.is_none()).map(|(path, _)| {
            if self.searches.iter().all(|search| search.source_file(path).is_none()) {
                return format!("the source {path} was not found; --source-map FROM=TO says where it is");
            }
            let folder = path.rsplit_once('/').map_or(".", |(folder, _)| folder);
            format!("left out {path}: not every user may read it; --source-map {folder}={folder} adds it")
        });
        let mut warnings: Vec<_> = without_code.chain(missing).collect();
        warnings.sort();
        warnings.dedup();
        warnings
    }
}
