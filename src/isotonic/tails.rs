//! Searches the tails of a block, eight at a time. A *tail* is a run of cells that ends with it.

use std::ops::Range;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::lanes::{LANES, counting, load, mask, tail_sums, whole};
use super::pava::Block;

/// The cells at the current threshold.
pub struct Tails<'a, S> {
    pub simd: S,
    /// The first `LANES` entries of these belong to no cell, so that every load is in range.
    pub weight: &'a [f64],
    pub ones: &'a mut [f64],
    /// The relative error that sums may carry.
    pub rounding: f64,
}

impl<S: Simd> Tails<'_, S> {
    /// Whether a tail within `cells` may have a lower mean than `block`.
    #[inline(always)]
    pub fn any_below(&self, cells: Range<usize>, block: &Block) -> bool {
        let (mut end, mut shortfall) = (cells.end, 0.0);
        let level = block.sum * (1.0 + self.rounding);
        loop {
            let (weight, ones) = self.before(end);
            let excess = tail_sums(ones * block.weight - weight * level);
            let below = excess.simd_lt(shortfall).to_bitmask();
            if end - cells.start <= LANES {
                return below >> (LANES - (end - cells.start)) != 0;
            }
            if below != 0 {
                return true;
            }
            (end, shortfall) = (end - LANES, shortfall - excess[0]);
        }
    }

    /// The tail within `cells` that has the least mean, and its first cell.
    #[inline(always)]
    pub fn lowest(&self, cells: Range<usize>) -> (Block, u32) {
        let (mut end, longest) = (cells.end, f64::from((cells.end - cells.start) as u32));
        let (weight, ones) = self.before(end);
        let (mut weights, mut sums) = (tail_sums(weight), tail_sums(ones));
        let mut lengths = counting(self.simd, 0).reverse();
        // Each lane keeps the best of its own tails.
        let (mut best_weights, mut best_sums, mut best_lengths) = (weights, sums, lengths);
        let never = f64x8::splat(self.simd, f64::MAX);
        let mut least = lengths.simd_le(longest).select(self.means(sums, weights, lengths), never);
        while end - cells.start > LANES {
            (end, lengths) = (end - LANES, lengths + LANES as f64);
            let (weight, ones) = self.before(end);
            (weights, sums) = (tail_sums(weight) + weights[0], tail_sums(ones) + sums[0]);
            let means = self.means(sums, weights, lengths);
            let wins = means.simd_lt(least) & lengths.simd_le(longest);
            (least, best_lengths) = (wins.select(means, least), wins.select(lengths, best_lengths));
            (best_weights, best_sums) =
                (wins.select(weights, best_weights), wins.select(sums, best_sums));
        }
        let lane = least.simd_eq(least.reduce_min()).to_bitmask().trailing_zeros() as usize % LANES;
        let tail =
            Block { weight: best_weights[lane], sum: best_sums[lane], end: cells.end as u32 };
        (tail, tail.end - whole(best_lengths[lane]))
    }

    /// The means of tails, with their ties broken. Within rounding the shorter is lower, since a
    /// light cell cannot move the mean of heavy ones. Among zeros it is the longer, to save steps.
    #[inline(always)]
    fn means(&self, sums: f64x8<S>, weights: f64x8<S>, lengths: f64x8<S>) -> f64x8<S> {
        sums * (lengths * (self.rounding / 500.0) + 1.0) / weights - lengths * f64::MIN_POSITIVE
    }

    #[inline(always)]
    pub fn total(&self, cells: Range<usize>) -> Block {
        let zero = f64x8::splat(self.simd, 0.0);
        let (mut weights, mut sums, mut end) = (zero, zero, cells.end);
        while end - cells.start > LANES {
            let (weight, ones) = self.before(end);
            (weights, sums, end) = (weights + weight, sums + ones, end - LANES);
        }
        let (inside, (weight, ones)) =
            (mask(self.simd, (0xff00 >> (end - cells.start)) as u8), self.before(end));
        let weight = inside.select(weights + weight, weights).reduce_sum();
        Block { weight, sum: inside.select(sums + ones, sums).reduce_sum(), end: cells.end as u32 }
    }

    /// The weights and the ones of the eight cells before `end`.
    #[inline(always)]
    fn before(&self, end: usize) -> (f64x8<S>, f64x8<S>) {
        (load(self.simd, self.weight, end), load(self.simd, self.ones, end))
    }
}
