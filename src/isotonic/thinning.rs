//! Rules out boundaries between cells, for all of a slab's thresholds at once.
//!
//! F steps at a boundary only if every run of cells that ends there has a greater mean than every
//! run that starts there. Short runs, taken at their bounds, rule out most boundaries.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f64x8, mask64x8, u32x8};

use super::cells::{Cell, Cells};
use super::lanes::{LANES, counting, load, mask, padded, whole};
use super::pava::{Block, pava};
use crate::parallel::chunks;

/// Items that are thinned together; few enough to stay in the cache.
const TILE: usize = 2048;

/// Rows by position. Those below the `cuts` are ones at the first and at the last threshold.
pub struct Rows<'a> {
    pub order: &'a [u32],
    pub weights: Option<&'a [f64]>,
    pub cuts: [u32; 2],
}

/// Working memory. In the cells that it makes, `end` counts the items that it was given.
#[derive(Default)]
pub struct Thinner {
    tile: Cells,
    spare: Cells,
    thinned: Cells,
}

impl Thinner {
    pub fn thin_rows(&mut self, rows: &Rows, out: &mut Cells) {
        out.clear();
        for span in chunks(rows.order.len(), TILE) {
            dispatch!(Level::new(), simd => join_rows(simd, rows, span, &mut self.tile));
            self.finish_tile(usize::MAX, out);
        }
    }

    pub fn thin(&mut self, cells: &Cells, out: &mut Cells) {
        self.thin_columns([&cells.weight, &cells.low, &cells.high], cells.len(), out);
    }

    /// PAVA on `count` items, after which the slices hold `LANES` zeros. Thinning them first saves
    /// most of its mispredicted branches.
    pub fn fit(&mut self, weights: &[f64], sums: &[f64], count: usize) -> Vec<Block> {
        let mut cells = std::mem::take(&mut self.thinned);
        self.thin_columns([weights, sums, sums], count, &mut cells);
        let block = |cell: Cell| Block { weight: cell.weight, sum: cell.low, end: whole(cell.end) };
        let fit = pava(cells.iter().map(block));
        self.thinned = cells;
        fit
    }

    fn thin_columns(&mut self, columns: [&[f64]; 3], count: usize, out: &mut Cells) {
        out.clear();
        for span in chunks(count, TILE) {
            pass(columns, None, span.clone(), &mut self.tile);
            self.finish_tile(span.len(), out);
        }
    }

    /// Makes further passes for as long as the last one paid, and appends the tile to `out`.
    fn finish_tile(&mut self, mut before: usize, out: &mut Cells) {
        while self.tile.len() < before / 8 * 5 && self.tile.len() > 2 * LANES {
            let Cells { weight, low, high, end, .. } = &self.tile;
            before = self.tile.len();
            pass([weight, low, high], Some(end), 0..before, &mut self.spare);
            std::mem::swap(&mut self.tile, &mut self.spare);
        }
        out.append(&mut self.tile);
    }
}

#[inline(always)]
fn join_rows<S: Simd>(simd: S, rows: &Rows, span: Range<usize>, out: &mut Cells) {
    let ([first, last], order) = (rows.cuts, &rows.order[span.start..]);
    let steps = &mut [0; TILE / LANES][..span.len().div_ceil(LANES)];
    for (k, step) in steps.iter_mut().enumerate() {
        let row = u32x8::load_array(simd, padded(&order[k * LANES..]));
        let next = u32x8::load_array(simd, padded(&order[k * LANES + 1..]));
        // F steps only from a one to a zero. Equal indexes are in falling order, so they pool.
        *step = (row.simd_lt(next) & row.simd_lt(last) & next.simd_ge(first)).to_bitmask() as u8;
    }
    out.join(
        simd,
        span.len(),
        steps,
        #[inline(always)]
        |k| {
            let (start, zero) = (span.start + k * LANES, f64x8::splat(simd, 0.0));
            let row = u32x8::load_array(simd, padded(&order[k * LANES..]));
            let weight = match rows.weights {
                Some(weights) => f64x8::load_array(simd, padded(&weights[start..])),
                None => f64x8::splat(simd, 1.0),
            };
            let low = mask(simd, row.simd_lt(first).to_bitmask() as u8).select(weight, zero);
            let high = mask(simd, row.simd_lt(last).to_bitmask() as u8).select(weight, zero);
            Cell { weight, low, high, end: counting(simd, start) }
        },
    );
}

