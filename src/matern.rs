//! A sum of Matern 3/2 kernels, each with its own length scales, at some landmark rows.

use std::iter::zip;

use multiversion::multiversion;

use crate::error::{Result, ensure};
use crate::parallel::Workers;
use crate::spline::math::{add_scaled, exp};

/// Landmarks that are taken together. Sums keep this many terms apart on any processor.
const BLOCK: usize = 64;

pub struct Matern {
    /// Indexed by block of landmarks, column and landmark. Zeros fill the last block.
    blocks: Vec<f64>,
    /// Indexed by kernel and column.
    squared_factors: Vec<f64>,
    variances: Vec<f64>,
    /// The greatest squared gap in each column. With 1, all categories lie equally far apart.
    caps: Vec<f64>,
    pub landmarks: usize,
}

/// Of one row from a block of landmarks.
struct Gaps {
    /// Indexed by column and landmark.
    squares: Vec<f64>,
    /// With r the distance in one kernel: its variance times exp(-r), and that times 1 + r.
    decays: Vec<f64>,
    kernels: Vec<f64>,
}

impl Matern {
    /// `landmarks` lie row by row, and `factors` kernel by kernel.
    pub fn new(
        landmarks: &[f64],
        factors: &[f64],
        variances: &[f64],
        is_category: &[bool],
    ) -> Result<Self> {
        let width = is_category.len();
        let fits = width > 0 && landmarks.len().is_multiple_of(width);
        ensure(fits && factors.len() == variances.len() * width, "the kernels differ in width")?;
        let blocks = landmarks.chunks(BLOCK * width).flat_map(|rows| {
            (0..width * BLOCK).map(|k| *rows.get(k % BLOCK * width + k / BLOCK).unwrap_or(&0.0))
        });
        Ok(Self {
            blocks: blocks.collect(),
            squared_factors: factors.iter().map(|factor| factor * factor).collect(),
            variances: variances.to_vec(),
            caps: is_category.iter().map(|&is| if is { 1.0 } else { f64::MAX }).collect(),
            landmarks: landmarks.len() / width,
        })
    }

    pub fn width(&self) -> usize {
        self.caps.len()
    }

    /// Adds the landmarks' covariances up to the diagonal to `out`, row by row.
    pub fn covariance(&self, out: &mut [f64], workers: Workers) -> Result<()> {
        let add = |gaps: &mut Gaps, (i, out): (usize, &mut [f64])| {
            add_kernels(self, &self.landmark(i), gaps, &mut out[..=i]);
        };
        workers.map_with(out.chunks_mut(self.landmarks).enumerate(), || self.gaps(), add)?;
        Ok(())
    }

    /// For each row, the sum of its kernels times their `coefficients`.
    pub fn predict(&self, rows: &[f64], coefficients: &[f64], on: Workers) -> Result<Vec<f64>> {
        let scratch = || (self.gaps(), vec![0.0; self.landmarks]);
        on.map_with(rows.chunks(self.width()), scratch, |(gaps, kernels), row| {
            kernels.fill(0.0);
            add_kernels(self, row, gaps, kernels);
            let mut sums = [0.0; BLOCK];
            for (kernels, coefficients) in zip(kernels.chunks(BLOCK), coefficients.chunks(BLOCK)) {
                add_products(&mut sums, kernels, coefficients);
            }
            sums.iter().sum()
        })
    }

