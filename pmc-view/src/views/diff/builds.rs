//! Names for functions that hold across builds.

use std::collections::{BTreeMap, BTreeSet};

use pmc_profile::{Frame, ImageUse, Profile};

/// What compilers append to the copies that they make of a function, with a number that varies.
const CLONES: [&str; 6] = [".llvm.", ".isra.", ".constprop.", ".part.", ".lto_priv.", " [clone "];

/// An image that has inlined frames in one run and no DWARF in another, as after a rebuild in
/// place. Its samples would seem to have moved between functions.
pub fn inlined_on_one_side(runs: &[Profile]) -> Option<String> {
    let frames =
        runs.iter().flat_map(|run| run.locations().ids().map(|location| run.frame(location)));
    let inlined = frames.filter(|frame| frame.location.is_inlined);
    let inlined: BTreeSet<_> = inlined.filter_map(|frame| Some(frame.image?.base_name())).collect();
    let lacks_dwarf =
        |image: &ImageUse| image.files.as_ref().is_some_and(|files| !files.has_dwarf());
    let lacking = |run: &Profile| {
        let is_lacking = |name: &&&str| {
            let mut named =
                run.images().iter().filter(|image| image.base_name() == **name).peekable();
            named.peek().is_some() && named.all(lacks_dwarf)
        };
        inlined.iter().find(is_lacking).map(|&name| name.to_owned())
    };
    runs.iter().find_map(lacking)
}

/// Drops all that differs between two builds of one function: paths, addresses and compilers'
/// suffixes. Functions that share a name on one side keep their image or their source file.
pub struct Names {
    /// The images that are not known to be one build throughout.
    rebuilt: BTreeSet<String>,
    told_by_image: BTreeSet<String>,
    told_by_file: BTreeSet<String>,
}

impl Names {
    pub fn new(sides: &[Profile]) -> Self {
        let mut builds = BTreeMap::<&str, BTreeSet<_>>::new();
        for image in sides.iter().flat_map(|side| side.images().iter()) {
            builds.entry(image.base_name()).or_default().insert(&image.build);
        }
        let images = Vec::from_iter(sides.iter().map(|side| {
            side.images().iter().map(|image| image.base_name()).collect::<BTreeSet<_>>()
        }));
        let (mut told_by_image, mut told_by_file) = (BTreeSet::new(), BTreeSet::new());
        for side in sides {
            for namesakes in side.functions().chunk_by(|a, b| a.name == b.name) {
                let own: BTreeSet<_> =
                    namesakes.iter().filter_map(|own| Some(side[own.image?].base_name())).collect();
                let files: BTreeSet<_> = namesakes
                    .iter()
                    .filter_map(|own| Some(own.declaration.as_ref()?.base_name()))
                    .collect();
                // An image that one side lacks may be there under another name.
                if own.len() > 1 && images.iter().all(|all| own.is_subset(all)) {
                    told_by_image.insert(namesakes[0].name.to_string());
                } else if files.len() > 1 {
                    told_by_file.insert(namesakes[0].name.to_string());
                }
            }
        }
        // A text, or a build without DWARF, has only the name to be matched by.
        for function in sides.iter().flat_map(|side| side.functions().iter()) {
            if function.image.is_none() {
                told_by_image.remove(&*function.name);
            }
            if function.declaration.is_none() {
                told_by_file.remove(&*function.name);
            }
        }
        let rebuilt = builds
            .into_iter()
            .filter(|(_, ids)| ids.len() > 1 || ids.contains(&None))
            .map(|(name, _)| name.into());
        Self { rebuilt: rebuilt.collect(), told_by_image, told_by_file }
    }

    pub fn of(&self, frame: Frame<'_>) -> String {
        let image = frame.image.map(|image| image.base_name());
        if let Some(image) =
            image.filter(|image| !frame.function.is_named && self.rebuilt.contains(*image))
        {
            return format!("{image}+?");
        }
        let cut = |name, suffix| str::split_once(name, suffix).map_or(name, |(name, _)| name);
        let name = CLONES.into_iter().fold(frame.name, cut);
        let file = frame.function.declaration.as_ref().map(|declaration| declaration.base_name());
        let image = image.filter(|_| self.told_by_image.contains(frame.name));
        match image.or(file.filter(|_| self.told_by_file.contains(frame.name))) {
            Some(which) => format!("{name} @ {which}"),
            None => name.into(),
        }
    }
}
