//! Busy time in each column of an axis.

use std::collections::BTreeMap;

use crate::model::{Profile, Row};

/// One line of a timeline.
#[derive(Clone, Debug, Default)]
pub struct Track {
    /// The busy and idle rows' samples and amounts, in each column that has any.
    pub columns: BTreeMap<usize, Column>,
    /// The amount of all that is busy.
    pub busy: u64,
    /// That of all that is idle.
    pub idle: u64,
}

/// What a track has in one column.
#[derive(Clone, Copy, Debug, Default)]
pub struct Column {
    /// All samples, busy or idle.
    pub samples: u64,
    /// The amount of the busy ones.
    pub busy: u64,
    /// That of the idle ones.
    pub idle: u64,
    /// That of the rows in each [`State`](crate::State), where they have one.
    pub states: [u64; 3],
}

impl Track {
    fn add(&mut self, row: &Row, profile: &Profile) {
        let amount = profile.amount(row);
        let column = self.columns.entry(row.bucket as usize).or_default();
        column.samples += row.samples;
        if let Some(state) = profile[row.group].state {
            column.states[state as usize] += amount;
        }
        if row.is_idle {
            column.idle += amount;
            self.idle += amount;
        } else {
            column.busy += amount;
            self.busy += amount;
        }
    }

    /// The busy amount in a column.
    pub fn busy_in(&self, column: usize) -> u64 {
        self.columns.get(&column).map_or(0, |column| column.busy)
    }
}

/// The tracks of a profile that was counted with an axis.
#[derive(Clone, Debug)]
pub struct Timeline<K> {
    /// All rows together.
    pub all: Track,
    /// Those of each key.
    pub tracks: BTreeMap<K, Track>,
}

impl<K: Ord> Timeline<K> {
    /// `key` tells the track of a row.
    pub fn new(profile: &Profile, key: impl Fn(&Row) -> K) -> Self {
        let mut timeline = Self { all: Track::default(), tracks: BTreeMap::new() };
        for row in profile.rows() {
            timeline.all.add(row, profile);
            timeline.tracks.entry(key(row)).or_default().add(row, profile);
        }
        timeline
    }
}
