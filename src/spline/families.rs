//! The log-likelihoods of regression and classification, without terms free of the predictors.

use std::ops::Range;

use multiversion::multiversion;

use super::derivatives::{RowLikelihood, pair_index, row_outputs};
use super::design::TILE;
use super::math::{exp, ln_1p_unit};
use crate::error::{Result, ensure};

/// A distribution of the response with its link.
pub trait Family: Sync {
    /// One row's log-likelihood, its derivative in `eta`, and minus its second derivative.
    fn derivatives(&self, y: f64, eta: f64) -> (f64, f64, f64);
}

/// With the identity link.
pub struct Gaussian;

impl Family for Gaussian {
    #[inline(always)]
    fn derivatives(&self, y: f64, eta: f64) -> (f64, f64, f64) {
        (-0.5 * (y - eta) * (y - eta), y - eta, 1.0)
    }
}

/// With the logit link.
pub struct Binomial;

impl Family for Binomial {
    #[inline(always)]
    fn derivatives(&self, y: f64, eta: f64) -> (f64, f64, f64) {
        let odds = exp(-eta.abs());
        let likelier = 1.0 / (1.0 + odds);
        // Measured from the likelier class, so that a tiny residual is not rounded away.
        let (miss, sign) = if eta > 0.0 { (y - 1.0, 1.0) } else { (y, -1.0) };
        let rarer = odds * likelier;
        (miss * eta - ln_1p_unit(odds), miss + sign * rarer, rarer * likelier)
    }
}

/// The binomial family with the probit link.
pub struct Probit;

impl Family for Probit {
    fn derivatives(&self, y: f64, eta: f64) -> (f64, f64, f64) {
        let side = |share: f64, z: f64| {
            let (log, ratio) = if share > 0.0 { log_normal_cdf(z) } else { (0.0, 0.0) };
            (share * log, share * ratio, share * ratio * (z + ratio))
        };
        let (one, zero) = (side(y, eta), side(1.0 - y, -eta));
        (one.0 + zero.0, one.1 - zero.1, one.2 + zero.2)
    }
}

/// The log of the normal distribution function, and its derivative.
fn log_normal_cdf(z: f64) -> (f64, f64) {
    let log_density = -0.5 * (z * z + std::f64::consts::TAU.ln());
    if z < -37.0 {
        // The function underflows, and Laplace's continued fraction takes over.
        let ratio = -z - 1.0 / (z + 2.0 / (z + 3.0 / z));
        return (log_density - ratio.ln(), ratio);
    }
    let tail = 0.5 * libm::erfc(z.abs() * std::f64::consts::FRAC_1_SQRT_2);
    let (cdf, log) = if z < 0.0 { (tail, tail.ln()) } else { (1.0 - tail, (-tail).ln_1p()) };
    (log, exp(log_density) / cdf)
}

/// The binomial family with the complementary log-log link.
pub struct Cloglog;

impl Family for Cloglog {
    fn derivatives(&self, y: f64, eta: f64) -> (f64, f64, f64) {
        let rate = exp(eta.min(700.0));
        let chance = -(-rate).exp_m1();
        let (ratio, spared) = (rate * (-rate).exp() / chance, (1.0 - y) * rate);
        (y * chance.ln() - spared, y * ratio - spared, y * ratio * (ratio + rate - 1.0) + spared)
    }
}

/// With the log link, as are all families below.
pub struct Poisson;

impl Family for Poisson {
    #[inline(always)]
    fn derivatives(&self, y: f64, eta: f64) -> (f64, f64, f64) {
        let mean = exp(eta);
        (y * eta - mean, y - mean, mean)
    }
}

pub struct Gamma;

impl Family for Gamma {
    #[inline(always)]
    fn derivatives(&self, y: f64, eta: f64) -> (f64, f64, f64) {
        let ratio = y * exp(-eta);
        (-ratio - eta, ratio - 1.0, ratio)
    }
}

/// It is concave only in expectation, so that curvature is used. `guard` times the Gamma's
/// log-likelihood is added, which keeps large means from running away.
pub struct InverseGaussian {
    pub guard: f64,
}

impl Family for InverseGaussian {
    #[inline(always)]
    fn derivatives(&self, y: f64, eta: f64) -> (f64, f64, f64) {
        let inverse_mean = exp(-eta);
        let excess = y * inverse_mean - 1.0;
        let (value, weight) = (-0.5 * excess * excess / y, inverse_mean + self.guard);
        (value - self.guard * (excess + eta), excess * weight, weight)
    }
}

/// With the variance `mean + mean^2 / size`. In `eta - ln(size)` it is a binomial likelihood.
pub struct NegativeBinomial {
    size: f64,
    log_size: f64,
}

impl NegativeBinomial {
    pub fn new(size: f64) -> Self {
        Self { size, log_size: size.ln() }
    }
}

impl Family for NegativeBinomial {
    #[inline(always)]
    fn derivatives(&self, y: f64, eta: f64) -> (f64, f64, f64) {
        let trials = y + self.size;
        let (value, score, curvature) = Binomial.derivatives(y / trials, eta - self.log_size);
        (trials * value, trials * score, trials * curvature)
    }
}

/// With a variance proportional to `mean^power`, for a power strictly between 1 and 2.
pub struct Tweedie {
    pub power: f64,
}

