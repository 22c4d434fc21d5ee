//! The words by which functions are shown.

use std::borrow::Cow;
use std::sync::Arc;

use pmc_output::text::printable;
use pmc_profile::{FunctionId, ImageUse, Profile, Qualifier, Table};

/// Each function's name, followed by which it is where others have that name too.
pub fn of_functions(profile: &Profile) -> Table<FunctionId, String> {
    let qualifiers = profile.qualifiers();
    let labels = profile.functions().iter().zip(qualifiers.iter());
    labels
        .map(|(function, qualifier)| format!("{}{}", function.name, suffix(qualifier.text())))
        .collect()
}

/// What tells a function in two profiles of the same inputs: its name, its start and its image.
pub type Identity = (Arc<str>, Option<u64>, Option<ImageIdentity>);
pub type ImageIdentity = (Arc<str>, Option<Arc<str>>);

pub fn identity(profile: &Profile, id: FunctionId) -> Identity {
    let function = &profile[id];
    (
        function.name.clone(),
        function.start,
        function.image.map(|image| image_identity(&profile[image])),
    )
}

pub fn image_identity(image: &ImageUse) -> ImageIdentity {
    (image.path.clone(), image.build.clone())
}

/// As much of a qualifier as the base name of its image does not tell.
pub fn beside_image(qualifier: &Qualifier, base_name: &str) -> Option<String> {
    let image = qualifier.image.clone().filter(|image| image != base_name);
    Qualifier { image, place: qualifier.place.clone() }.text()
}

pub fn suffix(words: Option<String>) -> String {
    words.map_or(String::new(), |words| format!(" @ {words}"))
}

/// A name as one frame of a line: `;` would split it, so it becomes `:`.
pub fn folded_frame(name: &str) -> Cow<'_, str> {
    match printable(name) {
        text if text.contains(';') => text.replace(';', ":").into(),
        text => text,
    }
}

/// Text for XML and HTML.
pub fn markup(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