    /// Half the derivatives of `sum((inverse - solved solved') * covariance)`, with the first
    /// factor fixed: for each kernel, those in its log factors and then in its log variance.
    pub fn gradient(&self, inverse: &[f64], solved: &[f64], workers: Workers) -> Result<Vec<f64>> {
        let mut sums = vec![0.0; self.variances.len() * (self.width() + 1) * BLOCK];
        let (mut slopes, mut gaps) = (Vec::new(), self.gaps());
        for (i, inverse) in inverse.chunks(self.landmarks).enumerate() {
            workers.check()?;
            slopes.clear();
            slopes.extend(zip(&inverse[..=i], solved).map(|(p, s)| p - s * solved[i]));
            slopes[i] /= 2.0;
            add_gradient(self, &self.landmark(i), &slopes, &mut gaps, &mut sums);
        }
        let factors = self.squared_factors.chunks(self.width());
        let factors = factors.flat_map(|squares| squares.iter().map(|s| -s).chain([1.0]));
        Ok(zip(sums.chunks(BLOCK), factors).map(|(sum, f)| f * sum.iter().sum::<f64>()).collect())
    }

    fn landmark(&self, i: usize) -> Vec<f64> {
        let start = i / BLOCK * BLOCK * self.width() + i % BLOCK;
        self.blocks[start..].iter().step_by(BLOCK).take(self.width()).copied().collect()
    }

    fn gaps(&self) -> Gaps {
        let [squares, decays, kernels] = [self.width(), 1, 1].map(|n| vec![0.0; n * BLOCK]);
        Gaps { squares, decays, kernels }
    }

    #[inline(always)]
    fn write_squares(&self, row: &[f64], block: &[f64], gaps: &mut Gaps) {
        let columns = zip(gaps.squares.chunks_mut(BLOCK), block.chunks(BLOCK));
        for ((squares, landmarks), (&x, &cap)) in zip(columns, zip(row, &self.caps)) {
            for (out, landmark) in zip(squares, landmarks) {
                let square = (landmark - x) * (landmark - x);
                *out = if square < cap { square } else { cap };
            }
        }
    }

    #[inline(always)]
    fn write_kernel(&self, kernel: usize, gaps: &mut Gaps) {
        let factors = &self.squared_factors[kernel * self.width()..];
        gaps.kernels.fill(0.0);
        for (squares, &factor) in zip(gaps.squares.chunks(BLOCK), factors) {
            add_scaled(&mut gaps.kernels, factor, squares);
        }
        let variance = self.variances[kernel];
        for (value, decay) in zip(&mut gaps.kernels, &mut gaps.decays) {
            // Products of smaller numbers would be subnormal, and slow the Cholesky factor down.
            let distance = value.sqrt().min(60.0);
            *decay = variance * exp(-distance);
            *value = (1.0 + distance) * *decay;
        }
    }
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn add_kernels(matern: &Matern, row: &[f64], gaps: &mut Gaps, out: &mut [f64]) {
    for (block, out) in zip(matern.blocks.chunks(BLOCK * row.len()), out.chunks_mut(BLOCK)) {
        matern.write_squares(row, block, gaps);
        for kernel in 0..matern.variances.len() {
            matern.write_kernel(kernel, gaps);
            add_scaled(out, 1.0, &gaps.kernels);
        }
    }
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn add_gradient(matern: &Matern, row: &[f64], slopes: &[f64], gaps: &mut Gaps, sums: &mut [f64]) {
    for (block, slopes) in zip(matern.blocks.chunks(BLOCK * row.len()), slopes.chunks(BLOCK)) {
        matern.write_squares(row, block, gaps);
        for (kernel, sums) in sums.chunks_mut(block.len() + BLOCK).enumerate() {
            matern.write_kernel(kernel, gaps);
            let (by_factor, by_variance) = sums.split_at_mut(block.len());
            add_products(by_variance, &gaps.kernels, slopes);
            zip(&mut gaps.decays, slopes).for_each(|(decay, slope)| *decay *= slope);
            for (sums, squares) in zip(by_factor.chunks_mut(BLOCK), gaps.squares.chunks(BLOCK)) {
                add_products(sums, &gaps.decays[..slopes.len()], squares);
            }
        }
    }
}

#[inline(always)]
fn add_products(sums: &mut [f64], a: &[f64], b: &[f64]) {
    zip(sums, zip(a, b)).for_each(|(sum, (a, b))| *sum += a * b);
}
