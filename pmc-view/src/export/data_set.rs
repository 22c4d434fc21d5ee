//! Folders of segments as a Parquet data set: `host=HOST/day=DATE/SEGMENT.parquet`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use pmc_output::text::counted;
use pmc_output::{Kind, Plan, privacy, segments};
use pmc_profile::{Options, Profile};

use super::parquet::{self, Place};
use crate::error::Error;
use crate::inputs::{Inputs, Listed, expand};
use crate::options::Common;
use crate::output::Messages;

/// Adds a file for each segment that is complete and has none. `count` keeps its samples.
pub fn write(
    common: &Common,
    folder: &Path,
    count: impl Fn(&Inputs<'_>) -> Result<Profile, Error>,
    messages: &Messages<'_>,
) -> Result<(), Error> {
    let options = Options { cache: Some(Arc::default()), ..common.files.options(messages) };
    let (mut added, mut present) = (0, 0);
    for listed in expand(&common.logs)? {
        let by_name = listed.start.zip(listed.host.as_deref());
        let by_name = by_name.map(|(start, host)| place(folder, host, start, &listed.path));
        if by_name.as_ref().is_some_and(|path| path.exists()) {
            present += 1;
            continue;
        }
        let inputs = match Inputs::open_listed(
            vec![listed.clone()],
            &common.choice,
            options.clone(),
            messages,
        ) {
            // It has warned of that.
            Err(Error::EmptyFolder { .. }) => continue,
            outcome => outcome?,
        };
        let facts = inputs.logs().next();
        if facts.is_some_and(|facts| !facts.is_closed()) && may_still_grow(&listed) {
            messages.note(&format!(
                "{} is still being written, and is left for later",
                listed.path.display()
            ));
            continue;
        }
        let host =
            facts.and_then(|facts| facts.capture.as_ref()).map_or("", |capture| &capture.host);
        let start = inputs.started().unwrap_or_default();
        let path = by_name
            .unwrap_or_else(|| place(folder, &segments::plain_host(host), start, &listed.path));
        if path.exists() {
            present += 1;
        } else {
            add(&path, &count(&inputs)?, &inputs)?;
            added += 1;
        }
    }
    let (added, folder) = (counted(added, "file"), folder.display());
    messages.note(&format!("added {added} to {folder}, which had {present} of these segments"));
    Ok(())
}

/// An idle recorder writes nothing for long, and one whose clock was set back has no last name.
fn may_still_grow(listed: &Listed) -> bool {
    let patience = Duration::from_secs(if listed.is_newest() { 86_400 } else { 600 });
    let age =
        listed.path.metadata().and_then(|own| own.modified()).ok().and_then(|at| at.elapsed().ok());
    listed.start.is_some() && age.is_none_or(|age| age < patience)
}

fn place(folder: &Path, host: &str, start: Duration, log: &Path) -> PathBuf {
    let day = Timestamp::UNIX_EPOCH.checked_add(start).unwrap_or(Timestamp::MAX).strftime("%F");
    let name = log.file_name().unwrap_or_default().to_string_lossy();
    let stem = name.rsplit_once(".pmclog").map_or(&*name, |(stem, _)| stem);
    folder.join(format!("host={host}/day={day}/{stem}.parquet"))
}

fn add(path: &Path, profile: &Profile, inputs: &Inputs<'_>) -> Result<(), Error> {
    let explain = |source| pmc_output::Error::Write { path: path.into(), source };
    path.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(explain)?;
    let mut file = Plan::default().output(path, Kind::Report)?.stage()?;
    match parquet::write(profile, inputs, Place::InDataSet, &mut file) {
        Err(Error::Write(source)) => return Err(explain(source).into()),
        outcome => outcome?,
    }
    if privacy::has_kernel_addresses(profile) {
        file.make_private();
    }
    Ok(file.commit()?)
}
