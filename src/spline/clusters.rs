//! Sums and products in which rows go by their cluster, for sandwich estimates and random effects.

use super::derivatives::{RowLikelihood, pair_index, pairs, row_outputs};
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
        let (outputs, size) = (likelihood.outputs(), coefficients.len());
        ensure_memory(self.count.saturating_mul(8 * size))?;
        let mut sums = vec![0.0; self.count * size];
        self.visit(design, coefficients, likelihood, false, workers, |label, runs, scores, _| {
            let sum = &mut sums[label * size..][..size];
            if let [score] = *scores {
                design.entries(runs).for_each(|(j, value)| sum[j] += value * score);
            } else {
                for (j, value) in design.entries(runs) {
                    add_scaled(&mut sum[j * outputs..], value, scores);
                }
            }
        })?;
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

    /// Each cluster's information along its own one of the `directions`, which are coefficients.
    pub fn curvatures(
        self,
        design: &Design,
        coefficients: &[f64],
        likelihood: &dyn RowLikelihood,
        directions: &[f64],
        workers: Workers,
    ) -> Result<Vec<f64>> {
        let (outputs, size) = (likelihood.outputs(), coefficients.len());
        ensure(directions.len() == self.count * size, "the directions have a wrong size")?;
        let (mut sums, mut moves) = (vec![0.0; self.count], vec![0.0; outputs]);
        self.visit(
            design,
            coefficients,
            likelihood,
            true,
            workers,
            |label, runs, _, curvature| {
                moves.fill(0.0);
                for (j, value) in design.entries(runs) {
                    add_scaled(&mut moves, value, &directions[label * size + j * outputs..]);
                }
                for a in 0..outputs {
                    let row = &curvature[pair_index(outputs, a, a)..];
                    let half: f64 = row.iter().zip(&moves[a..]).map(|(c, other)| c * other).sum();
                    sums[label] += moves[a] * (2.0 * half - row[0] * moves[a]);
                }
            },
        )?;
        Ok(sums)
    }

    /// Calls `add` with each row's cluster, entries, scores and, if it `is_full`, curvatures.
    fn visit(
        self,
        design: &Design,
        coefficients: &[f64],
        likelihood: &dyn RowLikelihood,
        is_full: bool,
        workers: Workers,
        mut add: impl FnMut(usize, &[Run], &[f64], &[f64]),
    ) -> Result<()> {
        self.check(design)?;
        ensure(likelihood.rows() == design.rows(), "the data and the design differ in rows")?;
        let (outputs, mut tile) = (likelihood.outputs(), Tile::default());
        let coefficients = design.padded(coefficients, outputs)?;
        let wanted = if is_full || outputs == 1 { pairs(outputs) } else { 0 };
        ensure_memory(8 * TILE * wanted)?;
        let mut buffers = [outputs, outputs, wanted].map(|len| vec![0.0; TILE * len]);
        for index in 0..design.tiles() {
            workers.check()?;
            design.expand(index, &mut tile);
            let [predictors, scores, curvatures] = tile.cleared(&mut buffers);
            design.predict(&tile, &coefficients, predictors);
            likelihood.evaluate(tile.rows.clone(), predictors, scores, curvatures);
            let rows = tile.runs.chunks_exact(design.plans.len());
            for ((runs, (scores, curvatures)), &label) in rows
                .zip(row_outputs(outputs, scores, curvatures))
                .zip(&self.labels[tile.rows.clone()])
            {
                add(label, runs, scores, curvatures);
            }
        }
        Ok(())
    }
}
