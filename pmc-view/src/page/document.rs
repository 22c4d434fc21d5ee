//! Puts a page's markup, scripts and data into one file.

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use pmc_output::names::outline_of_name;
use pmc_output::text::printable;
use serde_json::{Value, json};

use crate::render::gzip::Gzip;
use crate::render::labels::markup;
use crate::render::scripts;

const COMPRESSION_LEVEL: u32 = 4;
const PART_SIZE: usize = 1 << 19;

pub struct Document<'a> {
    pub title: &'a str,
    pub body: &'a str,
    /// The modules that only this kind of page has.
    pub scripts: &'a [&'a str],
    /// `web/types.d.ts` says what they hold.
    pub tables: Value,
    pub numbers: Vec<u8>,
}

impl Document<'_> {
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        write!(
            out,
            include_str!("../../web/page.html"),
            title = markup(&printable(self.title)),
            style = include_str!("../../web/page.css"),
            body = self.body,
            tables = packed(self.tables.to_string().as_bytes())?,
            numbers = packed(&self.numbers)?,
            script = scripts::joined(&[scripts::COMMON, self.scripts].concat()),
        )
    }
}

/// In gzip and base64, where no name can end the element that holds it.
fn packed(bytes: &[u8]) -> io::Result<String> {
    let mut compressed = Vec::new();
    let mut gzip = Gzip::new(&mut compressed, COMPRESSION_LEVEL)?;
    gzip.add(&Vec::from_iter(bytes.chunks(PART_SIZE)), |part| part.to_vec())?;
    gzip.finish()?;
    Ok(BASE64_STANDARD.encode(compressed))
}

/// A `Name` of the scripts.
pub fn name_entry(name: &str) -> Value {
    let name = printable(name);
    match outline_of_name(&name) {
        outline if outline == name => json!({"name": name}),
        outline => json!({"name": name, "outline": outline}),
    }
}
