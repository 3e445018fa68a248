//! Divides the thresholds into slabs, within which few boundaries between rows matter.
//!
//! On noisy data half the thresholds need about a quarter of the boundaries, so the cost of
//! dividing falls geometrically, and the sweep is left with a few cells for each block.

use std::ops::Range;

use super::cells::Cells;
use super::lanes::{LANES, whole};
use super::order::{gather, invert};
use super::sample::Sample;
use super::sweep::Sweeper;
use super::thinning::{Rows, Thinner};
use crate::error::Result;
use crate::parallel::Workers;

/// Slabs with this few crossing rows cost more to divide than to sweep.
const FEW: usize = 16;
/// How many parts a slab is divided into.
const PARTS: usize = 4;
/// Slabs with this many take long enough to look for an interrupt first.
const MANY: usize = 1 << 15;

#[derive(Default)]
pub struct Slab {
    pub thresholds: Range<usize>,
    /// Their `end` counts positions.
    pub cells: Cells,
    /// The cell of each of the slab's crossing rows.
    pub cell_of: Vec<u32>,
}

/// Divides the thresholds until slabs are ready to sweep, and hands each to `visit`, in order. In a
/// ready slab, the block of an average cell has at most about `grain` cells. Returns one state for
/// each task.
pub fn divide<T: Default + Send>(
    sample: &Sample,
    order: &[u32],
    grain: usize,
    workers: Workers,
    visit: impl Fn(&mut T, &Slab, &mut Sweeper) + Sync,
) -> Result<Vec<T>> {
    let weights = sample.weights().map(|weights| gather(weights, order, workers)).transpose()?;
    let (weights, positions) = (weights.as_deref(), invert(order, workers)?);
    // Each task takes a pass over all rows.
    let count = if order.len() < 1024 { 4 } else { 8 };
    let tasks = Vec::from_iter(partition(sample, 0..sample.cuts().len(), count));
    let divider = || (Divider::new(sample, grain, workers), Slab::default());
    let states = workers.map_with(tasks, divider, |(divider, slab), thresholds| {
        let rows = sample.crossing(&thresholds);
        let cuts = [rows.start as u32, rows.end as u32];
        slab.thresholds = thresholds;
        divider.thinner.thin_rows(&Rows { order, weights, cuts }, &mut slab.cells);
        slab.cells.locate(&positions[rows], &mut divider.words, &mut slab.cell_of);
        // No task learns from another, since threads take them in any order.
        divider.promising = 8 * grain;
        let mut state = T::default();
        divider.descend(slab, &mut |slab, sweeper| visit(&mut state, slab, sweeper))?;
        Ok(state)
    })?;
    states.into_iter().collect()
}

/// Cuts thresholds into at most `parts` ranges with similar numbers of crossing rows.
fn partition(
    sample: &Sample,
    mut rest: Range<usize>,
    parts: usize,
) -> impl Iterator<Item = Range<usize>> {
    (1..=parts).rev().map_while(move |parts_left| {
        let rows = (!rest.is_empty()).then(|| sample.crossing(&rest))?;
        let last_cut = rows.start + rows.len() / parts_left;
        let count = sample.cuts()[rest.clone()].partition_point(|&cut| cut as usize <= last_cut);
        rest.start += count;
        Some(rest.start - count..rest.start)
    })
}

/// One thread's working memory.
struct Divider<'a> {
    sample: &'a Sample,
    grain: usize,
    workers: Workers<'a>,
    /// Up to how many cells a slab may be ready, to judge by the last one that was fitted.
    promising: usize,
    thinner: Thinner,
    sweeper: Sweeper,
    words: Vec<(u32, u32)>,
    spare: Vec<Slab>,
}

impl<'a> Divider<'a> {
    fn new(sample: &'a Sample, grain: usize, workers: Workers<'a>) -> Self {
        let (thinner, sweeper, words, spare) = Default::default();
        Self { sample, grain, workers, promising: 0, thinner, sweeper, words, spare }
    }

    fn descend(
        &mut self,
        slab: &mut Slab,
        visit: &mut impl FnMut(&Slab, &mut Sweeper),
    ) -> Result<()> {
        if slab.cell_of.len() >= MANY {
            self.workers.check()?;
        }
        if !self.prepare_sweep(slab) {
            return self.split(slab, visit);
        }
        visit(slab, &mut self.sweeper);
        Ok(())
    }

    /// Whether the slab is ready. If so, the sweeper has its first fit.
    fn prepare_sweep(&mut self, Slab { cells, cell_of, .. }: &Slab) -> bool {
        let is_small = cell_of.len() <= FEW;
        if !is_small && cells.len() > self.promising {
            return false;
        }
        let fit = self.thinner.fit(&cells.weight, &cells.low, cells.len());
        let mut start = 0;
        let sizes = fit.iter().map(|block| block.end - std::mem::replace(&mut start, block.end));
        let size = sizes.map(|size| (size as usize).pow(2)).sum::<usize>() / cells.len();
        (self.sweeper.first_fit, self.promising) = (fit, cells.len() * self.grain / size);
        // The fit is paid for by now.
        is_small || size <= 2 * self.grain
    }

    /// Descends into the parts of `slab`, whose bounds it uses up.
    fn split(
        &mut self,
        slab: &mut Slab,
        visit: &mut impl FnMut(&Slab, &mut Sweeper),
    ) -> Result<()> {
        let (sample, Slab { thresholds, cells, cell_of }) = (self.sample, slab);
        let first_row = sample.crossing(thresholds).start;
        let cells_of = |rows: Range<usize>| &cell_of[rows.start - first_row..][..rows.len()];
        let add = |ones: &mut [f64], rows: Range<usize>| {
            for (row, &cell) in rows.clone().zip(cells_of(rows)) {
                ones[cell as usize] += sample.weight(row);
            }
        };
        let (size, mut added) = (cells.len() + LANES, first_row);
        let mut part = self.spare.pop().unwrap_or_default();
        cells.high[..size].copy_from_slice(&cells.low[..size]);
        for thresholds in partition(sample, thresholds.clone(), PARTS) {
            let rows = sample.crossing(&thresholds);
            add(&mut cells.high, added..rows.start);
            cells.low[..size].copy_from_slice(&cells.high[..size]);
            add(&mut cells.high, rows.clone());
            (added, part.thresholds) = (rows.end, thresholds);

            self.thinner.thin(cells, &mut part.cells);
            if 4 * part.cells.len() > 3 * cells.len() {
                part.cells.pool();
            }
            part.cells.locate(cells_of(rows), &mut self.words, &mut part.cell_of);
            let count = part.cells.len();
            for end in &mut part.cells.end[..count] {
                *end = cells.end[whole(*end) as usize - 1];
            }
            self.descend(&mut part, visit)?;
        }
        self.spare.push(part);
        Ok(())
    }
}
