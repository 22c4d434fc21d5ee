//! What several views draw or write in the same way.

pub mod clock;
pub mod flame;
pub mod gzip;
pub mod health;
pub mod json;
pub mod labels;
pub mod lines;
pub mod listing;
pub mod markdown;
pub mod ratio;
pub mod scripts;
pub mod site;
pub mod table;
