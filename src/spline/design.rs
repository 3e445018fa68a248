//! A sparse design matrix whose blocks of columns are tensor products of margins.
//!
//! It stores only where each row falls in each margin. The non-zero entries are made again for
//! one tile of rows at a time, which is faster than reading them from memory.

use std::ops::Range;

use multiversion::multiversion;

use super::margin::{Margin, Run};
use super::math::{add_lanes, add_scaled};
use crate::error::{Result, ensure, ensure_memory};
use crate::parallel::{Workers, chunks};

pub(super) const TILE: usize = 256;
/// Runs have four entries, so the last may reach this far past the last column.
pub(super) const OVERHANG: usize = 3;
/// Tiles in one task of a light loop.
const TASK_TILES: usize = 32;
const MAX_COLUMNS: usize = 1 << 24;

pub struct Design {
    margins: Vec<Margin>,
    pub(super) plans: Vec<RunPlan>,
    /// For each tile, the rows' places in the first margin, then in the second, and so on.
    places: Vec<(Vec<u16>, Vec<f64>)>,
    rows: usize,
    columns: usize,
}

/// How to make one run of every row: four functions of a block's last margin, times one function
/// of each other margin.
pub(super) struct RunPlan {
    /// The other margins, each with its function and its stride in the block.
    factors: Vec<(usize, usize, usize)>,
    margin: usize,
    quad: usize,
    offset: usize,
    pub len: usize,
}

/// The non-zero entries of up to `TILE` rows.
#[derive(Default)]
pub(super) struct Tile {
    pub rows: Range<usize>,
    /// Indexed by row and plan.
    pub runs: Vec<Run>,
    /// For each margin, indexed by group of four functions and row.
    bases: Vec<Vec<Run>>,
}

impl Tile {
    /// The parts of some buffers, each sized for a full tile, that these rows use, set to zero.
    pub fn cleared<'a>(&self, buffers: &'a mut [Vec<f64>; 3]) -> [&'a mut [f64]; 3] {
        buffers.each_mut().map(|buffer| {
            let len = buffer.len() / TILE * self.rows.len();
            buffer[..len].fill(0.0);
            &mut buffer[..len]
        })
    }
}

