//! Sums and products in which rows go by their cluster, for sandwich estimates and random effects.

use super::derivatives::RowLikelihood;
use super::design::{Design, TILE, Tile};
use super::families::ensure_rows;
use super::margin::Run;
use super::math::add_scaled;
use crate::error::{Result, ensure, ensure_memory};
use crate::parallel::Workers;

/// A label below `count` for each row.
#[derive(Clone, Copy)]
pub struct Clusters<'a> {
    pub labels: &'a [usize],
    pub count: usize,
}

impl Clusters<'_> {
    fn check(self, design: &Design) -> Result<()> {
        let fits = self.labels.len() == design.rows();
        ensure(fits && self.labels.iter().all(|&g| g < self.count), "a label is no cluster")
    }

    /// The gradient of each cluster's log-likelihood, indexed by cluster, column and output.
    pub fn gradients(
        self,
        design: &Design,
        coefficients: &[f64],
        likelihood: &dyn RowLikelihood,
        workers: Workers,
    ) -> Result<Vec<f64>> {
        self.check(design)?;
        ensure(likelihood.rows() == design.rows(), "the data and the design differ in rows")?;
        let outputs = likelihood.outputs();
        let (coefficients, size) = (design.padded(coefficients, outputs)?, coefficients.len());
        ensure_memory(self.count.saturating_mul(8 * size))?;
        let (mut sums, mut tile) = (vec![0.0; self.count * size], Tile::default());
        let mut buffers =
            [outputs, outputs, usize::from(outputs == 1)].map(|n| vec![0.0; TILE * n]);
        for index in 0..design.tiles() {
            workers.check()?;
            design.expand(index, &mut tile);
            let [predictors, scores, curvatures] = tile.cleared(&mut buffers);
            design.predict(&tile, &coefficients, predictors);
            likelihood.evaluate(tile.rows.clone(), predictors, scores, curvatures);
            let rows = tile.runs.chunks_exact(design.plans.len()).zip(scores.chunks_exact(outputs));
            for ((runs, scores), label) in rows.zip(&self.labels[tile.rows.clone()]) {
                let sum = &mut sums[label * size..][..size];
                if let [score] = *scores {
                    design.entries(runs).for_each(|(j, value)| sum[j] += value * score);
                } else {
                    for (j, value) in design.entries(runs) {
                        add_scaled(&mut sum[j * outputs..], value, scores);
                    }
                }
            }
        }
        Ok(sums)
    }

    /// Sums of the running sums `S[k]`, each of which adds `risks[i] z[i]` over the rows `i <= k`.
    ///
    /// Row `i` gives its cluster `risks[i]` times the sum of `rates[k] S[k]` over `k >= i`. Each of
    /// the `shares` (k, i, factor), which are sorted by k, gives it `factor * S[k]`.
    pub fn running_sums(
        self,
        design: &Design,
        risks: &[f64],
        rates: &[f64],
        shares: impl DoubleEndedIterator<Item = (usize, usize, f64)>,
        workers: Workers,
    ) -> Result<Vec<f64>> {
        self.check(design)?;
        ensure_rows(design.rows(), &[Some(risks), Some(rates)])?;
        let (size, mut tile) = (design.columns(), Tile::default());
        ensure_memory((self.count + design.tiles() + TILE).saturating_mul(8 * size))?;
        let add_row = |running: &mut [f64], runs: &[Run], row: usize| {
            design.entries(runs).for_each(|(j, value)| running[j] += risks[row] * value);
        };
        // Undoing a running sum would lose its digits, so each tile starts from a saved one.
        let mut starts = vec![vec![0.0; size]];
        for index in 0..design.tiles() {
            workers.check()?;
            design.expand(index, &mut tile);
            let mut running = starts[index].clone();
            for (row, runs) in tile.rows.clone().zip(tile.runs.chunks_exact(design.plans.len())) {
                add_row(&mut running, runs, row);
            }
            starts.push(running);
        }
        let (mut sums, mut later) = (vec![0.0; self.count * size], vec![0.0; size]);
        let (mut table, mut shares) = (vec![0.0; TILE * size], shares.rev().peekable());
        for index in (0..design.tiles()).rev() {
            workers.check()?;
            design.expand(index, &mut tile);
            let rows = tile.rows.clone().zip(tile.runs.chunks_exact(design.plans.len()));
            for ((row, runs), saved) in rows.zip(table.chunks_exact_mut(size)) {
                add_row(&mut starts[index], runs, row);
                saved.copy_from_slice(&starts[index]);
            }
            for (k, running) in tile.rows.clone().zip(table.chunks_exact(size)).rev() {
                add_scaled(&mut later, rates[k], running);
                add_scaled(&mut sums[self.labels[k] * size..], risks[k], &later);
                while let Some((_, row, factor)) = shares.next_if(|share| share.0 == k) {
                    ensure(row < design.rows(), "a share names no row")?;
                    add_scaled(&mut sums[self.labels[row] * size..], factor, running);
                }
            }
        }
        ensure(shares.next().is_none(), "the shares are not sorted")?;
        Ok(sums)
    }

    /// Each row of the design times the coefficients of its own cluster.
    pub fn multiply(
        self,
        design: &Design,
        coefficients: &[f64],
        out: &mut [f64],
        workers: Workers,
    ) -> Result<()> {
        self.check(design)?;
        let columns = design.columns();
        ensure(coefficients.len() == self.count * columns, "the coefficients have a wrong size")?;
        design.fill(1, out, workers, |tile, out| {
            let rows = tile.runs.chunks_exact(design.plans.len()).zip(out);
            for ((runs, out), label) in rows.zip(&self.labels[tile.rows.clone()]) {
                *out =
                    design.entries(runs).map(|(j, v)| v * coefficients[label * columns + j]).sum();
            }
        })
    }
}
