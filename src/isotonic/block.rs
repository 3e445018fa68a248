//! Some rows of a design, by columns. Columns that are mostly zero, as indicators are, cost only
//! their other entries.

use super::matrix::project_columns;

/// A column is sparse if at most one entry in this many is not zero.
const SPARSE: usize = 16;

#[derive(Clone, Copy)]
struct Entry {
    row: u32,
    column: u32,
    value: f64,
}

pub(super) struct Block {
    rows: usize,
    columns: usize,
    /// The dense columns, and their values one after another.
    dense: Vec<usize>,
    values: Vec<f64>,
    /// Those of the sparse columns, in the order of the columns.
    entries: Vec<Entry>,
}

impl Block {
    pub fn new(
        rows: usize,
        columns: impl ExactSizeIterator<Item = impl Iterator<Item = f64>>,
    ) -> Self {
        let count = columns.len();
        let (mut dense, mut values, mut entries) =
            (vec![], Vec::with_capacity(rows * count), vec![]);
        for (j, column) in columns.enumerate() {
            let start = values.len();
            values.extend(column);
            if SPARSE * values[start..].iter().filter(|&&x| x != 0.0).count() > rows {
                dense.push(j);
                continue;
            }
            let cells = (0..).zip(values.drain(start..)).filter(|&(_, value)| value != 0.0);
            entries.extend(cells.map(|(row, value)| Entry { row, column: j as u32, value }));
        }
        values.shrink_to_fit();
        Self { rows, columns: count, dense, values, entries }
    }

    /// A row's terms are added in the order of the columns, as in `Matrix::project`.
    pub fn project(&self, alpha: &[f64], index: &mut [f64]) {
        if self.dense.len() == self.columns {
            return project_columns(&self.values, self.rows, alpha, index);
        }
        index.fill(0.0);
        let mut entries = self.entries.iter().peekable();
        for (j, xs) in self.dense_columns().chain([(self.columns, &[][..])]) {
            while let Some(entry) = entries.next_if(|entry| (entry.column as usize) < j) {
                index[entry.row as usize] += entry.value * alpha[entry.column as usize];
            }
            index.iter_mut().zip(xs).for_each(|(z, x)| *z += x * alpha[j]);
        }
    }

    /// Adds the weighted entries to `lanes`, which is indexed by column and group.
    pub fn add_sums(&self, groups: &[u32], weights: &[f64], lanes: &mut [[f64; 8]]) {
        let count = lanes.len() / self.columns;
        for (j, xs) in self.dense_columns() {
            let lanes = &mut lanes[j * count..][..count];
            for (k, ((&group, w), x)) in groups.iter().zip(weights).zip(xs).enumerate() {
                lanes[group as usize][k % 8] += w * x;
            }
        }
        for &Entry { row, column, value } in &self.entries {
            let (k, j) = (row as usize, column as usize);
            lanes[j * count + groups[k] as usize][k % 8] += weights[k] * value;
        }
    }

    /// Adds X' W X to `gram`.
    pub fn add_gram(&self, weights: &[f64], weighted: &mut Vec<f64>, gram: &mut [f64]) {
        let (d, dense) = (self.columns, self.dense.len());
        weighted.clear();
        for (_, xs) in self.dense_columns() {
            weighted.extend(xs.iter().zip(weights).map(|(x, w)| x * w));
        }
        if dense == d {
            return add_product(weighted, &self.values, d, gram);
        }
        if dense > 0 {
            let mut products = vec![0.0; dense * dense];
            add_product(weighted, &self.values, dense, &mut products);
            for (&j, products) in self.dense.iter().zip(products.chunks(dense)) {
                self.dense
                    .iter()
                    .zip(products)
                    .for_each(|(&k, product)| gram[j * d + k] += product);
            }
        }
        for (&j, weighted) in self.dense.iter().zip(weighted.chunks(self.rows)) {
            for entry in &self.entries {
                let (k, product) =
                    (entry.column as usize, weighted[entry.row as usize] * entry.value);
                gram[j * d + k] += product;
                gram[k * d + j] += product;
            }
        }
        let mut by_row = self.entries.clone();
        by_row.sort_by_key(|entry| entry.row);
        for row in by_row.chunk_by(|a, b| a.row == b.row) {
            for a in row {
                let (own, factor) =
                    (&mut gram[a.column as usize * d..], weights[a.row as usize] * a.value);
                row.iter().for_each(|b| own[b.column as usize] += factor * b.value);
            }
        }
    }

    fn dense_columns(&self) -> impl Iterator<Item = (usize, &[f64])> {
        self.dense.iter().copied().zip(self.values.chunks(self.rows))
    }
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
