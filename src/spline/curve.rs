//! Questions to the distributions whose log density, or log hazard, is a spline.

use multiversion::multiversion;

use super::lanes::Lanes;
use super::margin::Margin;
use super::math::exp;
use super::quadrature::{Accuracy, MAX_ORDER, NODES, Panel, Splitter, WEIGHTS, horner, total};
use crate::error::{Result, ensure};
use crate::parallel::Workers;

/// A survival curve is integrated in steps of this much cumulative hazard, until it has vanished.
const HAZARD_STEP: f64 = 4.0;
const VANISHED: f64 = 48.0;
/// Roughly how many answers make a task.
const TASK: usize = 2048;

#[derive(Clone, Copy, Debug)]
pub enum Query {
    /// The log density, or the log hazard.
    Log,
    /// The distribution function, or the cumulative hazard.
    Cumulative,
    /// The inverse of `Cumulative`.
    Inverse,
    /// The part of the CRPS that comes from thresholds in the core.
    Crps,
    /// The part of the first or second moment about the point that comes from the core. For a
    /// hazard it is taken by parts, as an integral of the survival curve.
    Moment(i32),
}

/// One distribution for each row of `theta`, on the interval `span`.
///
/// The core of a hazard is its span. The core of a density ends at the outer breaks: the rest of
/// the span stands in for tails of equal mass, whose shape the caller knows.
pub struct Curves<'a> {
    pub margin: &'a Margin,
    pub theta: &'a [f64],
    pub span: (f64, f64),
    pub is_density: bool,
}

impl Curves<'_> {
    /// Answers `query` at `point(row, k)`, writing all of one row's answers before the next.
    pub fn answer(
        &self,
        query: Query,
        point: &(dyn Fn(usize, usize) -> f64 + Sync),
        out: &mut [f64],
        workers: Workers,
    ) -> Result<()> {
        let rows = self.theta.len() / self.margin.dimension;
        ensure(self.margin.order <= MAX_ORDER, "the degree is too high to integrate")?;
        ensure(rows > 0 && !out.is_empty(), "there is nothing to answer")?;
        ensure(out.len().is_multiple_of(rows), "the result has a wrong size")?;
        let per_row = out.len() / rows;
        let size = TASK * per_row / (per_row + 8) + 1;
        let tasks = out.chunks_mut(size).enumerate();
        workers.map(tasks, |(task, out)| answer(self, query, point, task * size, per_row, out))?;
        Ok(())
    }
}

#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn answer(
    curves: &Curves,
    query: Query,
    point: &dyn Fn(usize, usize) -> f64,
    first: usize,
    per_row: usize,
    out: &mut [f64],
) {
    if curves.margin.order <= 4 {
        Curve::<4>::new(curves).fill(query, point, first, per_row, out);
    } else {
        Curve::<MAX_ORDER>::new(curves).fill(query, point, first, per_row, out);
    }
}

/// A stretch of the line on which one rule integrates the curve.
struct Leaf<const N: usize> {
    from: f64,
    to: f64,
    /// The log of the curve times `radius`, in a coordinate with this centre and radius.
    piece: [f64; N],
    centre: f64,
    radius: f64,
    before: f64,
    after: f64,
}

impl<const N: usize> Leaf<N> {
    #[inline(always)]
    fn coordinate(&self, x: f64) -> f64 {
        (x - self.centre) / self.radius
    }

    #[inline(always)]
    fn mass_to(&self, t: f64) -> f64 {
        total(Panel::between(self.coordinate(self.from), t).masses(&self.piece).1)
    }

    #[inline(always)]
    fn cumulative(&self, x: f64) -> f64 {
        if x >= self.to {
            return self.after;
        }
        (self.before + self.mass_to(self.coordinate(x))).min(self.after)
    }

