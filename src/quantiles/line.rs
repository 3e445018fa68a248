//! A rising broken line that may be flat or jump, and goes on beyond its ends.

use super::between;
use crate::error::{Result, ensure};

#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub(super) x: &'a [f64],
    pub(super) y: &'a [f64],
}

impl<'a> Line<'a> {
    pub fn new(x: &'a [f64], y: &'a [f64]) -> Result<Self> {
        let n = x.len();
        let fits = n > 1 && y.len() == n && x[0] < x[1] && x[n - 2] < x[n - 1];
        ensure(fits && x.is_sorted() && y.is_sorted(), "the broken line must rise")?;
        Ok(Self { x, y })
    }

    /// The segment that holds `x`. At a jump it is the lower one.
    pub(super) fn segment(&self, x: f64) -> usize {
        self.x[1..self.x.len() - 1].partition_point(|&knot| knot < x)
    }

    pub(super) fn end_of(&self, segment: usize) -> f64 {
        if segment + 2 < self.x.len() { self.x[segment + 1] } else { f64::INFINITY }
    }

    pub(super) fn along(&self, k: usize, x: f64) -> f64 {
        let (low, high) = (self.y[k], self.y[k + 1]);
        if low == high {
            low
        } else {
            between(low, high, (x - self.x[k]) / (self.x[k + 1] - self.x[k]))
        }
    }

    pub(super) fn at(&self, x: f64) -> f64 {
        self.along(self.segment(x), x)
    }

    /// The greatest x with a value up to `y`, or below it if `is_strict`, and the slope dx / dy.
    pub(super) fn inverse(&self, y: f64, is_strict: bool) -> (f64, f64) {
        let is_passed = |&knot: &f64| knot < y || (knot == y && !is_strict);
        let k = self.y[1..self.y.len() - 1].partition_point(is_passed);
        let (low, rise) = (self.y[k], self.y[k + 1] - self.y[k]);
        if rise == 0.0 {
            return (if is_passed(&low) { f64::INFINITY } else { f64::NEG_INFINITY }, 0.0);
        }
        (between(self.x[k], self.x[k + 1], (y - low) / rise), (self.x[k + 1] - self.x[k]) / rise)
    }
}