/// Tests the boundaries within `span` once. Without `ends`, each cell counts as one item.
#[inline(never)]
fn pass(columns: [&[f64]; 3], ends: Option<&[f64]>, span: Range<usize>, out: &mut Cells) {
    let count = span.len().div_ceil(LANES);
    let [weight, low, high] = columns.map(|column| &column[span.start..].as_chunks().0[..count]);
    dispatch!(Level::new(), simd => {
        // Testing and joining are separate loops, since each has a long chain of dependencies.
        let steps = &mut [0; TILE / LANES][..count];
        let mut here = Runs::none(simd).next([&weight[0], &low[0], &high[0]]);
        for k in 1..count {
            let next = here.next([&weight[k], &low[k], &high[k]]);
            (steps[k - 1], here) = (here.possible_steps(&next), next);
        }
        steps[count - 1] = here.possible_steps(&here.next([&[0.0; LANES]; 3]));
        out.join(simd, span.len(), steps, #[inline(always)] |k| Cell {
            weight: f64x8::load_array_ref(simd, &weight[k]),
            low: f64x8::load_array_ref(simd, &low[k]),
            high: f64x8::load_array_ref(simd, &high[k]),
            end: match ends {
                Some(ends) => load(simd, ends, span.start + k * LANES),
                None => counting(simd, span.start + k * LANES),
            },
        });
    });
}

/// For each of eight cells, the sums over the runs of 1, 2, 4 and 8 cells that end with it.
struct Runs<S: Simd> {
    weight: [f64x8<S>; 4],
    low: [f64x8<S>; 4],
    high: [f64x8<S>; 4],
}

impl<S: Simd> Runs<S> {
    #[inline(always)]
    fn none(simd: S) -> Self {
        let zeros = [f64x8::splat(simd, 0.0); 4];
        Self { weight: zeros, low: zeros, high: zeros }
    }

    /// Those of the next eight cells.
    #[inline(always)]
    fn next(&self, [weight, low, high]: [&[f64; LANES]; 3]) -> Self {
        Self {
            weight: ending(&self.weight, weight),
            low: ending(&self.low, low),
            high: ending(&self.high, high),
        }
    }

    /// A bit for each cell after which F may step.
    #[inline(always)]
    fn possible_steps(&self, next: &Self) -> u8 {
        let (weights, lows) = (after(&self.weight, &next.weight), after(&self.low, &next.low));
        let (mut lowest, mut highest) = ((self.high[0], self.weight[0]), (lows[0], weights[0]));
        for k in 1..4 {
            let (left, right) = ((self.high[k], self.weight[k]), (lows[k], weights[k]));
            let (is_lower, is_higher) = (exceeds(lowest, left), exceeds(right, highest));
            lowest = (is_lower.select(left.0, lowest.0), is_lower.select(left.1, lowest.1));
            highest = (is_higher.select(right.0, highest.0), is_higher.select(right.1, highest.1));
        }
        exceeds(lowest, highest).to_bitmask() as u8
    }
}

#[inline(always)]
fn ending<S: Simd>(before: &[f64x8<S>; 4], values: &[f64; LANES]) -> [f64x8<S>; 4] {
    let one = f64x8::load_array_ref(before[0].simd, values);
    let two = before[0].slide::<7>(one) + one;
    let four = before[1].slide::<6>(two) + two;
    [one, two, four, before[2].slide::<4>(four) + four]
}

/// The runs that start just after each cell.
#[inline(always)]
fn after<S: Simd>(here: &[f64x8<S>; 4], next: &[f64x8<S>; 4]) -> [f64x8<S>; 4] {
    [here[0].slide::<1>(next[0]), here[1].slide::<2>(next[1]), here[2].slide::<4>(next[2]), next[3]]
}

/// Compares means, each given as a sum and a weight.
#[inline(always)]
fn exceeds<S: Simd>(a: (f64x8<S>, f64x8<S>), b: (f64x8<S>, f64x8<S>)) -> mask64x8<S> {
    (a.0 * b.1).simd_gt(b.0 * a.1)
}
