//! The page that `html` writes: its data, and the scripts that show it.

mod command;
mod data;

pub use command::without_arguments;
pub use data::Page;
