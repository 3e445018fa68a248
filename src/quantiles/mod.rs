//! Distributions that are given by their quantile functions: Q(p) = g(q(p)).
//!
//! Each row's q is a broken line on a latent scale, with exponential tails. The common map g is a
//! broken line too, and its flat stretches are atoms. The result may be rounded to a lattice.

mod line;
mod measure;
mod pieces;

pub use line::Line;

use std::ops::Deref;
use std::sync::LazyLock;

use multiversion::multiversion;

use crate::error::{Result, ensure};
use crate::parallel::Workers;
use measure::Measure;
use pieces::{Crps, Piece};

const ROWS_PER_TASK: usize = 512;
/// A level this near to the top of a jump still belongs to the atom.
const ROUNDING: f64 = 1e-12;

#[derive(Clone, Copy)]
pub enum Query {
    Cdf,
    /// P(Y < y).
    CdfBefore,
    Ccdf,
    Icdf,
    /// That of the continuous part, before any rounding.
    LogDensity,
    Crps,
    /// The same without a lattice, for a map with many knots that is flat at both ends.
    ChainedCrps,
    /// The mean of (Y - y) to this power, 1 or 2.
    Moment(u8),
}

pub struct Curves<'a> {
    /// Rising levels from 0 to 1. Beyond them, tails hold too little mass to count in moments.
    pub levels: &'a [f64],
    /// For each level, where its latent quantile lies among a row's anchors, as a fraction.
    pub places: &'a [f64],
    /// Rows of rising anchors, and their length.
    pub anchors: (&'a [f64], usize),
    /// Each distribution mixes the anchors at its position with a share of the next ones.
    pub positions: &'a [u32],
    pub shares: &'a [f64],
    /// Empty, or for each row a shift and a factor that apply to its latent quantiles.
    pub moves: &'a [[f64; 2]],
    pub map: Line<'a>,
    /// The number of lattice points in a unit, or 0 for no rounding.
    pub lattice: f64,
}

