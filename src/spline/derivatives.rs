//! One pass over the rows for a log-likelihood, its gradient and its information.

use std::ops::Range;

use multiversion::multiversion;

use super::dense;
use super::design::{Design, OVERHANG, RunPlan, TILE, Tile};
use super::grams::{LANES, add_grams};
use super::margin::Run;
use super::math::{add_lanes, add_scaled, quad_at};
use crate::error::{Result, ensure, ensure_memory};
use crate::parallel::{Workers, chunks};

const MAX_TASKS: usize = 32;
/// The most numbers that the tasks' partial sums may hold together.
const PARTIAL_SUMS: usize = 1 << 24;
/// About how many numbers a core's cache holds.
const CACHED: usize = 1 << 16;

/// A sum over rows of concave functions of each row's predictors.
pub trait RowLikelihood: Sync {
    fn rows(&self) -> usize;

    /// How many predictors a row has.
    fn outputs(&self) -> usize {
        1
    }

    /// The curvature between two outputs is zero if they are this far apart.
    fn bandwidth(&self) -> usize {
        self.outputs()
    }

    /// Returns the log-likelihood of `rows`. For each of them it writes the gradient, and the upper
    /// triangle, row by row, of minus the Hessian. Both arrive filled with zeros. With
    /// several outputs, `curvatures` is empty unless the information is wanted.
    fn evaluate(
        &self,
        rows: Range<usize>,
        predictors: &[f64],
        scores: &mut [f64],
        curvatures: &mut [f64],
    ) -> f64;
}

pub struct Derivatives {
    pub value: f64,
    /// Indexed by column and output.
    pub gradient: Vec<f64>,
    /// Indexed by pair of outputs and two columns. Empty unless it was asked for.
    pub information: Vec<f64>,
}

pub(super) fn pairs(outputs: usize) -> usize {
    outputs * (outputs + 1) / 2
}

/// Where the pair of outputs `a <= b` stands in a packed upper triangle.
#[inline(always)]
pub(super) fn pair_index(outputs: usize, a: usize, b: usize) -> usize {
    a * outputs - a * (a + 1) / 2 + b
}

/// Each row's scores and curvatures. The latter are empty if they are not wanted.
#[inline(always)]
pub(super) fn row_outputs<'a>(
    outputs: usize,
    scores: &'a mut [f64],
    curvatures: &'a mut [f64],
) -> impl Iterator<Item = (&'a mut [f64], &'a mut [f64])> {
    let curvatures = curvatures.chunks_exact_mut(pairs(outputs));
    scores.chunks_exact_mut(outputs).zip(curvatures.chain(std::iter::repeat_with(Default::default)))
}

/// Evaluates `likelihood` at the predictors `design * coefficients`.
pub fn derivatives(
    design: &Design,
    coefficients: &[f64],
    likelihood: &dyn RowLikelihood,
    with_information: bool,
    workers: Workers,
) -> Result<Derivatives> {
    ensure(likelihood.rows() == design.rows(), "the data and the design differ in rows")?;
    let (outputs, columns) = (likelihood.outputs(), design.columns());
    let coefficients = design.padded(coefficients, outputs)?;
    let (pairs, side) = (pairs(outputs), columns + OVERHANG);
    let lanes = if outputs == 1 { 1 } else { LANES };
    let near =
        |a| (a..outputs.min(a + likelihood.bandwidth())).map(move |b| pair_index(outputs, a, b));
    let used: Vec<_> = (0..outputs).flat_map(near).collect();
    let planes = if with_information { used.len().next_multiple_of(lanes) } else { 0 };
    let wanted = if with_information || outputs == 1 { pairs } else { 0 };
    let size = planes.saturating_mul(side * side);

    // A task must do enough to pay for its own partial sum.
    let row_cost = 50 * pairs + 100 * design.plans.len() + 8 * design.plans.len().pow(2) * planes;
    let affordable = design.rows().saturating_mul(row_cost) / (1_000_000 + 50 * size);
    let tasks = 1 << affordable.min((PARTIAL_SUMS / (size + 1)).max(2)).clamp(1, MAX_TASKS).ilog2();
    ensure_memory(size.saturating_mul(8 * (tasks + 1)) + 8 * TILE * wanted * tasks)?;

    let is_dense = dense::pays(design);
    let task_tiles = design.tiles().div_ceil(tasks).max(1);
    let sum_tiles = |tiles: Range<usize>| {
        let (mut value, mut gradient) = (0.0, vec![0.0; side * outputs]);
        let (mut gram, mut tile) = (Aligned::zeros(size), Tile::default());
        let mut buffers = [outputs, outputs, wanted].map(|len| vec![0.0; TILE * len]);
        for index in tiles {
            workers.check()?;
            design.expand(index, &mut tile);
            let rows = tile.rows.len();
            let [predictors, scores, curvatures] = tile.cleared(&mut buffers);
            design.predict(&tile, &coefficients, predictors);
            value += likelihood.evaluate(tile.rows.clone(), predictors, scores, curvatures);
            add_gradient(&mut gradient, &tile.runs, scores, outputs, rows);
            if planes == 1 && is_dense {
                dense::add_gram(gram.as_mut(), side, design, &tile, curvatures, workers)?;
            } else if planes == 1 {
                add_gram(gram.as_mut(), side, &design.plans, &tile.runs, curvatures);
            } else if planes > 1 {
                let weights = (&*curvatures, &used[..]);
                add_grams(gram.as_mut(), side, &design.plans, &tile.runs, weights, workers)?;
            }
        }
        Ok((value, gradient, gram))
    };

    let (mut value, mut gradient) = (0.0, vec![0.0; columns * outputs]);
    let mut total: Option<Aligned> = None;
    // Large partial sums are added up a few at a time, so that their memory is used again.
    let stretches: Vec<_> = chunks(design.tiles(), task_tiles).collect();
    for wave in stretches.chunks(workers.threads() * (1 + CACHED / (size + 1))) {
        for part in workers.map(wave.iter().cloned(), sum_tiles)? {
            let (part_value, part_gradient, mut gram) = part?;
            value += part_value;
            add_scaled(&mut gradient, 1.0, &part_gradient);
            match &mut total {
                Some(total) => add_scaled(total.as_mut(), 1.0, gram.as_mut()),
                None => total = Some(gram),
            }
        }
    }
    let mut gram = total.unwrap_or_else(|| Aligned::zeros(size));
    let information = match with_information {
        true => unpack(gram.as_mut(), &used, lanes, columns),
        false => Vec::new(),
    };
    Ok(Derivatives { value, gradient, information })
}

