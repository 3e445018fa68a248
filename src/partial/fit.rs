//! The fit at every threshold, and its extension to new points.

use super::history::History;
use super::relation::Relation;
use super::share::{Share, whole_weights};
use super::sweep::{Flip, sweep};
use crate::error::{Result, ensure, ensure_memory};
use crate::floats::larger;
use crate::parallel::Workers;

const BYTES_PER_ROW: usize = 96;

pub struct Fit {
    relation: Relation,
    /// F at the lower thresholds, from the least upward.
    lower: History,
    /// 1 - F at the upper ones, from the last but one downward. Under the reversed order that is
    /// the same problem, so a second sweep can start there with nothing to catch up on.
    upper: History,
    marginal: Vec<f64>,
}

impl Fit {
    /// `columns` holds the coordinates of distinct points, of which none precedes an earlier one.
    /// The rows come by rising response `y`, each with the number of its point.
    pub fn new(
        columns: &[f64],
        points: &[u32],
        y: &[f64],
        weights: &[f64],
        workers: Workers,
    ) -> Result<Self> {
        let rows = y.len();
        ensure(points.len() == rows && weights.len() == rows, "shapes do not match")?;
        ensure(y.is_sorted(), "the responses must be sorted")?;
        ensure_memory(BYTES_PER_ROW * rows)?;
        let flips: Vec<Flip> =
            points.iter().map(|&point| point as usize).zip(whole_weights(weights)?).collect();
        let nodes = flips.iter().map(|flip| flip.0 + 1).max().unwrap_or(0);
        let relation = Relation::new(columns, nodes, workers)?;
        let mut totals = vec![0; nodes];
        flips.iter().for_each(|&(node, weight)| totals[node] += weight);
        ensure(!totals.contains(&0), "each point needs a row")?;

        let mut rest = &flips[..];
        let ties: Vec<&[Flip]> =
            y.chunk_by(|a, b| a == b).filter_map(|tie| rest.split_off(..tie.len())).collect();
        let mut passed = Share { ones: 0, total: totals.iter().sum() };
        let marginal = ties.iter().map(|tie| {
            passed.ones += tie.iter().map(|flip| flip.1).sum::<u128>();
            passed.value()
        });
        let marginal = marginal.collect();
        // Neither sweep has to turn the tie that holds the middle row.
        let middle = y[..=rows / 2].chunk_by(|a, b| a == b).count() - 1;
        let (below, above) = (&relation.below, &relation.above);
        let mut halves = workers.map([true, false], |is_lower| match is_lower {
            true => sweep((below, above), &totals, ties[..middle].iter().copied(), workers),
            false => {
                sweep((above, below), &totals, ties[middle + 1..].iter().rev().copied(), workers)
            }
        })?;
        let (upper, lower) = (halves.remove(1)?, halves.remove(0)?);
        Ok(Self { relation, lower, upper, marginal })
    }

    pub fn width(&self) -> usize {
        self.relation.width()
    }

    pub fn thresholds(&self) -> usize {
        self.marginal.len()
    }

    /// F at a point and each threshold: the mean of the bounds that the nodes on either side set.
    pub fn curve(&self, point: &[f64], curve: &mut [f64], spare: &mut [f64]) {
        let below = self.relation.neighbours(point, &self.relation.below);
        let above = self.relation.neighbours(point, &self.relation.above);
        if below.is_empty() && above.is_empty() {
            return curve.copy_from_slice(&self.marginal);
        }
        let (lower, rest) = curve.split_at_mut(self.lower.steps());
        let (upper, last) = rest.split_at_mut(self.upper.steps());
        between(&self.lower, &below, &above, lower, spare);
        between(&self.upper, &above, &below, upper, spare);
        upper.reverse();
        // The two halves round differently.
        let floor = lower.last().copied().unwrap_or(0.0);
        upper.iter_mut().for_each(|value| *value = larger(1.0 - *value, floor));
        last[0] = 1.0;
    }
}

fn between(
    history: &History,
    before: &[usize],
    after: &[usize],
    out: &mut [f64],
    spare: &mut [f64],
) {
    if before.is_empty() {
        return history.greatest(after, out);
    }
    history.least(before, out);
    if !after.is_empty() {
        history.greatest(after, &mut spare[..out.len()]);
        out.iter_mut().zip(spare).for_each(|(value, other)| *value = (*value + *other) / 2.0);
    }
}
