//! The covariates of the training rows, and the loops over them that the search needs.

use std::ops::Range;

use multiversion::multiversion;

use super::order::{argsort, gather};
use crate::error::{Result, ensure, ensure_memory};
use crate::parallel::{Workers, chunks};

const BLOCK_ROWS: usize = 2048;
/// Blocks in one task of a cheap loop.
const TASK_BLOCKS: usize = 16;

/// A borrowed matrix, stored by rows or by columns.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    values: &'a [f64],
    rows: usize,
    columns: usize,
    by_columns: bool,
}

impl<'a> Matrix<'a> {
    pub fn new(values: &'a [f64], columns: usize, by_columns: bool) -> Result<Self> {
        ensure(columns > 0 && values.len().is_multiple_of(columns), "the matrix is ragged")?;
        Ok(Self { values, rows: values.len() / columns, columns, by_columns })
    }

    #[inline(always)]
    fn get(&self, row: usize, column: usize) -> f64 {
        self.values
            [if self.by_columns { column * self.rows + row } else { row * self.columns + column }]
    }

    fn row(self, row: usize) -> impl Iterator<Item = f64> {
        (0..self.columns).map(move |column| self.get(row, column))
    }

    /// Writes each row's index. A row's terms are added in one fixed order, whatever the layout,
    /// so equal rows get equal indexes wherever they stand. BLAS does not promise that.
    pub fn project(self, alpha: &[f64], index: &mut [f64], workers: Workers) -> Result<()> {
        ensure(alpha.len() == self.columns && index.len() == self.rows, "shapes do not match")?;
        let size = TASK_BLOCKS * BLOCK_ROWS;
        workers.map(index.chunks_mut(size).zip(chunks(self.rows, size)), |(index, rows)| {
            if self.by_columns {
                return project_columns(&self.values[rows.start..], self.rows, alpha, index);
            }
            let rows = self.values[rows.start * self.columns..].chunks_exact(self.columns);
            for (z, row) in index.iter_mut().zip(rows) {
                *z = row.iter().zip(alpha).fold(0.0, |sum, (x, a)| sum + x * a);
            }
        })?;
        Ok(())
    }

    /// The least and the greatest value in each column.
    pub fn column_ranges(self, workers: Workers) -> Result<(Vec<f64>, Vec<f64>)> {
        let widen = |(least, greatest): (f64, f64), (low, high): (f64, f64)| {
            (if low < least { low } else { least }, if high > greatest { high } else { greatest })
        };
        let empty = (f64::INFINITY, f64::NEG_INFINITY);
        let parts = workers.map(chunks(self.rows, TASK_BLOCKS * BLOCK_ROWS), |rows| {
            let mut ranges = vec![empty; self.columns];
            for row in rows {
                ranges.iter_mut().zip(self.row(row)).for_each(|(r, x)| *r = widen(*r, (x, x)));
            }
            ranges
        })?;
        Ok((0..self.columns).map(|j| parts.iter().map(|part| part[j]).fold(empty, widen)).unzip())
    }

    /// Sorts the rows by `y` and then by their values, which makes a fit independent of their
    /// order. Returns that order, whether each row in it differs from the one before, and its `y`.
    pub fn canonical_order(
        self,
        y: &[f64],
        workers: Workers,
    ) -> Result<(Vec<u32>, Vec<bool>, Vec<f64>)> {
        ensure(y.len() == self.rows, "shapes do not match")?;
        let mut order = argsort(y, workers)?;
        let (mut is_new, sorted_y) = (vec![true; self.rows], gather(y, &order, workers)?);
        // Sorting by one column at a time keeps long runs of equal responses on the radix sort.
        let mut runs: Vec<_> = ties(&sorted_y, 0, f64::eq).map(|run| (run, 0)).collect();
        while let Some((run, column)) = runs.pop() {
            if column == self.columns {
                is_new[run.start + 1..run.end].fill(false);
                continue;
            }
            let key = |row: u32| self.get(row as usize, column);
            let rows = &mut order[run.clone()];
            if rows.len() > 64 {
                let keys: Vec<f64> = rows.iter().map(|&row| key(row)).collect();
                let sorted: Vec<u32> =
                    argsort(&keys, workers)?.iter().map(|&k| rows[k as usize]).collect();
                rows.copy_from_slice(&sorted);
            } else {
                rows.sort_unstable_by(|&a, &b| (key(a) + 0.0).total_cmp(&(key(b) + 0.0)));
            }
            let tied = ties(rows, run.start, |&a, &b| key(a) == key(b));
            runs.extend(tied.map(|run| (run, column + 1)));
        }
        Ok((order, is_new, sorted_y))
    }
}

/// The runs of two or more equal items, with the first item at position `start`.
fn ties<T>(
    items: &[T],
    mut start: usize,
    are_equal: impl FnMut(&T, &T) -> bool,
) -> impl Iterator<Item = Range<usize>> {
    items.chunk_by(are_equal).filter_map(move |equal| {
        start += equal.len();
        (equal.len() > 1).then(|| start - equal.len()..start)
    })
}

#[multiversion(targets("x86_64+avx2"))]
fn project_columns(values: &[f64], stride: usize, alpha: &[f64], index: &mut [f64]) {
    for (start, index) in (0..).step_by(BLOCK_ROWS).zip(index.chunks_mut(BLOCK_ROWS)) {
        index.fill(0.0);
        for (column, a) in alpha.iter().enumerate() {
            let xs = &values[column * stride + start..];
            index.iter_mut().zip(xs).for_each(|(z, x)| *z += x * a);
        }
    }
}

/// Training rows in blocks, each stored by columns.
pub struct Design {
    rows: usize,
    columns: usize,
    blocks: Vec<Vec<f64>>,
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
            let mut block = Vec::with_capacity(order.len() * columns);
            // The loads of one column do not depend on each other, so their cache misses overlap.
            for (j, (shift, factor)) in shift.iter().zip(factor).enumerate() {
                block.extend(
                    order.iter().map(|&row| (matrix.get(row as usize, j) - shift) * factor),
                );
            }
            block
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
                project_columns(block, index.len(), alpha, index);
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
                for (xs, lanes) in block.chunks(groups.len()).zip(lanes.chunks_mut(count)) {
                    for (k, ((&group, w), x)) in groups.iter().zip(weights).zip(xs).enumerate() {
                        lanes[group as usize][k % 8] += w * x;
                    }
                }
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
                weighted.clear();
                for xs in block.chunks(weights.len()) {
                    weighted.extend(xs.iter().zip(weights).map(|(x, w)| x * w));
                }
                add_product(&weighted, block, d, &mut gram);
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

/// Adds A B' to `out`, for A and B with `d` rows.
#[allow(unsafe_code)]
fn add_product(a: &[f64], b: &[f64], d: usize, out: &mut [f64]) {
    let n = a.len() / d;
    assert!(a.len() == n * d && b.len() == n * d && out.len() == d * d);
    let (a, b, out, long, short) =
        (a.as_ptr(), b.as_ptr(), out.as_mut_ptr(), n as isize, d as isize);
    // SAFETY: the assertion shows that the shapes and strides stay within the three slices.
    unsafe { matrixmultiply::dgemm(d, n, d, 1.0, a, long, 1, b, 1, long, 1.0, out, short, 1) }
}