impl Curves<'_> {
    /// Writes `out[row, k]`, the answer at `point(row, k)`.
    pub fn answer(
        &self,
        query: Query,
        point: &(dyn Fn(usize, usize) -> f64 + Sync),
        out: &mut [f64],
        workers: Workers,
    ) -> Result<()> {
        let (rows, (anchors, width)) = (self.positions.len(), self.anchors);
        let fits = self.levels.len() == self.places.len() && self.levels.len().min(width) > 1;
        let mut mixtures = self.positions.iter().zip(self.shares);
        let inside = mixtures
            .all(|(&p, &s)| (p as usize + 1 + usize::from(s > 0.0)) * width <= anchors.len());
        ensure(fits && inside && self.shares.len() == rows, "the quantile curves are malformed")?;
        let Some(count) = out.len().checked_div(rows).filter(|&k| k > 0) else { return Ok(()) };
        let tasks = out.chunks_mut(ROWS_PER_TASK * count).enumerate();
        let measure = LazyLock::new(|| Measure::new(self.map));
        workers.map_with(tasks, Vec::new, |knots, (task, out)| {
            for (row, out) in (task * ROWS_PER_TASK..).zip(out.chunks_mut(count)) {
                if matches!(query, Query::Crps | Query::ChainedCrps | Query::Moment(_)) {
                    knots.clear();
                    knots.extend((0..self.levels.len()).map(|k| self.knot(row, k)));
                }
                for (k, out) in out.iter_mut().enumerate() {
                    *out = self.one(query, row, point(row, k), knots, &measure);
                }
            }
        })?;
        Ok(())
    }

    fn one<'m>(
        &self,
        query: Query,
        row: usize,
        at: f64,
        knots: &[f64],
        measure: &impl Deref<Target = Measure<'m>>,
    ) -> f64 {
        match query {
            Query::Cdf => self.sides(row, at, false).0,
            Query::CdfBefore => self.sides(row, at, true).0,
            Query::Ccdf => self.sides(row, at, false).1,
            Query::Icdf => {
                pieces::rounded(self.map.at(self.latent_quantile(row, at)), self.lattice)
            }
            Query::LogDensity => self.log_density(row, at),
            Query::Crps => fold(
                self,
                knots,
                Crps::new(at),
                #[inline(always)]
                |sum, piece| sum.with(piece),
            )
            .score(),
            Query::ChainedCrps => {
                measure.crps(knots.iter().copied().zip(self.levels.iter().copied()), at)
            }
            Query::Moment(1) => fold(self, knots, 0.0, |sum, piece| sum + piece.offset(at)),
            Query::Moment(_) => fold(self, knots, 0.0, |sum, piece| sum + piece.square(at)),
        }
    }

    /// The latent quantile at level number `k`.
    #[inline(always)]
    fn knot(&self, row: usize, k: usize) -> f64 {
        let ((anchors, width), place) = (self.anchors, self.places[k]);
        let first = (place as usize).min(width - 2);
        let along =
            |start: usize| between(anchors[start], anchors[start + 1], place - first as f64);
        let (start, share) = (self.positions[row] as usize * width + first, self.shares[row]);
        let own = along(start);
        let mixed = if share > 0.0 { between(own, along(start + width), share) } else { own };
        self.moves.get(row).map_or(mixed, |[shift, factor]| shift + factor * mixed)
    }

    /// The latent edge of the lower or the upper tail, its mass, and its mean length.
    fn tail(&self, row: usize, is_upper: bool) -> (f64, f64, f64) {
        let last = self.levels.len() - 1;
        let [edge, inner] = if is_upper { [last, last - 1] } else { [0, 1] };
        let [mass, more] = [edge, inner].map(|k| (f64::from(is_upper) - self.levels[k]).abs());
        let (edge, inner) = (self.knot(row, edge), self.knot(row, inner));
        (edge, mass, (edge - inner).abs() / (more / mass).ln())
    }

    fn latent_quantile(&self, row: usize, p: f64) -> f64 {
        let (levels, last) = (self.levels, self.levels.len() - 1);
        if p < levels[0] || p > levels[last] {
            let (edge, mass, length) = self.tail(row, p > 0.5);
            let (beyond, sign) = if p > 0.5 { (1.0 - p, 1.0) } else { (p, -1.0) };
            return if length > 0.0 { edge + sign * length * (mass / beyond).ln() } else { edge };
        }
        let k = levels.partition_point(|&level| level < p * (1.0 - ROUNDING)).clamp(1, last);
        let way = (p - levels[k - 1]) / (levels[k] - levels[k - 1]);
        between(self.knot(row, k - 1), self.knot(row, k), way.min(1.0))
    }

    /// How many of a row's knots lie below `t`, or at it unless `is_strict`.
    fn count_below(&self, row: usize, t: f64, is_strict: bool) -> usize {
        let (mut low, mut high) = (0, self.levels.len());
        while low < high {
            let middle = (low + high) / 2;
            let knot = self.knot(row, middle);
            if knot < t || (knot == t && !is_strict) { low = middle + 1 } else { high = middle }
        }
        low
    }

    /// The mass up to `y`, or below it if `is_strict`, and the rest.
    fn sides(&self, row: usize, y: f64, is_strict: bool) -> (f64, f64) {
        let edge = pieces::edge_above(y, self.lattice, is_strict);
        let t = self.map.inverse(edge, is_strict || self.lattice > 0.0).0;
        let k = self.count_below(row, t, is_strict);
        if k == 0 || k == self.levels.len() {
            let (edge, mass, length) = self.tail(row, k > 0);
            let beyond = if length > 0.0 { mass * (-(t - edge).abs() / length).exp() } else { 0.0 };
            return if k == 0 { (beyond, 1.0 - beyond) } else { (1.0 - beyond, beyond) };
        }
        let (low, high) = (self.knot(row, k - 1), self.knot(row, k));
        let below = between(self.levels[k - 1], self.levels[k], (t - low) / (high - low));
        (below, 1.0 - below)
    }

    fn log_density(&self, row: usize, y: f64) -> f64 {
        let (t, stretch) = self.map.inverse(y, false);
        let k = self.count_below(row, t, false);
        let latent = if k == 0 || k == self.levels.len() {
            let (edge, mass, length) = self.tail(row, k > 0);
            if length == 0.0 {
                return f64::NEG_INFINITY;
            }
            (mass / length).ln() - (t - edge).abs() / length
        } else {
            let mass = self.levels[k] - self.levels[k - 1];
            (mass / (self.knot(row, k) - self.knot(row, k - 1))).ln()
        };
        latent + stretch.ln()
    }

    /// The pieces before any rounding.
    #[inline(always)]
    fn fold_unrounded<T>(&self, knots: &[f64], mut sum: T, add: impl Fn(T, Piece) -> T) -> T {
        let (map, last, mut low) = (self.map, knots.len() - 1, knots[0]);
        let (mut segment, mut below) = (map.segment(low), 0.0);
        let mut from = map.along(segment, low);
        for (k, (&knot, &level)) in knots.iter().zip(self.levels).enumerate().skip(1) {
            let (high, level) = (knot.max(low), if k == last { 1.0 } else { level });
            let mut mass = level - below;
            if map.end_of(segment) < high {
                let density = mass / (high - low);
                while map.end_of(segment) < high {
                    segment += 1;
                    let (end, to) = (map.x[segment], map.y[segment]);
                    sum = add(sum, Piece::uniform(density * (end - low), from, to));
                    (low, from) = (end, to);
                }
                mass = density * (high - low);
            }
            let to = map.along(segment, high);
            sum = add(sum, Piece::uniform(mass, from, to));
            (low, from, below) = (high, to, level);
        }
        sum
    }
}

/// Folds over the uniform pieces of the distribution with these latent knots, from the left.
#[multiversion(targets("x86_64+avx2"))]
fn fold<T>(curves: &Curves, knots: &[f64], start: T, add: impl Fn(T, Piece) -> T) -> T {
    match curves.lattice {
        0.0 => curves.fold_unrounded(knots, start, add),
        lattice => curves.fold_unrounded(
            knots,
            start,
            #[inline(always)]
            |sum, piece| piece.fold_rounded(lattice, sum, &add),
        ),
    }
}

/// Exact at both ends, so that an atom keeps its value.
fn between(from: f64, to: f64, way: f64) -> f64 {
    if way == 1.0 { to } else { from + way * (to - from) }
}
