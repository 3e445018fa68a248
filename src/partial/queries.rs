//! Probabilities, quantiles, scores and moments at new points, a curve at a time.

use super::fit::Fit;
use crate::error::{Result, ensure};
use crate::isotonic::lookup::target_of;
use crate::parallel::Workers;

/// Points in one task.
const TASK: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub enum Query {
    Probability,
    Quantile,
    /// The CRPS, with thresholds and observations on the scale of its weighting.
    Score,
    /// The mean and the variance, in place of two values.
    Moments,
}

impl Fit {
    /// Replaces each line of `values` by the answers for its line of `points`.
    /// `axis` says where the thresholds lie.
    pub fn answer(
        &self,
        query: Query,
        points: &[f64],
        axis: &[f64],
        values: &mut [f64],
        workers: Workers,
    ) -> Result<()> {
        let (width, rows) = (self.width(), points.len() / self.width());
        if values.is_empty() {
            return Ok(());
        }
        let is_table = points.len() == rows * width && values.len().is_multiple_of(rows);
        ensure(is_table && axis.len() == self.thresholds(), "shapes do not match")?;
        let line = values.len() / rows;
        ensure(query != Query::Moments || line == 2, "there are two moments")?;
        let tasks = points.chunks(TASK * width).zip(values.chunks_mut(TASK * line));
        let scratch = || [(); 3].map(|()| vec![0.0; axis.len()]);
        workers.map_with(tasks, scratch, |[curve, below, above], (points, values)| {
            for (point, values) in points.chunks(width).zip(values.chunks_mut(line)) {
                self.curve(point, curve, below);
                match query {
                    Query::Probability => values.iter_mut().for_each(|y| {
                        *y = curve[..axis.partition_point(|t| t <= y)].last().map_or(0.0, |&p| p);
                    }),
                    Query::Quantile => values.iter_mut().for_each(|p| {
                        *p = axis[curve.partition_point(|&f| f < target_of(*p))];
                    }),
                    Query::Score => score(curve, axis, values, below, above),
                    Query::Moments => values.copy_from_slice(&moments(curve, axis)),
                }
            }
        })?;
        Ok(())
    }
}

fn score(curve: &[f64], axis: &[f64], observed: &mut [f64], below: &mut [f64], above: &mut [f64]) {
    let (last, mut under, mut over) = (axis.len() - 1, 0.0, 0.0);
    (below[0], above[last]) = (0.0, 0.0);
    for (j, k) in (0..last).zip((0..last).rev()) {
        under += curve[j].powi(2) * (axis[j + 1] - axis[j]);
        over += (1.0 - curve[k]).powi(2) * (axis[k + 1] - axis[k]);
        (below[j + 1], above[k]) = (under, over);
    }
    for y in observed {
        let next = axis.partition_point(|t| t <= y);
        let (f, left) = next
            .checked_sub(1)
            .map_or((0.0, 0.0), |j| (curve[j], below[j] + curve[j].powi(2) * (*y - axis[j])));
        *y = left + axis.get(next).map_or(0.0, |t| above[next] + (1.0 - f).powi(2) * (t - *y));
    }
}

fn moments(curve: &[f64], axis: &[f64]) -> [f64; 2] {
    let masses = curve.iter().scan(0.0, |before, &f| Some(f - std::mem::replace(before, f)));
    // A threshold without mass must not count, even if its square overflows.
    let atoms = masses.zip(axis).filter(|(mass, _)| *mass > 0.0);
    let mean: f64 = atoms.clone().map(|(mass, t)| mass * t).sum();
    [mean, atoms.map(|(mass, t)| mass * (t - mean).powi(2)).sum()]
}
