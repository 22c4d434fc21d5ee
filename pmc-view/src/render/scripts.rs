//! Joins the modules in `web/` into one script, so that building needs no bundler.

macro_rules! modules {
    ($($path:literal),* $(,)?) => {
        &[$(include_str!(concat!("../../web/", $path, ".js"))),*]
    };
}

// In each list, a module comes after those that it imports.
pub const SVG: &[&str] =
    modules!["common/dom", "common/fit", "common/search", "common/words", "svg/svg"];

/// What comes before the modules of either page.
pub const COMMON: &[&str] = modules![
    "common/dom",
    "common/fit",
    "common/search",
    "common/words",
    "common/address",
    "common/flame",
    "common/list",
    "common/shell",
    "common/unpack",
];

pub const DIFF: &[&str] = modules!["diff/main"];

pub const PROFILE: &[&str] = modules![
    "profile/model",
    "profile/axis",
    "profile/filter",
    "profile/counts",
    "profile/costs",
    "profile/branches",
    "profile/scene",
    "profile/heading",
    "profile/controls",
    "profile/flame_view",
    "profile/table_view",
    "profile/tree_view",
    "profile/code_view",
    "profile/details",
    "profile/tracks",
    "profile/timeline",
    "profile/main",
];

/// The modules in one scope, without their types and comments. Each import must take one line.
pub fn joined(modules: &[&str]) -> String {
    let lines = modules.iter().flat_map(|module| module.lines()).map(str::trim_start);
    let is_code = |line: &&str| {
        let is_comment = line.starts_with("/**") && line.ends_with("*/")
            || ["//", "* ", "*/"].iter().any(|start| line.starts_with(start));
        !(is_comment || ["", "*", "/**"].contains(line) || line.starts_with("import "))
    };
    lines.filter(is_code).flat_map(|line| [line.trim_start_matches("export "), "\n"]).collect()
}