impl Design {
    /// `blocks` lists the margins of each tensor product, and `value(row, margin)` reads the data.
    pub fn new(
        margins: Vec<Margin>,
        blocks: &[Vec<usize>],
        rows: usize,
        value: impl Fn(usize, usize) -> f64 + Sync,
        workers: Workers,
    ) -> Result<Self> {
        let (plans, columns) = plan_runs(&margins, blocks)?;
        ensure_memory(rows.saturating_mul(margins.len() * 10))?;
        let place_tile = |rows: Range<usize>| {
            let size = rows.len() * margins.len();
            let mut places = (Vec::with_capacity(size), Vec::with_capacity(size));
            for (j, margin) in margins.iter().enumerate() {
                let located = rows.clone().map(|row| margin.locate(value(row, j)));
                places.extend(located.map(|(cell, t)| (cell as u16, t)));
            }
            places
        };
        let tasks = workers.map(chunks(rows, TILE * TASK_TILES), |task| {
            let tiles = chunks(task.len(), TILE);
            tiles.map(|t| place_tile(task.start + t.start..task.start + t.end)).collect::<Vec<_>>()
        })?;
        let places = tasks.into_iter().flatten().collect();
        Ok(Self { margins, plans, places, rows, columns })
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn columns(&self) -> usize {
        self.columns
    }

    pub(super) fn tiles(&self) -> usize {
        self.places.len()
    }

    /// Writes the product with a matrix of coefficients that has `outputs` columns.
    pub fn multiply(
        &self,
        coefficients: &[f64],
        outputs: usize,
        out: &mut [f64],
        workers: Workers,
    ) -> Result<()> {
        let coefficients = self.padded(coefficients, outputs)?;
        self.fill(outputs, out, workers, |tile, out| self.predict(tile, &coefficients, out))
    }

    /// Writes `z' A z` for each row `z`, where `A` is symmetric.
    pub fn quadratic_forms(&self, matrix: &[f64], out: &mut [f64], workers: Workers) -> Result<()> {
        ensure(matrix.len() == self.columns * self.columns, "the matrix has a wrong size")?;
        let padded = [matrix, &vec![0.0; OVERHANG * (self.columns + 1)]].concat();
        self.fill(1, out, workers, |tile, out| quadratic_forms(self, tile, &padded, out))
    }

    fn fill(
        &self,
        outputs: usize,
        out: &mut [f64],
        workers: Workers,
        write: impl Fn(&Tile, &mut [f64]) + Sync,
    ) -> Result<()> {
        ensure(out.len() == self.rows * outputs, "the result has a wrong size")?;
        let tasks = out.chunks_mut(TASK_TILES * TILE * outputs).enumerate();
        let outcomes = workers.map_with(tasks, Tile::default, |tile, (task, out)| {
            for (k, out) in out.chunks_mut(TILE * outputs).enumerate() {
                workers.check()?;
                self.expand(task * TASK_TILES + k, tile);
                write(tile, out);
            }
            Ok(())
        })?;
        outcomes.into_iter().collect()
    }

    /// The coefficients with zeros under the overhang.
    pub(super) fn padded(&self, coefficients: &[f64], outputs: usize) -> Result<Vec<f64>> {
        let fits = outputs > 0 && coefficients.len() == self.columns * outputs;
        ensure(fits, "the coefficients have a wrong size")?;
        Ok([coefficients, &vec![0.0; OVERHANG * outputs]].concat())
    }

    /// The columns and values of one row's non-zero entries.
    #[inline(always)]
    pub(super) fn entries(&self, runs: &[Run]) -> impl Iterator<Item = (usize, f64)> {
        let used = runs.iter().zip(&self.plans);
        used.flat_map(|(run, plan)| (run.start..).zip(run.values[..plan.len].iter().copied()))
    }

    pub(super) fn expand(&self, index: usize, tile: &mut Tile) {
        tile.rows = index * TILE..self.rows.min((index + 1) * TILE);
        expand(self, &self.places[index], tile);
    }

    /// The tile's rows times `padded` coefficients.
    pub(super) fn predict(&self, tile: &Tile, coefficients: &[f64], out: &mut [f64]) {
        predict(self, tile, coefficients, out);
    }
}

fn plan_runs(margins: &[Margin], blocks: &[Vec<usize>]) -> Result<(Vec<RunPlan>, usize)> {
    let known = |block: &Vec<usize>| !block.is_empty() && block.iter().all(|&j| j < margins.len());
    ensure(!blocks.is_empty() && blocks.iter().all(known), "a block names no known margin")?;
    let (mut plans, mut columns) = (Vec::new(), 0usize);
    for block in blocks {
        let size = block.iter().fold(1usize, |n, &j| n.saturating_mul(margins[j].dimension));
        ensure(columns.saturating_add(size) <= MAX_COLUMNS, "the design has too many columns")?;
        let (margin, mut stride) = (block[block.len() - 1], size);
        let mut combinations = vec![Vec::new()];
        for &j in &block[..block.len() - 1] {
            stride /= margins[j].dimension;
            let extend = |factors: Vec<_>| {
                (0..margins[j].width).map(move |k| [&factors[..], &[(j, k, stride)]].concat())
            };
            combinations = combinations.into_iter().flat_map(extend).collect();
        }
        for factors in combinations {
            for (quad, functions) in chunks(margins[margin].width, 4).enumerate() {
                let (offset, len) = (columns + functions.start, functions.len());
                plans.push(RunPlan { factors: factors.clone(), margin, quad, offset, len });
            }
        }
        columns += size;
    }
    Ok((plans, columns))
}

#[multiversion(targets("x86_64+avx2"))]
fn expand(design: &Design, (cells, coordinates): &(Vec<u16>, Vec<f64>), tile: &mut Tile) {
    let (rows, width) = (tile.rows.len(), design.plans.len());
    tile.bases.resize_with(design.margins.len(), Vec::new);
    for (j, (margin, basis)) in design.margins.iter().zip(&mut tile.bases).enumerate() {
        basis.resize(margin.quads() * rows, Run::default());
        for (quad, basis) in basis.chunks_mut(rows).enumerate() {
            margin.fill(quad, &cells[j * rows..], &coordinates[j * rows..], basis);
        }
    }
    tile.runs.resize(rows * width, Run::default());
    for (k, plan) in design.plans.iter().enumerate() {
        let basis = |j: usize, quad: usize| &tile.bases[j][quad * rows..][..rows];
        let times = |run: &Run, other: &Run, function: usize, stride: usize| {
            let mut values = [0.0; 4];
            for (value, own) in values.iter_mut().zip(run.values) {
                *value = own * other.values[function % 4];
            }
            Run { values, start: run.start + (other.start + function) * stride }
        };
        let own = basis(plan.margin, plan.quad).iter();
        let own = own.map(|run| Run { start: run.start + plan.offset, ..*run });
        let runs = tile.runs.chunks_exact_mut(width).zip(own);
        let Some((&(j, function, stride), others)) = plan.factors.split_first() else {
            for (runs, own) in runs {
                runs[k] = own;
            }
            continue;
        };
        for ((runs, own), other) in runs.zip(basis(j, function / 4)) {
            runs[k] = times(&own, other, function, stride);
        }
        for &(j, function, stride) in others {
            for (runs, other) in tile.runs.chunks_exact_mut(width).zip(basis(j, function / 4)) {
                runs[k] = times(&runs[k], other, function, stride);
            }
        }
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn predict(design: &Design, tile: &Tile, coefficients: &[f64], out: &mut [f64]) {
    let outputs = out.len() / tile.rows.len();
    for (runs, out) in tile.runs.chunks_exact(design.plans.len()).zip(out.chunks_exact_mut(outputs))
    {
        if let [out] = out {
            let mut sum = [0.0; 4];
            for run in runs {
                let c = &coefficients[run.start..run.start + 4];
                sum = std::array::from_fn(|k| sum[k] + run.values[k] * c[k]);
            }
            *out = (sum[0] + sum[2]) + (sum[1] + sum[3]);
        } else {
            out.fill(0.0);
            for run in runs {
                let c = &coefficients[run.start * outputs..][..4 * outputs];
                for (&value, c) in run.values.iter().zip(c.chunks_exact(outputs)) {
                    add_scaled(out, value, c);
                }
            }
        }
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn quadratic_forms(design: &Design, tile: &Tile, matrix: &[f64], out: &mut [f64]) {
    let side = design.columns;
    for (runs, out) in tile.runs.chunks_exact(design.plans.len()).zip(out) {
        let mut total = [0.0; 4];
        for (a, left) in runs.iter().enumerate() {
            let (rows, mut sums) = (&matrix[left.start * side..], [[0.0; 4]; 4]);
            for (b, right) in runs.iter().enumerate().skip(a) {
                // A block off the diagonal also stands for its mirror image.
                let values = right.values.map(|value| if a == b { value } else { 2.0 * value });
                for (i, sum) in sums.iter_mut().enumerate() {
                    let entries = &rows[i * side + right.start..][..4];
                    *sum = std::array::from_fn(|k| sum[k] + values[k] * entries[k]);
                }
            }
            for (sum, value) in sums.into_iter().zip(left.values) {
                add_lanes(&mut total, value, sum);
            }
        }
        *out = total.iter().sum();
    }
}
