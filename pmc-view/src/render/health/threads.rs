//! What the images tell of thread-local storage, in which programs publish their labels.

use pmc_image::{CLibrary, Role, TlsAccess};
use pmc_output::text::lossy;
use pmc_profile::Recording;
use serde_json::{Value, json};

use super::findings::Health;

const LABEL_VARIABLES: [&str; 2] = ["otel_thread_ctx_v1", "custom_labels_current_set"];

/// A finding about one image, in words and as JSON.
pub fn findings(health: &Health<'_>, log: &Recording) -> Vec<(String, Value)> {
    let sampled = || health.images.iter().filter_map(|used| used.files.as_ref());
    let is_sampled = |image| sampled().any(|files| std::sync::Arc::ptr_eq(files, image));
    let images = log.images().iter().map(|entry| &entry.image);
    let mut findings = Vec::new();
    for image in images.filter(|image| image.identity().role == Role::User) {
        let (name, path) = (lossy(image.identity().base_name()), lossy(&image.identity().path));
        // A library that only publishes labels is seldom sampled.
        let may_matter = log.facts().has_labels
            || name.starts_with("ld-")
            || name.starts_with("libc.")
            || name.contains("label")
            || is_sampled(image);
        let Some(file) = may_matter.then(|| image.file()).flatten() else { continue };
        let CLibrary { has_lookup, dtv, .. } = file.c_library();
        if has_lookup {
            let words =
                dtv.map_or("unknown, as its __tls_get_addr is not understood".into(), |dtv| {
                    format!(
                        "at [TP{:+}], entries of {} bytes from {:+}",
                        dtv.pointer_offset, dtv.entry_size, dtv.first_offset
                    )
                });
            let dtv = dtv.map(|dtv| json!({"pointer_offset": dtv.pointer_offset, "entry_size": dtv.entry_size, "first_offset": dtv.first_offset}));
            findings.push((
                format!("{name}: thread vector {words}"),
                json!({"image": path, "dtv": dtv}),
            ));
        }
        for (variable, found) in LABEL_VARIABLES
            .into_iter()
            .filter_map(|variable| Some((variable, file.tls_variable(variable)?)))
        {
            let model = match found.access {
                TlsAccess::Fixed => "local-exec",
                TlsAccess::Offset(_) => "initial-exec",
                TlsAccess::Descriptor(_) => "TLSDESC",
                _ => "general-dynamic",
            };
            findings.push((
                format!("{name}: {variable}, {model}"),
                json!({"image": path, "variable": variable, "model": model}),
            ));
        }
    }
    findings
}
