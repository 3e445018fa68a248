//! Values and quantiles of the fit, for mixtures of neighbouring positions.

use super::fit::{Fit, ROUNDING};
use super::order::{argsort, count_up_to};
use crate::error::{Result, ensure};
use crate::parallel::{Workers, chunks};

/// Answers in one task.
const TASK: usize = 4096;

/// A batch of rows. Each mixes F at its position with the `share` of F at the next position.
#[derive(Clone, Copy)]
pub struct Mixtures<'a> {
    positions: &'a [u32],
    shares: &'a [f64],
}

impl<'a> Mixtures<'a> {
    pub fn new(fit: &Fit, positions: &'a [u32], shares: &'a [f64]) -> Result<Self> {
        let inside = |(&position, &share): (&u32, &f64)| {
            (0.0..=1.0).contains(&share) && position as usize + usize::from(share > 0.0) < fit.rows
        };
        let valid = positions.len() == shares.len() && positions.iter().zip(shares).all(inside);
        ensure(valid, "a row lies outside the fit").map(|()| Self { positions, shares })
    }
}

/// A function of the position that is constant in stretches, such as F at one threshold.
pub trait Question: Sync {
    type Argument: Copy + Default + Send + Sync;

    fn prepare(fit: &Fit, values: &[f64], arguments: &mut [Self::Argument]);

    /// The answer at a position, and the end of a stretch of positions with that answer.
    fn at(fit: &Fit, position: u32, argument: Self::Argument) -> (f64, u32);

    /// The answer for a mixture, given the answer at its first position.
    fn mixed(fit: &Fit, position: u32, share: f64, argument: Self::Argument, first: f64) -> f64;

    #[inline(always)]
    fn answer(fit: &Fit, position: u32, share: f64, argument: Self::Argument) -> f64 {
        let (first, end) = Self::at(fit, position, argument);
        if position + 1 < end || share == 0.0 {
            first
        } else {
            Self::mixed(fit, position, share, argument, first)
        }
    }
}

/// F(y). Its argument is the number of thresholds at or below y.
pub struct Probability;

impl Question for Probability {
    type Argument = u32;

    fn prepare(fit: &Fit, y: &[f64], counts: &mut [u32]) {
        count_up_to(&fit.thresholds, y, counts);
    }

    #[inline(always)]
    fn at(fit: &Fit, position: u32, count: u32) -> (f64, u32) {
        let threshold = (count as usize).wrapping_sub(1);
        let Some(&table) = fit.table_of.get(threshold) else {
            return (f64::from(count > 0), u32::MAX);
        };
        let table = &fit.tables[table as usize];
        let piece = table.piece_at(position);
        let history = table.history(piece);
        (history.values[history.entry_at(threshold)], table.ends[piece])
    }

    fn mixed(fit: &Fit, position: u32, share: f64, count: u32, first: f64) -> f64 {
        let (second, _) = Self::at(fit, position + 1, count);
        ((1.0 - share) * first + share * second).max(second).min(first)
    }
}

/// What F must reach for the quantile at level `p`: that level, less an allowance for rounding.
pub fn target_of(p: f64) -> f64 {
    if p >= 1.0 { 1.0 } else { (p * (1.0 - ROUNDING)).max(f64::MIN_POSITIVE) }
}

/// The least y with F(y) >= p. Its argument is the target of p.
pub struct Quantile;

impl Question for Quantile {
    type Argument = f64;

    fn prepare(_: &Fit, levels: &[f64], targets: &mut [f64]) {
        for (target, &p) in targets.iter_mut().zip(levels) {
            *target = target_of(p);
        }
    }

    #[inline(always)]
    fn at(fit: &Fit, position: u32, target: f64) -> (f64, u32) {
        let reached = fit.tables.partition_point(|t| t.last_value(t.piece_at(position)) < target);
        let Some(table) = fit.tables.get(reached) else {
            return (fit.thresholds[fit.table_of.len()], u32::MAX);
        };
        let piece = table.piece_at(position);
        let history = table.history(piece);
        let threshold = history.since[history.values.partition_point(|&value| value < target)];
        // F falls with the position, so no later position reaches the target sooner.
        (fit.thresholds[threshold as usize], table.ends[piece])
    }

