//! Sweeps the thresholds of one slab upward, turning one row at a time from zero to one.
//!
//! Such a row changes only its own block, which may pool to its left and shed tails on its right
//! (Henzi, Mösching and Dümbgen 2022). Mostly the block just rises.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, mask32x16, u32x16};

use super::fit::ROUNDING;
use super::lanes::LANES;
use super::pava::{Block, Poolable};
use super::sample::Sample;
use super::slab::Slab;
use super::tails::Tails;

/// How many cells are assigned to a block at once.
const LABELS: usize = 16;

/// A region of cells and thresholds on which F is `ones / weight`. It may span no threshold.
pub struct Rectangle {
    pub cells: Range<u32>,
    pub thresholds: Range<u32>,
    pub ones: f64,
    pub weight: f64,
}

/// A block of the current fit, with its first cell and the threshold since which it has stood.
#[derive(Clone, Copy, Default)]
struct Standing {
    block: Block,
    start: u32,
    since: u32,
}

/// The fit at a slab's first threshold, and working memory.
#[derive(Default)]
pub struct Sweeper {
    pub first_fit: Vec<Block>,
    weight: Vec<f64>,
    ones: Vec<f64>,
    end_of: Vec<u32>,
    by_end: Vec<Standing>,
}

struct Sweep<'a, S, F> {
    tails: Tails<'a, S>,
    /// The end of each cell's block.
    end_of: &'a mut [u32],
    /// The blocks, each at its end. The one at 0 exceeds any other.
    by_end: &'a mut [Standing],
    emit: F,
}

impl Sweeper {
    /// Reports the slab's rectangles, each when it ends.
    #[inline(never)]
    pub fn sweep(&mut self, sample: &Sample, slab: &Slab, emit: impl FnMut(Rectangle)) {
        let count = slab.cells.len();
        if self.by_end.len() <= count {
            self.weight.resize(LANES + count, 0.0);
            self.ones.resize(LANES + count, 0.0);
            self.end_of.resize(count + LABELS, 0);
            self.by_end.resize(count + 1, Standing::default());
        }
        self.weight[LANES..][..count].copy_from_slice(&slab.cells.weight[..count]);
        self.ones[LANES..][..count].copy_from_slice(&slab.cells.low[..count]);
        self.by_end[0].block = Block { weight: 1.0, sum: 2.0, end: 0 };
        let rounding = if sample.weights().is_some() { ROUNDING } else { 0.0 };
        dispatch!(Level::new(), simd => {
            let (weight, ones) = (&self.weight[..LANES + count], &mut self.ones[..LANES + count]);
            let (end_of, by_end) = (&mut self.end_of[..count + LABELS], &mut self.by_end[..=count]);
            let tails = Tails { simd, weight, ones, rounding };
            Sweep { tails, end_of, by_end, emit }.run(sample, slab, &self.first_fit);
        });
    }
}

impl<S: Simd, F: FnMut(Rectangle)> Sweep<'_, S, F> {
    #[inline(always)]
    fn run(mut self, sample: &Sample, slab: &Slab, first_fit: &[Block]) {
        let (mut end, mut threshold) = (0, slab.thresholds.start);
        for &block in first_fit {
            self.install(Standing { block, start: end, since: threshold as u32 });
            end = block.end;
        }
        let (cuts, weights) = (sample.cuts(), sample.weights());
        for (row, &cell) in sample.crossing(&slab.thresholds).zip(&slab.cell_of) {
            threshold += usize::from(cuts[threshold] as usize == row);
            self.raise(
                cell as usize,
                weights.map_or(1.0, |weights| weights[row]),
                threshold as u32,
            );
        }
        while end > 0 {
            end = self.close(end, slab.thresholds.end as u32).start;
        }
    }

    #[inline(always)]
    fn raise(&mut self, cell: usize, weight: f64, since: u32) {
        let last = self.end_of[cell];
        let Standing { mut block, start: first, .. } = self.close(last, since);
        (block.sum, block.end) = (block.sum + weight, last);
        let mut start = first;
        loop {
            while !self.by_end[start as usize].block.exceeds(&block) {
                let left = self.close(start, since);
                (block, start) = (left.block.join(&block), left.start);
            }
            let rest = cell + 1..block.end as usize;
            if !self.tails.any_below(rest.clone(), &block) {
                break;
            }
            let (tail, end) = self.tails.lowest(rest);
            self.settle(Standing { block: tail, start: end, since }, last);
            if self.tails.rounding == 0.0 {
                block =
                    Block { weight: block.weight - tail.weight, sum: block.sum - tail.sum, end };
            } else {
                block = self.tails.total(start as usize..end as usize);
                block.sum += weight;
            }
        }
        // Not sooner, since the loads of vectors would wait for this store.
        self.tails.ones[LANES + cell] += weight;
        if (start, block.end) == (first, last) {
            self.by_end[last as usize] = Standing { block, start, since };
        } else {
            self.settle(Standing { block, start, since }, last);
        }
    }

    /// Installs a block, pooled with those up to the cell `last` that it does not exceed.
    #[inline(always)]
    fn settle(&mut self, mut new: Standing, last: u32) {
        while new.block.end < last {
            let next = self.by_end[self.end_of[new.block.end as usize] as usize].block;
            if new.block.exceeds(&next) {
                break;
            }
            new.block = new.block.join(&next);
        }
        self.install(new);
    }

    #[inline(always)]
    fn install(&mut self, new: Standing) {
        let (simd, mut start, end) = (self.tails.simd, new.start as usize, new.block.end as usize);
        self.by_end[end] = new;
        let label = u32x16::splat(simd, new.block.end);
        while end - start > LABELS {
            label.store_slice(&mut self.end_of[start..start + LABELS]);
            start += LABELS;
        }
        let labels = &mut self.end_of[start..start + LABELS];
        let inside = mask32x16::from_bitmask(simd, (1 << (end - start)) - 1);
        inside.select(label, u32x16::from_slice(simd, labels)).store_slice(labels);
    }

    /// Emits the block at `end` as it has stood until `now`.
    #[inline(always)]
    fn close(&mut self, end: u32, now: u32) -> Standing {
        let old @ Standing { block, start, since } = self.by_end[end as usize];
        let (cells, thresholds) = (start..end, since..now);
        (self.emit)(Rectangle { cells, thresholds, ones: block.sum, weight: block.weight });
        old
    }
}
