//! Latencies and miss rates from AMD's instruction-based sampling.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::Write;

use foldhash::HashMap;
use pmc_profile::{Frame, Index, Recording};
use pmclog_format::Part;
use serde_json::json;

use crate::text::{base_name, counted, percent};
use crate::{Error, Format, Style, table};

/// Each kind of miss in JSON and in a heading. Data has no op cache and does not tell of L3.
const MISSES: [(&str, &str); 6] = [
    ("op_cache_misses", "OC"),
    ("l1_misses", "L1"),
    ("l2_misses", "L2"),
    ("l3_misses", "L3"),
    ("l1_tlb_misses", "TLB1"),
    ("l2_tlb_misses", "TLB2"),
];
const KINDS: [(&str, &str, &[usize]); 3] = [
    ("fetch", "Instruction fetches", &[0, 1, 2, 3, 4, 5]),
    ("load", "Loads", &[1, 2, 4, 5]),
    ("store", "Stores", &[1, 2, 4, 5]),
];

/// Cycles, samples, and the misses of each kind.
type Tally = [u64; 8];

fn add(sum: &mut Tally, more: Tally) {
    sum.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
}

/// Which of [`KINDS`] a payload is, and its tally.
fn measure(part: Part<'_>) -> Option<([bool; 3], Tally)> {
    let (kinds, latency, misses) = match part {
        Part::IbsFetch(f) => {
            let misses = [
                f.op_cache_miss(),
                f.cache_miss(),
                f.l2_miss(),
                f.l3_miss(),
                f.tlb_miss(),
                f.l2_tlb_miss(),
            ];
            ([true, false, false], f.latency(), misses)
        }
        Part::IbsOp(op) => {
            let misses =
                [false, op.cache_miss(), op.l2_miss(), false, op.tlb_miss(), op.l2_tlb_miss()];
            ([false, op.is_load(), op.is_store()], op.latency().filter(|_| op.cache_miss()), misses)
        }
        _ => return None,
    };
    let [a, b, c, d, e, f] = misses.map(u64::from);
    Some((kinds, [latency.unwrap_or(0).into(), 1, a, b, c, d, e, f]))
}

/// Writes a table each of fetches, loads and stores, with at most `limit` rows: of functions, or of
/// addresses if the indexes have that detail.
pub fn write(
    logs: &[(&Recording, Index)],
    limit: Option<usize>,
    style: &Style,
    out: &mut dyn Write,
) -> Result<(), Error> {
    let mut tables = <[BTreeMap<&Frame, Tally>; 3]>::default();
    for (recording, index) in logs {
        let parts = recording.fold_chunks(
            || (index.finder(), HashMap::<_, Tally>::default()),
            |(finder, tallies), chunk| {
                chunk.for_each_sample(|sample| {
                    for (kinds, tally) in sample.record().parts().filter_map(measure) {
                        let Some(row) = finder.row_of(sample) else { return };
                        (0..3)
                            .filter(|&kind| kinds[kind])
                            .for_each(|kind| add(tallies.entry((kind, row)).or_default(), tally));
                    }
                });
            },
        )?;
        let profile = index.profile();
        for ((kind, row), tally) in parts.into_iter().flat_map(|part| part.1) {
            profile
                .stack(&profile.rows()[row])
                .next_back()
                .into_iter()
                .for_each(|leaf| add(tables[kind].entry(leaf).or_default(), tally));
        }
    }
    if tables.iter().all(BTreeMap::is_empty) {
        return Err(Error::Lacking("no sample is an IBS fetch, load or store; record ibs-fetch or ibs-op on an AMD processor".into()));
    }
    let tables = tables.map(|table| {
        let mut rows = Vec::from_iter(table);
        rows.sort_by_key(|row| Reverse(row.1));
        rows
    });
    let (limit, address) =
        (limit.unwrap_or(usize::MAX), |frame: &Frame| frame.address.map(|at| format!("{at:#x}")));

    if style.format != Format::Text {
        let fields = [
            &["kind", "name", "image", "address", "samples", "latency"][..],
            &MISSES.map(|miss| miss.0),
        ]
        .concat();
        let rows = KINDS.iter().zip(&tables).flat_map(|((kind, _, misses), rows)| {
            rows.iter().take(limit).map(move |(frame, tally)| {
                let mut row = json!({
                    "kind": kind, "name": *frame.name, "image": frame.image.as_deref(), "address": address(frame),
                    "samples": tally[1], "latency": tally[0],
                });
                misses.iter().for_each(|&miss| row[MISSES[miss].0] = tally[2 + miss].into());
                row
            })
        });
        return Ok(table::write_data((json!({}), "rows"), &fields, rows, style.format, out)?);
    }
    for ((_, title, misses), rows) in KINDS.iter().zip(&tables).filter(|table| !table.1.is_empty())
    {
        writeln!(out, "{title}: {}\n", counted(rows.iter().map(|row| row.1[1]).sum(), "sample"))?;
        let header =
            ["Cycles", "Samples"].into_iter().chain(misses.iter().map(|&miss| MISSES[miss].1));
        let cells = rows.iter().take(limit).map(|(frame, tally)| {
            let rates = misses.iter().map(|&miss| percent(tally[2 + miss], tally[1]));
            let place = address(frame).zip(frame.image.as_deref()).filter(|_| frame.is_named);
            let place = place.map_or(String::new(), |(address, image)| {
                format!(" {}+{address}", base_name(image))
            });
            [tally[0], tally[1]]
                .map(|n| n.to_string())
                .into_iter()
                .chain(rates)
                .chain([format!("{}{place}", frame.name)])
                .collect()
        });
        table::write_text(
            &Vec::from_iter(header.chain(["Function"])),
            2 + misses.len(),
            cells.collect(),
            style,
            out,
        )?;
        writeln!(out)?;
    }
    Ok(writeln!(
        out,
        "Cycles is the summed latency; the other columns are the shares that missed."
    )?)
}
