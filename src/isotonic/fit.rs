//! The fit (4), in memory linear in the number of rows.
//!
//! Within a slab of thresholds, the positions fall into *pieces* on which F does not depend on the
//! position. Each piece keeps the short history of its values.

use std::ops::Range;

use super::criterion::{BYTES_PER_ROW, SHARED_ROWS};
use super::lanes::whole;
use super::sample::Sample;
use super::slab::{Slab, divide};
use super::sweep::Sweeper;
use crate::error::{Result, ensure, ensure_memory};
use crate::parallel::Workers;

/// Cells in a block. A value is stored once for each piece of its block, so few are best.
const GRAIN: usize = 8;
/// Rounding that sums of weights may carry.
pub(super) const ROUNDING: f64 = 1e-12;

pub struct Fit {
    pub(super) rows: usize,
    /// The distinct responses. F is 1 from the last on, so it belongs to no table.
    pub(super) thresholds: Vec<f64>,
    pub(super) tables: Vec<Table>,
    pub(super) table_of: Vec<u32>,
}

pub(super) struct Table {
    pub thresholds: Range<usize>,
    /// For each piece, one past its last position.
    pub ends: Vec<u32>,
    /// Where each piece's history starts in `since` and `values`, and where the last one ends.
    offsets: Vec<u32>,
    since: Vec<u32>,
    values: Vec<f64>,
}

/// From threshold `since[k]` on, F is `values[k]`.
#[derive(Clone, Copy)]
pub(super) struct History<'a> {
    pub since: &'a [u32],
    pub values: &'a [f64],
}

impl Fit {
    /// Fits sorted responses `y`, where `order` lists the rows by position.
    pub fn new(
        y: &[f64],
        weights: Option<&[f64]>,
        order: &[u32],
        workers: Workers,
    ) -> Result<Self> {
        let rows = y.len();
        ensure_memory(BYTES_PER_ROW * rows)?;
        ensure(order.len() == rows && order.iter().all(|&row| (row as usize) < rows), "bad order")?;
        let sample = Sample::of_responses(y, weights)?;
        let workers = if rows < SHARED_ROWS { workers.serial() } else { workers };
        let tabulate = |tables: &mut Vec<Table>, slab: &Slab, sweeper: &mut Sweeper| {
            tables.push(Table::new(&sample, slab, sweeper))
        };
        let parts = divide(&sample, order, GRAIN, workers, tabulate)?;
        let mut tables: Vec<Table> = parts.into_iter().flatten().collect();
        if weights.is_some() {
            remove_rounding(&mut tables);
        }
        let firsts = std::iter::once(&0).chain(sample.cuts());
        let thresholds = firsts.map(|&row| y[row as usize]).collect();
        let mut table_of = Vec::with_capacity(sample.cuts().len());
        for (k, table) in tables.iter().enumerate() {
            table_of.resize(table.thresholds.end, k as u32);
        }
        Ok(Self { rows, thresholds, tables, table_of })
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn thresholds(&self) -> &[f64] {
        &self.thresholds
    }
}

impl Table {
    fn new(sample: &Sample, slab: &Slab, sweeper: &mut Sweeper) -> Self {
        let mut rectangles = Vec::with_capacity(slab.thresholds.len() * 3 / 2 + slab.cells.len());
        // First marks the cells that start a piece; then counts the pieces before each cell.
        let mut piece_at = vec![0u32; slab.cells.len() + 1];
        sweeper.sweep(sample, slab, |block| {
            if !block.thresholds.is_empty() {
                piece_at[block.cells.end as usize] = 1;
                rectangles.push((block.cells, block.thresholds.start, block.ones / block.weight));
            }
        });
        let mut ends = Vec::new();
        for (&end, piece) in slab.cells.end.iter().zip(&mut piece_at[1..]) {
            if *piece == 1 {
                ends.push(whole(end));
            }
            *piece = ends.len() as u32;
        }

        // A rectangle adds an entry to each of its pieces, so two running sums give the offsets.
        let mut changes = vec![0i32; ends.len() + 1];
        for (span, ..) in &mut rectangles {
            *span = piece_at[span.start as usize]..piece_at[span.end as usize];
            changes[span.start as usize] += 1;
            changes[span.end as usize] -= 1;
        }
        let offsets = changes.iter().scan((0, 0), |(offset, length), change| {
            *offset += *length as u32;
            *length += change;
            Some(*offset)
        });
        let offsets: Vec<u32> = offsets.collect();

        let entries = offsets[ends.len()] as usize;
        let (mut since, mut values, mut next) =
            (vec![0; entries], vec![0.0; entries], offsets.clone());
        for (pieces, start, value) in rectangles {
            for slot in &mut next[pieces.start as usize..pieces.end as usize] {
                (since[*slot as usize], values[*slot as usize]) = (start, value);
                *slot += 1;
            }
        }
        Self { thresholds: slab.thresholds.clone(), ends, offsets, since, values }.without_repeats()
    }

    /// A block of all zeros or all ones changes its extent, but not its value.
    fn without_repeats(mut self) -> Self {
        let mut kept = 0;
        for piece in 0..self.ends.len() {
            let (entries, mut previous) = (self.entries(piece), f64::NAN);
            self.offsets[piece] = kept as u32;
            for entry in entries {
                let value = self.values[entry];
                (self.since[kept], self.values[kept]) = (self.since[entry], value);
                kept += usize::from(value != previous);
                previous = value;
            }
        }
        self.offsets[self.ends.len()] = kept as u32;
        self.since.truncate(kept);
        self.values.truncate(kept);
        self.since.shrink_to_fit();
        self.values.shrink_to_fit();
        self
    }

    #[inline(always)]
    pub fn piece_at(&self, position: u32) -> usize {
        self.ends.partition_point(|&end| end <= position)
    }

    #[inline(always)]
    fn entries(&self, piece: usize) -> Range<usize> {
        self.offsets[piece] as usize..self.offsets[piece + 1] as usize
    }

    #[inline(always)]
    pub fn history(&self, piece: usize) -> History<'_> {
        let entries = self.entries(piece);
        History { since: &self.since[entries.clone()], values: &self.values[entries] }
    }

    /// A piece's value at the table's last threshold.
    #[inline(always)]
    pub fn last_value(&self, piece: usize) -> f64 {
        self.values[self.entries(piece).end - 1]
    }
}

impl History<'_> {
    #[inline(always)]
    pub fn entry_at(&self, threshold: usize) -> usize {
        self.since.partition_point(|&since| since as usize <= threshold) - 1
    }
}

/// Weights summed in different orders differ in their last digits. This makes F rise with the
/// threshold and reach 1 all the same.
fn remove_rounding(tables: &mut [Table]) {
    let mut previous: Option<&Table> = None;
    for table in tables {
        for piece in 0..table.ends.len() {
            let start = piece.checked_sub(1).map_or(0, |before| table.ends[before]);
            let mut floor = previous.map_or(0.0, |before| {
                let pieces = before.piece_at(start)..=before.piece_at(table.ends[piece] - 1);
                pieces.map(|piece| before.last_value(piece)).fold(0.0, f64::max)
            });
            let entries = table.entries(piece);
            for value in &mut table.values[entries] {
                floor = if *value > 1.0 - ROUNDING { 1.0 } else { value.max(floor) };
                *value = floor;
            }
        }
        previous = Some(table);
    }
}
