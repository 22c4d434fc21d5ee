//! The pages that `html` and `diff` write. Their scripts are in `web/`.

mod code;
mod command;
mod document;
mod numbers;
mod profile;
mod wakings;

pub use code::{Code, Listed};
pub use command::without_arguments;
pub use document::{Document, name_entry};
pub use profile::Page;
pub use wakings::Wakings;