    /// Newton's method, falling back on bisection.
    #[inline(always)]
    fn inverse(&self, target: f64) -> f64 {
        let (mut low, mut high) = (self.coordinate(self.from), self.coordinate(self.to));
        let (wanted, tolerance) = (target - self.before, 1e-8 * (high - low));
        let mut t = low + (high - low) * (wanted / (self.after - self.before));
        for _ in 0..100 {
            let excess = self.mass_to(t) - wanted;
            (low, high) = if excess > 0.0 { (low, t) } else { (t, high) };
            let step = excess / exp(horner(&self.piece, t));
            t -= step;
            if step.abs() <= tolerance {
                break;
            }
            t = if low < t && t < high { t } else { low.midpoint(high) };
        }
        (self.centre + self.radius * t).max(self.from).min(self.to)
    }
}

/// One row's curve, cut into leaves.
struct Curve<'a, const N: usize> {
    curves: &'a Curves<'a>,
    splitter: Splitter,
    leaves: Vec<Leaf<N>>,
    theta: Vec<Lanes<1>>,
    /// The log of the curve times the length, in each cell.
    pieces: Vec<[Lanes<1>; N]>,
    /// For a density the total mass of the leaves, and the log of the normalising constant.
    mass: f64,
    log_normaliser: f64,
}

impl<'a, const N: usize> Curve<'a, N> {
    #[inline(always)]
    fn new(curves: &'a Curves<'a>) -> Self {
        let (splitter, leaves, theta, pieces) = Default::default();
        Self { curves, splitter, leaves, theta, pieces, mass: 1.0, log_normaliser: 0.0 }
    }

    #[inline(always)]
    fn fill(
        mut self,
        query: Query,
        point: &dyn Fn(usize, usize) -> f64,
        first: usize,
        per_row: usize,
        out: &mut [f64],
    ) {
        for (at, out) in (first..).zip(out) {
            let (row, k) = (at / per_row, at % per_row);
            if at == first || k == 0 {
                self.load(row);
            }
            let x = point(row, k);
            *out = match query {
                Query::Log => self.log(x),
                Query::Cumulative => self.cumulative(x) / self.mass,
                Query::Inverse => self.inverse(x * self.mass),
                Query::Crps | Query::Moment(_) => self.integral(query, x),
            };
        }
    }

    #[inline(always)]
    fn load(&mut self, row: usize) {
        let &Curves { margin, span, is_density, .. } = self.curves;
        let theta = &self.curves.theta[row * margin.dimension..][..margin.dimension];
        if self.theta.iter().map(|lanes| &lanes.0[0]).eq(theta) {
            return;
        }
        self.theta.clear();
        self.theta.extend(theta.iter().map(|&value| Lanes([value])));
        margin.log_masses(&self.theta, &mut self.pieces);
        let (range, bounded) = (margin.ends().1 - margin.ends().0, 1..margin.breaks.len());
        let level =
            if is_density { self.splitter.peak(&self.pieces[bounded]).0[0] } else { -range.ln() };
        let mut sum = 0.0;
        self.leaves.clear();
        for (cell, from, to) in margin.cells(span.0, span.1) {
            let (centre, radius) = margin.frames[cell];
            let mut lanes = self.pieces[cell];
            lanes[0] += -level;
            let piece = lanes.map(|coefficient| coefficient.0[0]);
            let (left, right) = (margin.coordinate(cell, from), margin.coordinate(cell, to));
            self.splitter.start(Panel::between(left, right));
            while let Some((panel, _)) = self.splitter.next(&lanes, Accuracy::PARTIAL) {
                // The ends of a cell are kept exact, since queries often fall on them.
                let end = |side: f64, limit: f64, exact: f64| {
                    let t = panel.centre + side * panel.radius;
                    if (t - limit).abs() < panel.radius { exact } else { centre + radius * t }
                };
                let (from, to) = (end(-1.0, left, from), end(1.0, right, to));
                let before = sum;
                let mut leaf = Leaf { from, to, piece, centre, radius, before, after: sum };
                sum += leaf.mass_to(leaf.coordinate(to));
                leaf.after = sum;
                self.leaves.push(leaf);
            }
        }
        if is_density {
            (self.mass, self.log_normaliser) = (sum, sum.ln() + level + range.ln());
        }
    }

