//! seeds FOLDER: writes each target's seeds into a folder of its name, once for each view.

use pmc_fuzz::{TARGETS, VIEW_COUNT, seeds};

fn main() -> std::io::Result<()> {
    let corpus = std::path::PathBuf::from(std::env::args_os().nth(1).expect("give a folder"));
    for (name, _) in TARGETS {
        std::fs::create_dir_all(corpus.join(name))?;
        for (index, seed) in seeds::of(name).iter().enumerate() {
            for view in 0..VIEW_COUNT {
                std::fs::write(
                    corpus.join(format!("{name}/seed-{index}-{view}")),
                    [seed, &[view][..]].concat(),
                )?;
            }
        }
    }
    Ok(())
}
