//! The counter, with caches so small that they keep overflowing, against a naive one.

use std::collections::BTreeMap;

use pmclog_format::extension::{Extension, ImageInfo, Mapping, Symbol, Symbols};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use testkit::{LogBuilder, Scratch};

use super::counter::Capacity;
use super::{Detail, Query, Split};
use crate::{Costs, Options, Profile, Source};

const PIDS: i32 = 3;
const IMAGES: u32 = 3;
/// Each image has this many functions, and a process this many places for an image.
const FUNCTIONS: u64 = 4;
const PLACES: u64 = 2;
const FUNCTION_SIZE: u64 = 16;
const IMAGE_SIZE: u64 = FUNCTIONS * FUNCTION_SIZE;
const BASE: u64 = 0x10_0000;

#[derive(Clone, Debug)]
enum Step {
    Map { pid: i32, place: u64, image: u32 },
    Sample { pid: i32, cpu: u16, period: u64, leaf: u64, callers: Vec<u64> },
}

fn step() -> impl Strategy<Value = Step> {
    let map = (1..=PIDS, 0..PLACES, 1..=IMAGES);
    // Few callers, so that chains come again under other leaves, processes and mappings.
    let caller = (0..PLACES * FUNCTIONS).prop_map(|function| (function + 1) * FUNCTION_SIZE);
    let callers = prop::collection::vec(caller, 0..3);
    let sample = (1..=PIDS, 0..2u16, 1..4u64, 0..PLACES * IMAGE_SIZE, callers);
    prop_oneof![
        1 => map.prop_map(|(pid, place, image)| Step::Map { pid, place, image }),
        12 => sample.prop_map(|(pid, cpu, period, leaf, callers)| {
            Step::Sample { pid, cpu, period, leaf, callers }
        }),
    ]
}

/// A frame's image, its function's name, and its address if that was asked for.
type Frame = (String, String, Option<u64>);
/// Process, CPU, stack from the root on, and period.
type Sample = (i64, u16, Vec<Frame>, u64);

/// All images have functions of the same names.
fn declare_images(log: &mut LogBuilder) {
    for id in 1..=IMAGES {
        let mut image = ImageInfo::default();
        image.id = id;
        image.path = format!("/{id}").into();
        log.extension(&Extension::Image(image));
        let mut table = Symbols::default();
        table.image = id;
        for number in 0..FUNCTIONS {
            let mut symbol = Symbol::default();
            symbol.address = number * FUNCTION_SIZE;
            symbol.size = FUNCTION_SIZE;
            symbol.name = format!("f{number}").into();
            table.symbols.push(symbol);
        }
        log.extension(&Extension::Symbols(table));
    }
}

/// The log of `steps`, and what each of its samples is.
fn play(steps: &[Step], with_addresses: bool) -> (LogBuilder, Vec<Sample>) {
    let (mut log, mut samples) = (LogBuilder::default(), Vec::new());
    declare_images(&mut log);
    let mut mapped = BTreeMap::new();
    for step in steps {
        match *step {
            Step::Map { pid, place, image } => {
                let mut mapping = Mapping::default();
                mapping.pid = pid;
                mapping.start = BASE + place * IMAGE_SIZE;
                mapping.length = IMAGE_SIZE;
                mapping.image = image;
                mapping.elf_address = Some(0);
                log.extension(&Extension::Mapping(mapping));
                mapped.insert((pid, place), image);
            }
            Step::Sample { pid, cpu, period, leaf, ref callers } => {
                let stack: Vec<_> = [leaf].iter().chain(callers).map(|at| BASE + at).collect();
                log.pid(pid).cpu(cpu).period(period).samples(1, &stack);
                let frame = |(inside, step_back): (u64, u64)| {
                    let Some(image) = mapped.get(&(pid, inside / IMAGE_SIZE)) else {
                        return (String::new(), "[unknown]".into(), None);
                    };
                    let address = with_addresses.then_some(inside % IMAGE_SIZE + step_back);
                    (
                        format!("/{image}"),
                        format!("f{}", inside % IMAGE_SIZE / FUNCTION_SIZE),
                        address,
                    )
                };
                let frames = callers.iter().rev().map(|at| (at - 1, 1)).chain([(leaf, 0)]);
                samples.push((pid.into(), cpu, frames.map(frame).collect(), period));
            }
        }
    }
    (log, samples)
}

fn describe(
    profile: &Profile,
    stack: crate::StackId,
    group: crate::GroupId,
    weight: u64,
) -> Sample {
    let frames = profile.frames(stack).map(|frame| {
        (frame.path().unwrap_or_default().into(), frame.name.into(), frame.location.address)
    });
    let group = &profile[group];
    (group.process.as_ref().unwrap().id, group.cpu.unwrap(), frames.collect(), weight)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 150, ..Default::default()
    })]

    #[test]
    fn the_counter_equals_a_naive_one(
        steps in prop::collection::vec(step(), 1..300),
        slots in prop::sample::select(vec![1, 4, 256]),
        rows in 1..20usize,
        with_addresses: bool,
    ) {
        let (scratch, (log, samples)) = (Scratch::default(), play(&steps, with_addresses));
        log.save(&scratch);
        let query = Query {
            detail: if with_addresses { Detail::Address } else { Detail::Function },
            split: Split { process: true, cpu: true, ..Split::default() },
            no_mending: true,
            keeps_samples: true,
            ..Query::default()
        };
        let sources = Source::open(&scratch.path("log"), &Options::default()).unwrap();
        let profile = sources[0].recording().unwrap().count(&query, Capacity { slots, rows }).unwrap();

        let kept = profile.timed_samples().iter();
        let kept: Vec<_> = kept.map(|own| describe(&profile, own.stack, own.group, own.weight)).collect();
        prop_assert_eq!(&kept, &samples);

        let mut sums = BTreeMap::<Sample, (u64, u64, u128)>::new();
        let mut totals = BTreeMap::<_, u64>::new();
        for (pid, cpu, frames, period) in samples {
            let functions = frames.iter().map(|(image, name, _)| (image.clone(), name.clone()));
            for function in std::collections::BTreeSet::from_iter(functions) {
                *totals.entry(function).or_default() += period;
            }
            let (count, sum, squares) = sums.entry((pid, cpu, frames, 0)).or_default();
            *count += 1;
            *sum += period;
            *squares += u128::from(period * period);
        }
        let mut counted: Vec<_> = (profile.rows().iter())
            .map(|row| (describe(&profile, row.stack, row.group, 0), (row.samples, row.weight, row.squares)))
            .collect();
        counted.sort();
        prop_assert_eq!(counted, Vec::from_iter(sums));

        let costs = Costs::new(&profile, |row| row.weight).functions();
        let functions = profile.functions().iter().zip(costs.iter()).map(|(function, cost)| {
            let image = function.image.map_or("", |image| &profile[image].path);
            ((image.to_owned(), function.name.to_string()), cost.total)
        });
        prop_assert_eq!(BTreeMap::from_iter(functions), totals);
    }
}
