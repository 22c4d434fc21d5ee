//! Says which is which, where two functions of a profile have one name.

use foldhash::HashSet;
use pmc_image::{Declaration, Role};

use super::code::{Function, ImageUse};
use super::profile::Profile;
use super::table::{FunctionId, Table};

/// As many digits of a build id as git shows of a commit.
const BUILD_DIGITS: usize = 7;

/// What sets a function apart from the others of its name. Both parts are `None` without such.
#[derive(Clone, Debug, Default)]
pub struct Qualifier {
    /// Its image, if some of them are in others.
    pub image: Option<String>,
    /// Its source file or its address, if some of them are in its own image.
    pub place: Option<String>,
}

impl Qualifier {
    /// Both parts as one text.
    pub fn text(&self) -> Option<String> {
        match (&self.image, &self.place) {
            (Some(image), Some(place)) => Some(format!("{image}, {place}")),
            (image, place) => image.clone().or(place.clone()),
        }
    }
}

impl Profile {
    /// The qualifier of each function.
    pub fn qualifiers(&self) -> Table<FunctionId, Qualifier> {
        let mut qualifiers = Vec::with_capacity(self.functions.len());
        for namesakes in self.functions.chunk_by(|a, b| a.name == b.name) {
            if namesakes.len() == 1 {
                qualifiers.push(Qualifier::default());
                continue;
            }
            let by_image: Vec<_> = namesakes.chunk_by(|a, b| a.image == b.image).collect();
            let images: Vec<_> = by_image.iter().map(|same| Some(&self[same[0].image?])).collect();
            for ((same, image), words) in by_image.iter().zip(&images).zip(image_words(&images)) {
                let places = place_words(same, *image).into_iter();
                qualifiers.extend(places.map(|place| Qualifier { image: words.clone(), place }));
            }
        }
        qualifiers.into_iter().collect()
    }
}

fn image_words(images: &[Option<&ImageUse>]) -> Vec<Option<String>> {
    let with_build = |image: &ImageUse| {
        let build = image.build.as_deref().unwrap_or("unknown");
        format!("{}, build {build:.BUILD_DIGITS$}", image.path)
    };
    first_distinct(
        images,
        &[
            &|_, image| image.map(|image| image.base_name().into()),
            &|_, image| image.map(|image| image.path.to_string()),
            &|_, image| image.map(with_build),
        ],
    )
}

fn place_words(functions: &[Function], image: Option<&ImageUse>) -> Vec<Option<String>> {
    let files = image.and_then(|image| image.files.as_ref());
    // A name must not give a kernel's addresses away.
    let is_kernel = files.is_some_and(|files| files.identity().role == Role::Kernel);
    let declared = |function: &Function, words: fn(&Declaration) -> String| {
        function.declaration.as_ref().filter(|at| !at.file.is_empty()).map(words)
    };
    first_distinct(
        functions,
        &[
            &|_, function| declared(function, |at| at.base_name().into()),
            &|_, function| declared(function, |at| format!("{}:{}", at.base_name(), at.line)),
            &|_, function| declared(function, |at| format!("{}:{}", at.file, at.line)),
            &|position, function| match function.start {
                Some(start) if !is_kernel => Some(format!("{start:#x}")),
                None if function.declaration.is_some() => {
                    declared(function, |at| format!("{}:{}, inlined", at.file, at.line))
                }
                _ => Some(format!("#{}", position + 1)),
            },
        ],
    )
}

type Description<'a, T> = &'a dyn Fn(usize, &T) -> Option<String>;

/// The words of the first description that differs for all `items`, or else of the last.
fn first_distinct<T>(items: &[T], descriptions: &[Description<'_, T>]) -> Vec<Option<String>> {
    let mut words = vec![None; items.len()];
    for describe in descriptions {
        if words.iter().collect::<HashSet<_>>().len() == items.len() {
            break;
        }
        words = items.iter().enumerate().map(|(position, item)| describe(position, item)).collect();
    }
    words
}
