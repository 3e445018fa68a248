//! The integral in the log-likelihoods of densities and hazards.
//!
//! A row's predictors are the coefficients of a spline in the response or in time. The row
//! contributes minus the integral of that spline's exponential, or minus the log of it.

use std::array::from_fn;
use std::ops::Range;

use multiversion::multiversion;

use super::derivatives::{RowLikelihood, pair_index, pairs};
use super::families::{ensure_rows, weights_of};
use super::lanes::Lanes;
use super::margin::Margin;
use super::math::exp;
use super::quadrature::{Accuracy, MAX_ORDER, Panel, Piece, Splitter, horner, rule_for, zoom};
use crate::error::{Result, ensure};
use crate::parallel::chunks;

/// This many rows are integrated side by side.
const ROWS: usize = 8;
type Rows = Lanes<ROWS>;
/// The exponent of a row that does not reach a cell.
const ABSENT: f64 = -300.0;

pub struct Integral<'a> {
    margin: &'a Margin,
    /// The limits of integration: one for each row, or one for all.
    from: &'a [f64],
    to: &'a [f64],
    weights: Option<&'a [f64]>,
    rows: usize,
    logarithm: bool,
}

impl<'a> Integral<'a> {
    pub fn new(
        margin: &'a Margin,
        (from, to): (&'a [f64], &'a [f64]),
        weights: Option<&'a [f64]>,
        rows: usize,
        logarithm: bool,
    ) -> Result<Self> {
        ensure(margin.order <= MAX_ORDER, "the degree is too high to integrate")?;
        let per_row = |limits: &'a [f64]| (limits.len() != 1).then_some(limits);
        ensure_rows(rows, &[per_row(from), per_row(to), weights])?;
        Ok(Self { margin, from, to, weights, rows, logarithm })
    }

    /// `N` bounds the coefficients of a piece, and `M` the powers whose integrals are needed.
    #[inline(always)]
    fn sum_rows<const N: usize, const M: usize>(
        &self,
        rows: Range<usize>,
        predictors: &[f64],
        scores: &mut [f64],
        curvatures: &mut [f64],
    ) -> f64 {
        let (margin, k) = (self.margin, self.margin.dimension);
        let log_range = (margin.ends().1 - margin.ends().0).ln();
        let (mut splitter, mut pieces, mut value) = (Splitter::default(), Vec::new(), 0.0);
        let weights = weights_of(self.weights, &rows);
        let wanted = if curvatures.is_empty() { 0 } else { pairs(k) };
        let [mut theta, mut first, mut second] = [k, k, wanted].map(|len| vec![Rows::ZERO; len]);
        for group in chunks(rows.len(), ROWS) {
            // The last row fills any lanes that are left.
            let own: [usize; ROWS] = from_fn(|lane| (group.start + lane).min(group.end - 1));
            for (lane, row) in own.into_iter().enumerate() {
                theta.iter_mut().zip(&predictors[row * k..]).for_each(|(t, &v)| t.0[lane] = v);
            }
            margin.log_masses::<N, ROWS>(&theta, &mut pieces);
            // Lengths count in units of the range, so that the panels do not depend on the unit.
            let level = match self.logarithm {
                true => splitter.peak(&pieces[1..margin.breaks.len()]),
                false => Rows::from(-log_range),
            };
            let [from, to] = [self.from, self.to].map(|limits| {
                Lanes(own.map(|row| limits[(rows.start + row).min(limits.len() - 1)]))
            });
            let earliest = from.0.into_iter().fold(f64::INFINITY, f64::min);
            let latest = to.0.into_iter().fold(earliest, f64::max);

            let mut mass = Rows::ZERO;
            first.fill(Rows::ZERO);
            second.fill(Rows::ZERO);
            for (cell, _, _) in margin.cells(earliest, latest) {
                let mut piece = pieces[cell];
                piece[0] += level * -1.0;
                let ends = (margin.within(cell, from), margin.within(cell, to));
                let moments = moments::<N, M>(&mut splitter, &piece, ends);
                mass += moments[0];
                add_basis_moments::<N, M>(margin, cell, &moments, &mut first, &mut second);
            }

            let mut factor = Lanes(own.map(|row| weights[row]));
            let mut values = factor * mass;
            if self.logarithm {
                values = factor * (mass.map(f64::ln) + level + log_range);
                let inverse = mass.map(f64::recip);
                for a in 0..k.min(second.len()) {
                    let mean = first[a] * inverse * -1.0;
                    for (sum, &other) in second[pair_index(k, a, a)..].iter_mut().zip(&first[a..]) {
                        *sum += mean * other;
                    }
                }
                factor = factor * inverse;
            }
            for (lane, row) in group.enumerate() {
                value -= values.0[lane];
                for (out, moment) in scores[row * k..].iter_mut().zip(&first) {
                    *out = -factor.0[lane] * moment.0[lane];
                }
                for (out, moment) in curvatures[row * wanted..].iter_mut().zip(&second) {
                    *out = factor.0[lane] * moment.0[lane];
                }
            }
        }
        value
    }
}

