//! Weighted means of indicators, compared without rounding.
//!
//! Indicators tie all the time, and the sweep ends only if it resolves every tie in the same way.

use std::cmp::Ordering;
use std::ops::{Add, Sub};

use crate::error::{Result, ensure};

/// Values that differ by more than this are in the order of their shares.
pub const CLEARLY: f64 = 1e-14;
/// With sums of this many bits, the cross products of two close shares differ by under 2^127.
const SUM_BITS: i32 = 85;

/// The weight of the ones among some rows, and that of all of them.
#[derive(Clone, Copy, Default)]
pub struct Share {
    pub ones: u128,
    pub total: u128,
}

impl Share {
    #[inline(always)]
    pub fn value(self) -> f64 {
        // Both halves convert exactly, and faster than a u128 does.
        let float = |x: u128| {
            ((x >> 40) as i64 as f64) * (1u64 << 40) as f64 + (x as i64 & ((1 << 40) - 1)) as f64
        };
        float(self.ones) / float(self.total)
    }

    /// The exact order of two shares whose values are not `CLEARLY` apart.
    #[inline(always)]
    pub fn compare_close(self, other: Self) -> Ordering {
        let (own, others) =
            (self.ones.wrapping_mul(other.total), other.ones.wrapping_mul(self.total));
        (own.wrapping_sub(others) as i128).cmp(&0)
    }
}

impl Add for Share {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { ones: self.ones + other.ones, total: self.total + other.total }
    }
}

impl Sub for Share {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { ones: self.ones - other.ones, total: self.total - other.total }
    }
}

/// The weights as positive multiples of about 2^-84 of their sum.
pub fn whole_weights(weights: &[f64]) -> Result<Vec<u128>> {
    let total: f64 = weights.iter().sum();
    let valid = total.is_normal() && weights.iter().all(|&w| w > 0.0);
    ensure(valid, "each row needs a positive weight, and their sum must be finite")?;
    let unit = f64::from_bits(total.to_bits() & f64::INFINITY.to_bits());
    Ok(weights.iter().map(|w| ((w / unit * 2f64.powi(SUM_BITS - 1)) as u128).max(1)).collect())
}
