//! `frames FILE [DEBUG_DIR...]`: for each hexadecimal address on standard input, prints its frames
//! as a line of JSON, innermost first.

use std::error::Error;

use pmc_image::{ElfAddress, Identity, Image, Role, Search};
use serde_json::{Value, json};

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let path = arguments.next().ok_or("give an ELF file by its full path")?;
    let mut search = Search::default();
    search.debug_dirs.extend(arguments.map(Into::into));
    let image = Image::new(Identity::new(path.as_bytes(), Role::User), search.into());

    let mut addresses = Vec::new();
    for line in std::io::stdin().lines() {
        addresses.push(ElfAddress(u64::from_str_radix(line?.trim_start_matches("0x"), 16)?));
    }
    for (&address, mut frames) in addresses.iter().zip(image.source_frames(&addresses)) {
        let mut outer = frames.pop().unwrap_or_default();
        if let Some(symbol) = image.function_at(address).0.filter(|found| !found.name.is_empty()) {
            outer.name = Some(String::from_utf8_lossy(symbol.name).into());
        }
        let frames = frames.iter().chain([&outer]).map(|frame| {
            let [name, file] = [&frame.name, &frame.file].map(|text| text.as_deref().unwrap_or(""));
            json!({"name": name, "file": file, "line": frame.line.unwrap_or(0)})
        });
        println!("{}", Value::from_iter(frames));
    }
    Ok(())
}
