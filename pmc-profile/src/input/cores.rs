//! On a hybrid CPU, perf has an event for each kind of core. They are one here, with a label.

/// The label that tells a sample's kind of core.
pub const CORE_LABEL: &str = "core";

/// The kind of core and the event in a name such as `cpu_atom/cycles/u`.
pub fn split(name: &str) -> Option<(&str, String)> {
    let (pmu, rest) = name.split_once('/')?;
    let (event, modifiers) = rest.split_once('/')?;
    let is_core = ["cpu_", "armv", "apple_"].iter().any(|prefix| pmu.starts_with(prefix));
    // A number means another event on each kind.
    let is_raw = |term: &str| {
        let digits = term.strip_prefix("r0x").or(term.strip_prefix('r')).unwrap_or("");
        ["event=", "config="].iter().any(|key| term.starts_with(key))
            || u64::from_str_radix(digits, 16).is_ok()
    };
    let name = if modifiers.is_empty() { event.into() } else { format!("{event}:{modifiers}") };
    (is_core && !event.is_empty() && !event.split(',').any(is_raw)).then_some((pmu, name))
}

/// Whether `text`, in which a user names events, names one by its kind of core.
pub fn names_a_core(text: &str) -> bool {
    let starts = text.match_indices('/').map(|(at, _)| at + 1);
    std::iter::once(0).chain(starts).any(|start| split(&text[start..]).is_some())
}
