//! How fast the machine was in each run, going by the rows that have not changed.
//!
//! A shared machine slows all of a run alike, and by more than most changes do.

use super::noise::{Noise, Tally};

/// A smaller row is too noisy to go by.
const LEAST_SHARE: f64 = 0.01;
/// Of two rows, nothing tells which is the one that has changed.
const LEAST_ROWS: usize = 3;
/// If chance would part the sides' speeds more seldom than this, those rows have changed after all.
const LEAST_CHANCE: f64 = 0.01;

/// `runs` are each one's side, and its value in every row. Gives what to divide each run by.
pub fn slowness(runs: &[(usize, Vec<f64>)]) -> Option<Vec<f64>> {
    let sum_of_side = |side, row: usize| -> f64 {
        runs.iter().filter(|run| run.0 == side).map(|run| run.1[row]).sum()
    };
    let total: f64 = runs.iter().flat_map(|run| &run.1).sum();
    let sums =
        (0..runs.first()?.1.len()).map(|row| (row, [0, 1].map(|side| sum_of_side(side, row))));
    let large = sums.filter(|(_, [a, b])| a + b >= LEAST_SHARE * total && a.min(*b) > 0.0);
    let mut moves =
        Vec::from_iter(large.map(|(row, [before, after])| ((after / before).ln(), row)));
    if moves.len() < LEAST_ROWS {
        return None;
    }
    moves.sort_by(|a, b| a.0.total_cmp(&b.0));
    let middle = moves[moves.len() / 2].0.midpoint(moves[(moves.len() - 1) / 2].0);
    moves.sort_by(|a, b| (a.0 - middle).abs().total_cmp(&(b.0 - middle).abs()));
    moves.truncate(moves.len() / 2 + 1);
    let of_run = |run: &(usize, Vec<f64>)| moves.iter().map(|&(_, row)| run.1[row]).sum::<f64>();
    let before = runs.iter().filter(|run| run.0 == 0);
    let usual = before.clone().map(of_run).sum::<f64>() / before.count() as f64;
    let mut sides = [Tally::default(); 2];
    runs.iter().for_each(|run| sides[run.0].add(of_run(run) / usual, 0.0, f64::EPSILON));
    let is_chance =
        Noise::new(&sides, false).explains((sides[1].mean - sides[0].mean).abs(), LEAST_CHANCE);
    runs.iter().map(|run| Some(of_run(run) / usual).filter(|&own| is_chance && own > 0.0)).collect()
}
