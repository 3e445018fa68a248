//! A table of covariates as the user holds it.

use std::ops::Range;

use multiversion::multiversion;

use super::order::{argsort, gather};
use crate::error::{Result, ensure};
use crate::parallel::{Workers, chunks};

pub(super) const BLOCK_ROWS: usize = 2048;
/// Blocks in one task of a cheap loop.
pub(super) const TASK_BLOCKS: usize = 16;

/// A borrowed matrix, stored by rows or by columns.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    values: &'a [f64],
    pub(super) rows: usize,
    pub(super) columns: usize,
    by_columns: bool,
}

impl<'a> Matrix<'a> {
    pub fn new(values: &'a [f64], columns: usize, by_columns: bool) -> Result<Self> {
        ensure(columns > 0 && values.len().is_multiple_of(columns), "the matrix is ragged")?;
        Ok(Self { values, rows: values.len() / columns, columns, by_columns })
    }

    #[inline(always)]
    pub(super) fn get(&self, row: usize, column: usize) -> f64 {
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
pub(super) fn project_columns(values: &[f64], stride: usize, alpha: &[f64], index: &mut [f64]) {
    for (start, index) in (0..).step_by(BLOCK_ROWS).zip(index.chunks_mut(BLOCK_ROWS)) {
        index.fill(0.0);
        for (column, a) in alpha.iter().enumerate() {
            let xs = &values[column * stride + start..];
            index.iter_mut().zip(xs).for_each(|(z, x)| *z += x * a);
        }
    }
}