    fn mixed(fit: &Fit, position: u32, share: f64, target: f64, first: f64) -> f64 {
        let (second, _) = Self::at(fit, position + 1, target);
        if second <= first {
            return first;
        }
        let count = |y: f64| fit.thresholds.partition_point(|&t| t <= y) as u32;
        let (mut low, mut high) = (count(first), count(second));
        while low < high {
            let middle = low.midpoint(high);
            if Probability::answer(fit, position, share, middle) < target {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        fit.thresholds[low as usize - 1]
    }
}

impl Fit {
    /// Answers each of `values` for its own row; they go through the rows repeatedly.
    pub fn paired<Q: Question>(
        &self,
        rows: Mixtures,
        values: &[f64],
        out: &mut [f64],
        workers: Workers,
    ) -> Result<()> {
        let n = rows.positions.len();
        ensure(values.len() == out.len() && out.len().is_multiple_of(n), "shapes do not match")?;
        workers.map(out.chunks_mut(TASK).zip(chunks(values.len(), TASK)), |(out, span)| {
            let mut arguments = vec![Q::Argument::default(); out.len()];
            let mut row = span.start % n;
            Q::prepare(self, &values[span], &mut arguments);
            for (answer, argument) in out.iter_mut().zip(arguments) {
                *answer = Q::answer(self, rows.positions[row], rows.shares[row], argument);
                row = if row + 1 < n { row + 1 } else { 0 };
            }
        })?;
        Ok(())
    }

    /// Answers all of `values` for every row, one line of `out` for each row.
    pub fn crossed<Q: Question>(
        &self,
        rows: Mixtures,
        values: &[f64],
        out: &mut [f64],
        workers: Workers,
    ) -> Result<()> {
        let (n, k) = (rows.positions.len(), values.len());
        ensure(out.len() == n * k, "shapes do not match")?;
        if out.is_empty() {
            return Ok(());
        }
        let mut arguments = vec![Q::Argument::default(); k];
        Q::prepare(self, values, &mut arguments);
        // By rising position, most lines are copies of the one before.
        let keys: Vec<f64> = rows.positions.iter().map(|&position| position.into()).collect();
        let mut lines: Vec<&mut [f64]> = out.chunks_mut(k).collect();
        let take = |row: u32| (row as usize, std::mem::take(&mut lines[row as usize]));
        let mut by_position: Vec<_> = argsort(&keys, workers)?.into_iter().map(take).collect();
        let size = ((1 << 18) / k).clamp(16, TASK);
        workers.map(by_position.chunks_mut(size), |lines| {
            let (mut answers, mut ends, mut first_end) = (vec![0.0; k], vec![0; k], 0);
            for (row, line) in lines {
                let (position, share) = (rows.positions[*row], rows.shares[*row]);
                if position >= first_end {
                    for_each_ended(&mut ends, position, |column, end| {
                        (answers[column], *end) = Q::at(self, position, arguments[column]);
                    });
                    first_end = ends.iter().copied().min().unwrap_or(0);
                }
                line.copy_from_slice(&answers);
                if position + 1 == first_end && share > 0.0 {
                    for_each_ended(&mut ends, position + 1, |column, _| {
                        line[column] =
                            Q::mixed(self, position, share, arguments[column], line[column]);
                    });
                }
            }
        })?;
        Ok(())
    }
}

/// Visits the columns whose stretch does not reach `position`.
#[inline(always)]
fn for_each_ended(ends: &mut [u32], position: u32, mut visit: impl FnMut(usize, &mut u32)) {
    for (start, group) in (0..).step_by(16).zip(ends.chunks_mut(16)) {
        // Few have ended, and a test of sixteen at once vectorises.
        if group.iter().fold(false, |any, &end| any | (end <= position)) {
            let ended = (start..).zip(group).filter(|(_, end)| **end <= position);
            ended.for_each(|(column, end)| visit(column, end));
        }
    }
}
