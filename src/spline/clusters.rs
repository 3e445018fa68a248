//! Sums and products in which rows go by their cluster, for sandwich estimates and random effects.

use super::derivatives::RowLikelihood;
use super::design::{Design, TILE, Tile};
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
