//! The covariates of the training rows, and the loops over them that the search needs.

use super::block::Block;
use super::matrix::{BLOCK_ROWS, Matrix, TASK_BLOCKS};
use crate::error::{Result, ensure, ensure_memory};
use crate::parallel::Workers;

/// Training rows in blocks.
pub struct Design {
    rows: usize,
    columns: usize,
    blocks: Vec<Block>,
}

impl Design {
    /// Copies the rows `order` of `matrix`, as `(x - shift) * factor`.
    pub fn new(
        matrix: Matrix,
        order: &[u32],
        shift: &[f64],
        factor: &[f64],
        workers: Workers,
    ) -> Result<Self> {
        let (rows, columns) = (order.len(), matrix.columns);
        ensure(shift.len() == columns && factor.len() == columns, "shapes do not match")?;
        ensure(order.iter().all(|&row| (row as usize) < matrix.rows), "no such row")?;
        ensure_memory(8 * rows * columns)?;
        let blocks = workers.map(order.chunks(BLOCK_ROWS), |order| {
            // The loads of one column do not depend on each other, so their cache misses overlap.
            let column = |j: usize| {
                order.iter().map(move |&row| (matrix.get(row as usize, j) - shift[j]) * factor[j])
            };
            Block::new(order.len(), (0..columns).map(column))
        })?;
        Ok(Self { rows, columns, blocks })
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn columns(&self) -> usize {
        self.columns
    }

    pub fn project(&self, alpha: &[f64], index: &mut [f64], workers: Workers) -> Result<()> {
        ensure(alpha.len() == self.columns && index.len() == self.rows, "shapes do not match")?;
        let tasks = index.chunks_mut(TASK_BLOCKS * BLOCK_ROWS).zip(self.blocks.chunks(TASK_BLOCKS));
        workers.map(tasks, |(index, blocks)| {
            for (index, block) in index.chunks_mut(BLOCK_ROWS).zip(blocks) {
                block.project(alpha, index);
            }
        })?;
        Ok(())
    }

    /// The weighted sum of each column within each group, with a row of `count` for each column.
    pub fn group_sums(
        &self,
        groups: &[u32],
        count: usize,
        weights: &[f64],
        workers: Workers,
    ) -> Result<Vec<f64>> {
        ensure(groups.len() == self.rows && weights.len() == self.rows, "shapes do not match")?;
        ensure(groups.iter().all(|&group| (group as usize) < count), "no such group")?;
        let size = TASK_BLOCKS * BLOCK_ROWS;
        let tasks =
            self.blocks.chunks(TASK_BLOCKS).zip(groups.chunks(size).zip(weights.chunks(size)));
        let parts = workers.map(tasks, |(blocks, (groups, weights))| {
            // Neighbouring rows add to different lanes, so that they need not wait for each other.
            let mut lanes = vec![[0.0; 8]; count * self.columns];
            let rows = groups.chunks(BLOCK_ROWS).zip(weights.chunks(BLOCK_ROWS));
            for (block, (groups, weights)) in blocks.iter().zip(rows) {
                block.add_sums(groups, weights, &mut lanes);
            }
            lanes.iter().map(|lanes| lanes.iter().sum()).collect()
        })?;
        Ok(sum_of(parts))
    }

    /// X' W X, for non-negative weights.
    pub fn gram(&self, weights: &[f64], workers: Workers) -> Result<Vec<f64>> {
        ensure(weights.len() == self.rows, "shapes do not match")?;
        let d = self.columns;
        // Few tasks for wide tables, since each holds a d x d sum.
        let size = self.blocks.len().div_ceil(((1 << 24) / (d * d)).clamp(2, 64)).max(4);
        ensure_memory(8 * d * (d + BLOCK_ROWS) * self.blocks.len().div_ceil(size))?;
        let tasks = self.blocks.chunks(size).zip(weights.chunks(size * BLOCK_ROWS));
        let parts = workers.map(tasks, |(blocks, weights)| {
            let (mut gram, mut weighted) = (vec![0.0; d * d], Vec::new());
            for (block, weights) in blocks.iter().zip(weights.chunks(BLOCK_ROWS)) {
                workers.check()?;
                block.add_gram(weights, &mut weighted, &mut gram);
            }
            Ok(gram)
        })?;
        Ok(sum_of(parts.into_iter().collect::<Result<_>>()?))
    }
}

/// The sum of `values` in each of `count` groups. `numpy.bincount` would first widen the groups.
pub fn group_totals(groups: &[u32], values: &[f64], count: usize) -> Result<Vec<f64>> {
    ensure(groups.len() == values.len(), "shapes do not match")?;
    ensure((groups.iter().copied().fold(0, u32::max) as usize) < count, "no such group")?;
    let mut totals = vec![0.0; count];
    groups.iter().zip(values).for_each(|(&group, value)| totals[group as usize] += value);
    Ok(totals)
}

fn sum_of(parts: Vec<Vec<f64>>) -> Vec<f64> {
    let add = |mut total: Vec<f64>, part: Vec<f64>| {
        total.iter_mut().zip(part).for_each(|(sum, term)| *sum += term);
        total
    };
    parts.into_iter().reduce(add).unwrap_or_default()
}