impl Family for Tweedie {
    #[inline(always)]
    fn derivatives(&self, y: f64, eta: f64) -> (f64, f64, f64) {
        let (down, up) = (1.0 - self.power, 2.0 - self.power);
        let (falling, rising) = (y * exp(down * eta), exp(up * eta));
        let value = falling * down.recip() - rising * up.recip();
        (value, falling - rising, up * rising - down * falling)
    }
}

pub struct Regression<'a, F> {
    family: F,
    y: &'a [f64],
    weights: Option<&'a [f64]>,
    offsets: Option<&'a [f64]>,
}

/// The multinomial logit, with one predictor for each class.
pub struct Softmax<'a> {
    classes: usize,
    labels: &'a [usize],
    weights: Option<&'a [f64]>,
}

/// Scores and curvatures that the caller has computed, which give `Z' s` and `Z' W Z`.
pub struct Given<'a> {
    scores: &'a [f64],
    curvatures: &'a [f64],
}

pub(super) fn ensure_rows(rows: usize, columns: &[Option<&[f64]>]) -> Result<()> {
    ensure(columns.iter().flatten().all(|c| c.len() == rows), "the data differ in length")
}

/// The weights of a tile's rows.
pub(super) fn weights_of<'a>(weights: Option<&'a [f64]>, rows: &Range<usize>) -> &'a [f64] {
    weights.map_or(&[1.0; TILE][..rows.len()], |weights| &weights[rows.clone()])
}

impl<'a, F> Regression<'a, F> {
    pub fn new(
        family: F,
        y: &'a [f64],
        weights: Option<&'a [f64]>,
        offsets: Option<&'a [f64]>,
    ) -> Result<Self> {
        ensure_rows(y.len(), &[weights, offsets])?;
        Ok(Self { family, y, weights, offsets })
    }
}

impl<F: Family> RowLikelihood for Regression<'_, F> {
    fn rows(&self) -> usize {
        self.y.len()
    }

    fn evaluate(&self, rows: Range<usize>, eta: &[f64], s: &mut [f64], c: &mut [f64]) -> f64 {
        evaluate_regression(self, rows, eta, s, c)
    }
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn evaluate_regression<F: Family>(
    data: &Regression<F>,
    rows: Range<usize>,
    predictors: &[f64],
    scores: &mut [f64],
    curvatures: &mut [f64],
) -> f64 {
    let n = rows.len();
    let (y, weights) = (&data.y[rows.clone()][..n], &weights_of(data.weights, &rows)[..n]);
    let offsets = &data.offsets.map_or(&[0.0; TILE][..], |offsets| &offsets[rows])[..n];
    let (predictors, scores, curvatures) =
        (&predictors[..n], &mut scores[..n], &mut curvatures[..n]);
    let mut values = [0.0; TILE];
    for (i, value) in values[..n].iter_mut().enumerate() {
        let (v, s, c) = data.family.derivatives(y[i], predictors[i] + offsets[i]);
        (*value, scores[i], curvatures[i]) = (weights[i] * v, weights[i] * s, weights[i] * c);
    }
    let lanes = values.as_chunks::<8>().0.iter();
    lanes.fold([0.0; 8], |sum, v| std::array::from_fn(|k| sum[k] + v[k])).iter().sum()
}

impl<'a> Softmax<'a> {
    pub fn new(classes: usize, labels: &'a [usize], weights: Option<&'a [f64]>) -> Result<Self> {
        ensure_rows(labels.len(), &[weights])?;
        ensure(labels.iter().all(|&label| label < classes), "a label is no class")?;
        Ok(Self { classes, labels, weights })
    }
}

impl RowLikelihood for Softmax<'_> {
    fn rows(&self) -> usize {
        self.labels.len()
    }

    fn outputs(&self) -> usize {
        self.classes
    }

    fn evaluate(&self, rows: Range<usize>, eta: &[f64], s: &mut [f64], c: &mut [f64]) -> f64 {
        let k = self.classes;
        let data = self.labels[rows.clone()].iter().zip(weights_of(self.weights, &rows));
        let outputs = row_outputs(k, s, c);
        let mut value = 0.0;
        for ((eta, (&label, &weight)), (p, curvature)) in eta.chunks(k).zip(data).zip(outputs) {
            let largest = eta.iter().copied().fold(f64::MIN, f64::max);
            p.iter_mut().zip(eta).for_each(|(p, eta)| *p = exp(eta - largest));
            let total: f64 = p.iter().sum();
            p.iter_mut().for_each(|p| *p /= total);
            value += weight * (eta[label] - largest - total.ln());
            for a in 0..k.min(curvature.len()) {
                let row = &mut curvature[pair_index(k, a, a)..];
                row.iter_mut().zip(&p[a..]).for_each(|(out, other)| *out = -weight * p[a] * other);
                row[0] += weight * p[a];
            }
            p.iter_mut().for_each(|p| *p *= -weight);
            p[label] += weight;
        }
        value
    }
}

impl<'a> Given<'a> {
    pub fn new(scores: &'a [f64], curvatures: &'a [f64]) -> Result<Self> {
        ensure_rows(scores.len(), &[Some(curvatures)])?;
        Ok(Self { scores, curvatures })
    }
}

impl RowLikelihood for Given<'_> {
    fn rows(&self) -> usize {
        self.scores.len()
    }

    fn evaluate(&self, rows: Range<usize>, _: &[f64], s: &mut [f64], c: &mut [f64]) -> f64 {
        s.copy_from_slice(&self.scores[rows.clone()]);
        c.copy_from_slice(&self.curvatures[rows]);
        0.0
    }
}