/// Symmetric matrices from upper triangles that are interleaved `lanes` at a time. Those
/// whose places are not `used` are zero.
fn unpack(gram: &[f64], used: &[usize], lanes: usize, columns: usize) -> Vec<f64> {
    let side = columns + OVERHANG;
    let mut full = vec![0.0; (used[used.len() - 1] + 1) * columns * columns];
    for (matrix, place) in used.iter().enumerate() {
        let out = &mut full[place * columns * columns..];
        let plane = &gram[matrix / lanes * lanes * side * side + matrix % lanes..];
        // A band of rows at a time, so that its mirror image is written to the cache.
        for band in chunks(columns, LANES) {
            for j in band.start..columns {
                for i in band.start..band.end.min(j + 1) {
                    let value = plane[(i * side + j) * lanes];
                    (out[i * columns + j], out[j * columns + i]) = (value, value);
                }
            }
        }
    }
    full
}

/// Zeros that begin on a cache line, since a vector store across two lines costs double.
struct Aligned {
    buffer: Vec<f64>,
}

impl Aligned {
    fn zeros(len: usize) -> Self {
        Self { buffer: vec![0.0; len + LANES] }
    }

    fn as_mut(&mut self) -> &mut [f64] {
        let (skip, len) = (self.buffer.as_ptr().align_offset(64).min(LANES), self.buffer.len());
        &mut self.buffer[skip..][..len - LANES]
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn add_gradient(gradient: &mut [f64], runs: &[Run], scores: &[f64], outputs: usize, rows: usize) {
    for (runs, scores) in runs.chunks_exact(runs.len() / rows).zip(scores.chunks_exact(outputs)) {
        for run in runs {
            if let [score] = *scores {
                add_lanes(quad_at(gradient, run.start), score, run.values);
            } else {
                let sums = gradient[run.start * outputs..].chunks_exact_mut(outputs);
                sums.zip(run.values).for_each(|(sum, value)| add_scaled(sum, value, scores));
            }
        }
    }
}

/// Adds the upper triangle of `Z' W Z`, and some entries below it that are never read.
#[multiversion(targets("x86_64+avx2"))]
fn add_gram(gram: &mut [f64], side: usize, plans: &[RunPlan], runs: &[Run], weights: &[f64]) {
    for (runs, &weight) in runs.chunks_exact(plans.len()).zip(weights) {
        for (a, (left, plan)) in runs.iter().zip(plans).enumerate() {
            let (top, rest) = gram[left.start * side..].split_at_mut(side);
            let (second, rest) = rest.split_at_mut(side);
            let (third, rest) = rest.split_at_mut(side);
            let fourth = &mut rest[..side];
            let factors = left.values.map(|value| weight * value);
            for &Run { values, start } in &runs[a..] {
                add_lanes(quad_at(top, start), factors[0], values);
                add_lanes(quad_at(second, start), factors[1], values);
                if plan.len > 2 {
                    add_lanes(quad_at(third, start), factors[2], values);
                    add_lanes(quad_at(fourth, start), factors[3], values);
                }
            }
        }
    }
}
