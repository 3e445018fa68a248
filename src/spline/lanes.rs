//! A number for each of several rows, so that one vector operation serves them all.

use std::array::from_fn;
use std::ops::{Add, AddAssign, Mul};

#[derive(Clone, Copy)]
pub struct Lanes<const L: usize>(pub [f64; L]);

impl<const L: usize> Lanes<L> {
    pub const ZERO: Self = Self([0.0; L]);

    #[inline(always)]
    pub fn map(mut self, function: impl Fn(f64) -> f64) -> Self {
        for value in &mut self.0 {
            *value = function(*value);
        }
        self
    }

    #[inline(always)]
    pub fn zip(mut self, other: Self, function: impl Fn(f64, f64) -> f64) -> Self {
        for k in 0..L {
            self.0[k] = function(self.0[k], other.0[k]);
        }
        self
    }

    /// The greater of each pair, or ours if either is NaN.
    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        self.zip(other, |a, b| if b > a { b } else { a })
    }
}

/// Whether a condition holds in any lane. It has no early exit, so that it vectorises.
#[inline(always)]
pub fn any<const L: usize>(condition: impl Fn(usize) -> bool) -> bool {
    from_fn::<_, L, _>(condition).iter().fold(false, |found, holds| found | holds)
}

impl<const L: usize> From<f64> for Lanes<L> {
    #[inline(always)]
    fn from(value: f64) -> Self {
        Self([value; L])
    }
}

impl<const L: usize, T: Into<Self>> Add<T> for Lanes<L> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: T) -> Self {
        self.zip(other.into(), |a, b| a + b)
    }
}

impl<const L: usize, T: Into<Self>> AddAssign<T> for Lanes<L> {
    #[inline(always)]
    fn add_assign(&mut self, other: T) {
        *self = *self + other;
    }
}

impl<const L: usize, T: Into<Self>> Mul<T> for Lanes<L> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: T) -> Self {
        self.zip(other.into(), |a, b| a * b)
    }
}