/// The integral of each power of a cell's coordinate times `exp(piece)`, between two `ends`.
#[inline(always)]
fn moments<const N: usize, const M: usize>(
    splitter: &mut Splitter,
    piece: &Piece<N, ROWS>,
    (from, to): (Rows, Rows),
) -> [Rows; M] {
    let (centre, radius) = ((from + to) * 0.5, to.zip(from, |b, a| 0.5 * (b - a)).max(Rows::ZERO));
    let mut stretched = zoom(piece, centre, radius);
    stretched[0] = stretched[0].zip(radius, |log, radius| if radius > 0.0 { log } else { ABSENT });
    let mut moments = [Rows::ZERO; M];
    splitter.start(Panel::WHOLE);
    while let Some((panel, local)) = splitter.next(&stretched, Accuracy::TOTAL) {
        let (nodes, weights) = rule_for(&local);
        let (centre, radius) = (centre + radius * panel.centre, radius * panel.radius);
        for (&node, &weight) in nodes.iter().zip(weights) {
            let place = centre + radius * node;
            let mut term = horner(&local, node).map(exp) * (radius * weight);
            for moment in &mut moments {
                *moment += term;
                term = term * place;
            }
        }
    }
    moments
}

/// Turns the moments of a cell's coordinate into those of its basis functions and their products.
#[inline(always)]
fn add_basis_moments<const N: usize, const M: usize>(
    margin: &Margin,
    cell: usize,
    moments: &[Rows; M],
    first: &mut [Rows],
    second: &mut [Rows],
) {
    let (offset, k) = (margin.first[cell], margin.dimension);
    for b in 0..margin.width {
        // The integrals of this function times each power.
        let (function, mut mixed) = (margin.function::<N>(cell, b), [Rows::ZERO; N]);
        for power in 0..=M - N {
            mixed[power] = dot(&function, &moments[power..]);
        }
        first[offset + b] += mixed[0];
        for a in 0..(b + 1).min(second.len()) {
            second[pair_index(k, offset + a, offset + b)] +=
                dot(&margin.function::<N>(cell, a), &mixed);
        }
    }
}

/// A zero coefficient also cancels the moment of a power that has overflowed.
#[inline(always)]
fn dot<const N: usize>(coefficients: &[f64; N], moments: &[Rows]) -> Rows {
    let mut sum = Rows::ZERO;
    for (&coefficient, &moment) in coefficients.iter().zip(moments) {
        if coefficient != 0.0 {
            sum += moment * coefficient;
        }
    }
    sum
}

impl RowLikelihood for Integral<'_> {
    fn rows(&self) -> usize {
        self.rows
    }

    fn outputs(&self) -> usize {
        self.margin.dimension
    }

    fn bandwidth(&self) -> usize {
        if self.logarithm { self.margin.dimension } else { self.margin.width }
    }

    fn evaluate(&self, rows: Range<usize>, theta: &[f64], s: &mut [f64], c: &mut [f64]) -> f64 {
        evaluate(self, rows, theta, s, c)
    }
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn evaluate(
    data: &Integral,
    rows: Range<usize>,
    theta: &[f64],
    s: &mut [f64],
    c: &mut [f64],
) -> f64 {
    match (data.margin.order <= 4, c.is_empty()) {
        (true, true) => data.sum_rows::<4, 4>(rows, theta, s, c),
        (true, false) => data.sum_rows::<4, 7>(rows, theta, s, c),
        _ => data.sum_rows::<MAX_ORDER, { 2 * MAX_ORDER - 1 }>(rows, theta, s, c),
    }
}
