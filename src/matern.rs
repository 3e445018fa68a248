//! A sum of Matern 3/2 kernels, each with its own length scales, at some landmark rows.

use multiversion::multiversion;

use crate::error::{Result, ensure};
use crate::parallel::Workers;
use crate::spline::math::exp;

/// Landmarks that are taken together. Sums keep this many terms apart on any processor.
const LANES: usize = 16;
type Lanes = [f64; LANES];

pub struct Matern {
    /// Indexed by block of landmarks and column.
    blocks: Vec<Lanes>,
    /// Indexed by kernel and column.
    squared_factors: Vec<f64>,
    variances: Vec<f64>,
    /// The greatest squared gap in each column. With 1, all categories lie equally far apart.
    caps: Vec<f64>,
    pub landmarks: usize,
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
        let blocks = landmarks.chunks(LANES * width).flat_map(|rows| {
            (0..width).map(|j| std::array::from_fn(|k| *rows.get(k * width + j).unwrap_or(&0.0)))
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

    /// Writes the landmarks' covariances up to the diagonal, row by row.
    pub fn covariance(&self, out: &mut [f64], workers: Workers) -> Result<()> {
        workers.map(out.chunks_mut(self.landmarks).enumerate(), |(i, out)| {
            write_kernels(self, &self.landmark(i), &mut out[..=i]);
        })?;
        Ok(())
    }

    /// For each row, the sum of its kernels times their `coefficients`.
    pub fn predict(&self, rows: &[f64], coefficients: &[f64], on: Workers) -> Result<Vec<f64>> {
        let scratch = || vec![0.0; self.landmarks];
        on.map_with(rows.chunks(self.width()), scratch, |kernels, row| {
            write_kernels(self, row, kernels);
            let mut sums = [0.0; LANES];
            for (kernels, coefficients) in kernels.chunks(LANES).zip(coefficients.chunks(LANES)) {
                let terms = kernels.iter().zip(coefficients);
                sums.iter_mut().zip(terms).for_each(|(sum, (k, c))| *sum += k * c);
            }
            sums.iter().sum()
        })
    }

    /// Half the derivatives of `sum((inverse - solved solved') * covariance)`, with the first
    /// factor fixed: for each kernel, those in its log factors and then in its log variance.
    pub fn gradient(&self, inverse: &[f64], solved: &[f64], workers: Workers) -> Result<Vec<f64>> {
        let mut sums = vec![[0.0; LANES]; self.variances.len() * (self.width() + 1)];
        let mut slopes = Vec::new();
        for (i, inverse) in inverse.chunks(self.landmarks).enumerate() {
            workers.check()?;
            slopes.clear();
            slopes.extend(inverse[..=i].iter().zip(solved).map(|(p, s)| p - s * solved[i]));
            slopes[i] /= 2.0;
            slopes.resize((i + 1).next_multiple_of(LANES), 0.0);
            add_gradient(self, &self.landmark(i), slopes.as_chunks().0, &mut sums);
        }
        let factors = self.squared_factors.chunks(self.width());
        let factors = factors.flat_map(|squares| squares.iter().map(|s| -s).chain([1.0]));
        Ok(sums.iter().zip(factors).map(|(sum, f)| f * sum.iter().sum::<f64>()).collect())
    }

    fn landmark(&self, i: usize) -> Vec<f64> {
        let block = &self.blocks[i / LANES * self.width()..][..self.width()];
        block.iter().map(|lanes| lanes[i % LANES]).collect()
    }

    #[inline(always)]
    fn write_squared_gaps(&self, row: &[f64], block: &[Lanes], gaps: &mut [Lanes]) {
        for (((gaps, lanes), x), &cap) in gaps.iter_mut().zip(block).zip(row).zip(&self.caps) {
            let mut own = *lanes;
            for gap in &mut own {
                let square = (*gap - x) * (*gap - x);
                *gap = if square < cap { square } else { cap };
            }
            *gaps = own;
        }
    }

    /// One kernel's distances r, and its variance times exp(-r).
    #[inline(always)]
    fn decay(&self, kernel: usize, gaps: &[Lanes]) -> (Lanes, Lanes) {
        let (mut distances, mut decays) = ([0.0; LANES], [0.0; LANES]);
        for (gaps, factor) in gaps.iter().zip(&self.squared_factors[kernel * self.width()..]) {
            for k in 0..LANES {
                distances[k] += factor * gaps[k];
            }
        }
        let variance = self.variances[kernel];
        for k in 0..LANES {
            distances[k] = distances[k].sqrt();
            // Products of smaller numbers would be subnormal, and slow the Cholesky factor down.
            decays[k] = variance * exp(-distances[k].min(60.0));
        }
        (distances, decays)
    }
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn write_kernels(matern: &Matern, row: &[f64], out: &mut [f64]) {
    let mut gaps = vec![[0.0; LANES]; row.len()];
    for (block, out) in matern.blocks.chunks(row.len()).zip(out.chunks_mut(LANES)) {
        matern.write_squared_gaps(row, block, &mut gaps);
        let mut sums = [0.0; LANES];
        for kernel in 0..matern.variances.len() {
            let (distances, decays) = matern.decay(kernel, &gaps);
            for k in 0..LANES {
                sums[k] += (1.0 + distances[k]) * decays[k];
            }
        }
        out.copy_from_slice(&sums[..out.len()]);
    }
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn add_gradient(matern: &Matern, row: &[f64], slopes: &[Lanes], sums: &mut [Lanes]) {
    let mut gaps = vec![[0.0; LANES]; row.len()];
    for (block, slopes) in matern.blocks.chunks(row.len()).zip(slopes) {
        matern.write_squared_gaps(row, block, &mut gaps);
        for (kernel, sums) in sums.chunks_mut(row.len() + 1).enumerate() {
            let (distances, mut decays) = matern.decay(kernel, &gaps);
            for k in 0..LANES {
                decays[k] *= slopes[k];
                sums[row.len()][k] += (1.0 + distances[k]) * decays[k];
            }
            for (sums, gaps) in sums.iter_mut().zip(&gaps) {
                let (mut own, gaps) = (*sums, *gaps);
                for k in 0..LANES {
                    own[k] += decays[k] * gaps[k];
                }
                *sums = own;
            }
        }
    }
}
