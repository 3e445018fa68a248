//! Runs of positions inside which F cannot step, at any threshold of a slab.
//!
//! Across a slab, each cell's weight of ones lies between its values at the first and at the last
//! threshold. Sums are only ever added, since subtracting would lose light rows beside heavy ones.

use std::hint::select_unpredictable;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use multiversion::multiversion;

use super::lanes::{LANES, Segments, whole};
use super::pava::{Poolable, pava};

/// One cell, or a run of them. With vectors for `T`, it is eight neighbouring cells.
#[derive(Clone, Copy, Default)]
pub struct Cell<T = f64> {
    pub weight: T,
    /// The ones at the first and at the last threshold.
    pub low: T,
    pub high: T,
    /// One past the last of the items that make up the cell.
    pub end: T,
}

impl Poolable for Cell {
    #[inline(always)]
    fn exceeds(&self, next: &Self) -> bool {
        self.high * next.weight > next.low * self.weight
    }

    #[inline(always)]
    fn join(&self, next: &Self) -> Self {
        let (low, high) = (self.low + next.low, self.high + next.high);
        Self { weight: self.weight + next.weight, low, high, end: next.end }
    }
}

/// Cells by columns. In each column, `LANES` zeros follow the last cell, and then spare room.
#[derive(Default)]
pub struct Cells {
    pub weight: Vec<f64>,
    pub low: Vec<f64>,
    pub high: Vec<f64>,
    pub end: Vec<f64>,
    len: usize,
}

impl Cells {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn clear(&mut self) {
        self.len = 0;
    }

    pub fn iter(&self) -> impl Iterator<Item = Cell> {
        let sums = self.weight[..self.len].iter().zip(&self.low).zip(&self.high);
        sums.zip(&self.end).map(|(((&weight, &low), &high), &end)| Cell { weight, low, high, end })
    }

    /// Takes the cells of `other`, and leaves it with any.
    pub fn append(&mut self, other: &mut Self) {
        if self.len == 0 && self.end.len() <= 2 * other.end.len() {
            return std::mem::swap(self, other);
        }
        let (start, count) = (self.len, other.len);
        for (column, more) in self.room(start + count).into_iter().zip(other.room(count)) {
            column[start..].copy_from_slice(more);
        }
        self.len += count;
    }

    /// Becomes the runs of `count` items. `items(k)` gives eight, from the one numbered `8 * k`.
    /// `steps[k]` has a bit for each of them that ends a run, as the very last does anyway.
    #[inline(always)]
    pub fn join<S: Simd>(
        &mut self,
        simd: S,
        count: usize,
        steps: &mut [u8],
        items: impl Fn(usize) -> Cell<f64x8<S>>,
    ) {
        let (last, bit) = (steps.len() - 1, 1 << ((count - 1) % LANES));
        steps[last] = steps[last] & (bit - 1) | bit;
        let len = match S::f64s::LEN {
            LANES => join_vectors(simd, steps, items, self.room(count)),
            _ => join_lanes(steps, items, self.room(count)),
        };
        self.truncate(len);
    }

    /// Drops the boundaries that PAVA rules out. Unlike thinning, it removes a slope of any length
    /// that ends in a rise.
    pub fn pool(&mut self) {
        let runs = pava(self.iter());
        for (k, run) in runs.iter().enumerate() {
            Cell {
                weight: self.weight[k],
                low: self.low[k],
                high: self.high[k],
                end: self.end[k],
            } = *run;
        }
        self.truncate(runs.len());
    }

    /// Finds the cell that holds each of the `items`. `words` is working memory.
    pub fn locate(&self, items: &[u32], words: &mut Vec<(u32, u32)>, cell_of: &mut Vec<u32>) {
        cell_of.resize(items.len(), 0);
        count_ends_before(&self.end[..self.len], items, words, cell_of);
    }

    #[inline(always)]
    fn truncate(&mut self, len: usize) {
        for column in self.room(len) {
            column[len..].fill(0.0);
        }
        self.len = len;
    }

    /// The columns, with room for `count` cells and their zeros.
    #[inline(always)]
    fn room(&mut self, count: usize) -> [&mut [f64]; 4] {
        let (Self { weight, low, high, end, .. }, size) = (self, count + LANES);
        if end.len() < size {
            for column in [&mut *weight, low, high, end] {
                column.resize(size, 0.0);
            }
        }
        [&mut weight[..size], &mut low[..size], &mut high[..size], &mut end[..size]]
    }
}

#[inline(always)]
fn join_vectors<S: Simd>(
    simd: S,
    steps: &[u8],
    items: impl Fn(usize) -> Cell<f64x8<S>>,
    [weight, low, high, end]: [&mut [f64]; 4],
) -> usize {
    let (mut carry, mut before, mut len) = ([f64x8::splat(simd, 0.0); 3], u8::MAX, 0);
    for (k, &steps) in steps.iter().enumerate() {
        let (items, runs) = (items(k), Segments::new(simd, before, steps));
        runs.store_ends(runs.scan(items.weight, &mut carry[0]), weight, len);
        runs.store_ends(runs.scan(items.low, &mut carry[1]), low, len);
        runs.store_ends(runs.scan(items.high, &mut carry[2]), high, len);
        runs.store_ends(items.end, end, len);
        (before, len) = (steps, len + steps.count_ones() as usize);
    }
    len
}

/// The same one item at a time, which is faster where a vector takes several registers.
#[inline(always)]
fn join_lanes<S: Simd>(
    steps: &[u8],
    items: impl Fn(usize) -> Cell<f64x8<S>>,
    [weight, low, high, end]: [&mut [f64]; 4],
) -> usize {
    let (mut open, mut len) = ([0.0; 3], 0);
    for (k, &steps) in steps.iter().enumerate() {
        let items = items(k);
        for lane in 0..LANES {
            let sums = [
                open[0] + items.weight[lane],
                open[1] + items.low[lane],
                open[2] + items.high[lane],
            ];
            ([weight[len], low[len], high[len]], end[len]) = (sums, items.end[lane]);
            // No branch: on noisy data it would mispredict at almost every other item.
            let step = usize::from(steps >> lane & 1);
            (open, len) = (sums.map(|sum| sum * [1.0, 0.0][step]), len + step);
        }
    }
    len
}

/// For each 32 items, a word has a bit for those that end a cell, and the count of earlier ones.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2+popcnt"))]
fn count_ends_before(ends: &[f64], items: &[u32], words: &mut Vec<(u32, u32)>, out: &mut [u32]) {
    words.clear();
    words.resize(whole(ends[ends.len() - 1]) as usize / 32 + 1, (0, 0));
    let (mut word, mut bits) = (0, 0);
    for last in ends.iter().map(|&end| whole(end) - 1) {
        bits = select_unpredictable(last / 32 == word, bits, 0) | 1 << (last % 32);
        word = last / 32;
        words[word as usize].0 = bits;
    }
    words.iter_mut().fold(0, |count, (bits, earlier)| {
        *earlier = count;
        count + bits.count_ones()
    });
    for (count, &item) in out.iter_mut().zip(items) {
        let (bits, earlier) = words[item as usize / 32];
        *count = earlier + (bits & ((1 << (item % 32)) - 1)).count_ones();
    }
}
