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

use crate::error::{Result, ensure};
use crate::parallel::Workers;
use measure::Measure;
use pieces::Piece;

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
        workers.map_with(tasks, Vec::new, |pieces, (task, out)| {
            for (row, out) in (task * ROWS_PER_TASK..).zip(out.chunks_mut(count)) {
                if matches!(query, Query::Crps | Query::Moment(_)) {
                    self.cut(row, pieces);
                }
                for (k, out) in out.iter_mut().enumerate() {
                    *out = self.one(query, row, point(row, k), pieces, &measure);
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
        pieces: &[Piece],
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
            Query::Crps => pieces::crps(pieces, at),
            Query::ChainedCrps => measure.crps(
                self.levels.iter().enumerate().map(|(k, &level)| (self.knot(row, k), level)),
                at,
            ),
            Query::Moment(power) => pieces.iter().map(|piece| piece.moment(power, at)).sum(),
        }
    }

    /// The latent quantile at level number `k`.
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

    /// Cuts a row's distribution into uniform pieces, from left to right.
    fn cut(&self, row: usize, pieces: &mut Vec<Piece>) {
        pieces.clear();
        let (last, mut low) = (self.levels.len() - 1, self.knot(row, 0));
        let mut segment = self.map.segment(low);
        for k in 1..=last {
            let top = if k == last { 1.0 } else { self.levels[k] };
            let mass = top - if k == 1 { 0.0 } else { self.levels[k - 1] };
            let (high, mut start) = (self.knot(row, k).max(low), low);
            let density = mass / (high - low);
            loop {
                let end = high.min(self.map.end_of(segment));
                let mass = if high > low { density * (end - start) } else { mass };
                if mass > 0.0 {
                    let [from, to] = [start, end].map(|t| self.map.along(segment, t));
                    pieces::push(pieces, mass, from, to, self.lattice);
                }
                if end >= high {
                    break;
                }
                (start, segment) = (end, segment + 1);
            }
            low = high;
        }
    }
}

/// Exact at both ends, so that an atom keeps its value.
fn between(from: f64, to: f64, way: f64) -> f64 {
    if way == 1.0 { to } else { from + way * (to - from) }
}