    #[inline(always)]
    fn log(&self, x: f64) -> f64 {
        let (cell, t) = self.curves.margin.locate(x);
        horner(&self.curves.margin.piece::<N, 1>(cell, &self.theta), t).0[0] - self.log_normaliser
    }

    #[inline(always)]
    fn cumulative(&self, x: f64) -> f64 {
        match self.leaves.partition_point(|leaf| leaf.from < x) {
            0 => 0.0,
            count => self.leaves[count - 1].cumulative(x),
        }
    }

    #[inline(always)]
    fn inverse(&self, target: f64) -> f64 {
        match self.leaves.get(self.leaves.partition_point(|leaf| leaf.after < target)) {
            _ if target <= 0.0 => self.curves.span.0,
            Some(leaf) => leaf.inverse(target),
            None => self.curves.span.1,
        }
    }

    /// The distribution function, given the integral of the curve.
    #[inline(always)]
    fn probability(&self, cumulative: f64) -> f64 {
        if self.curves.is_density { cumulative / self.mass } else { 1.0 - exp(-cumulative) }
    }

    /// The CRPS at `y`, or a moment about `y`, over the core.
    #[inline(always)]
    fn integral(&self, query: Query, y: f64) -> f64 {
        let is_density = self.curves.is_density;
        let (mut at, end) = if is_density { self.curves.margin.ends() } else { self.curves.span };
        let (mut sum, mut reached) = (0.0, 0.0);
        for leaf in &self.leaves {
            let is_alive = |reached: f64| is_density || reached < VANISHED;
            if leaf.from >= end || !is_alive(reached) {
                break;
            }
            sum += self.gap(query, y, at, leaf.from.max(at), reached);
            at = at.max(leaf.from);
            while at < leaf.to && is_alive(reached) {
                let (mut to, mut next) = (leaf.to, leaf.after);
                if !is_density && next > reached + HAZARD_STEP {
                    next = reached + HAZARD_STEP;
                    to = leaf.inverse(next).max(at);
                }
                if matches!(query, Query::Crps) && at < y && y < to {
                    (to, next) = (y, leaf.cumulative(y));
                }
                sum += self.stretch(leaf, query, y, at, to);
                (at, reached) = (to, next);
            }
            reached = reached.max(leaf.before);
        }
        sum + self.gap(query, y, at, end, reached)
    }

    /// `stretch` where the curve has no mass to speak of.
    #[inline(always)]
    fn gap(&self, query: Query, y: f64, from: f64, to: f64, cumulative: f64) -> f64 {
        let (p, cut) = (self.probability(cumulative), y.max(from).min(to));
        match query {
            Query::Moment(_) if self.curves.is_density => 0.0,
            Query::Moment(power) => (1.0 - p) * ((to - y).powi(power) - (from - y).powi(power)),
            _ => p * p * (cut - from) + (1.0 - p) * (1.0 - p) * (to - cut),
        }
    }

    #[inline(always)]
    fn stretch(&self, leaf: &Leaf<N>, query: Query, y: f64, from: f64, to: f64) -> f64 {
        let panel = Panel::between(leaf.coordinate(from), leaf.coordinate(to));
        let (nodes, masses) = panel.masses(&leaf.piece);
        let mut sum = 0.0;
        for k in 0..NODES.len() {
            let offset = leaf.centre - y + leaf.radius * nodes[k];
            if let Query::Moment(power) = query
                && self.curves.is_density
            {
                sum += masses[k] / self.mass * if power == 1 { offset } else { offset * offset };
                continue;
            }
            let p = self.probability(leaf.before + leaf.mass_to(nodes[k]));
            let height = match query {
                Query::Moment(power) => (1.0 - p) * if power == 1 { 1.0 } else { 2.0 * offset },
                _ => (p - f64::from(y <= from)).powi(2),
            };
            sum += 0.5 * (to - from) * WEIGHTS[k] * height;
        }
        sum
    }
}
