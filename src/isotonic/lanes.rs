//! Sums across the lanes of a vector.
//!
//! A vector has eight lanes, whatever the width of the CPU's registers. Functions and closures on
//! vectors must be inlined, or they are not compiled for the CPU that `dispatch!` has found.

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, mask64x8};

pub const LANES: usize = 8;

#[inline(always)]
pub fn load<S: Simd>(simd: S, values: &[f64], start: usize) -> f64x8<S> {
    f64x8::from_slice(simd, &values[start..start + LANES])
}

/// The first values, with zeros for those that are missing.
#[inline(always)]
pub fn padded<T: Copy + Default>(values: &[T]) -> [T; LANES] {
    match values.first_chunk() {
        Some(&chunk) => chunk,
        None => std::array::from_fn(|k| values.get(k).copied().unwrap_or_default()),
    }
}

/// The numbers after `start`.
#[inline(always)]
pub fn counting<S: Simd>(simd: S, start: usize) -> f64x8<S> {
    f64x8::load_array(simd, [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]) + f64::from(start as u32)
}

/// The sum from each lane to the last.
#[inline(always)]
pub fn tail_sums<S: Simd>(x: f64x8<S>) -> f64x8<S> {
    let x = x + x.shift_elements_left::<1>(0.0);
    let x = x + x.shift_elements_left::<2>(0.0);
    x + x.shift_elements_left::<4>(0.0)
}

/// A division of the lanes into segments, of which the first may go on from the vector before.
#[derive(Clone, Copy)]
pub struct Segments<S: Simd> {
    /// The lanes whose segment reaches back by 1, 2 and 4 lanes, and into the vector before.
    reaches: [mask64x8<S>; 4],
    ends: mask64x8<S>,
}

/// The bits of `Segments::reaches`, for each set of lanes that start a segment.
const REACHES: [[u8; 4]; 256] = {
    let (mut table, mut starts) = ([[0; 4]; 256], 0);
    while starts < 256 {
        let one = starts as u8;
        let two = one | one << 1;
        let four = two | two << 2;
        table[starts] = [!(one | 0b1), !(two | 0b11), !(four | 0b1111), !(four | four << 4)];
        starts += 1;
    }
    table
};

impl<S: Simd> Segments<S> {
    /// `ends` has a bit for each lane that ends a segment, and `before` is that of the last vector.
    #[inline(always)]
    pub fn new(simd: S, before: u8, ends: u8) -> Self {
        let bits = &REACHES[usize::from(ends << 1 | before >> 7)];
        let reaches =
            [mask(simd, bits[0]), mask(simd, bits[1]), mask(simd, bits[2]), mask(simd, bits[3])];
        Self { reaches, ends: mask(simd, ends) }
    }

    /// The sum of each lane's segment up to it. `carry` takes the last one to the next vector.
    #[inline(always)]
    pub fn scan(self, x: f64x8<S>, carry: &mut f64x8<S>) -> f64x8<S> {
        // Rotating is faster than shifting, and the lanes that wrap around are masked.
        let x = self.reaches[0].select(x + x.rotate_elements_right::<1>(), x);
        let x = self.reaches[1].select(x + x.rotate_elements_right::<2>(), x);
        let x = self.reaches[2].select(x + x.rotate_elements_right::<4>(), x);
        let x = self.reaches[3].select(x + *carry, x);
        *carry = f64x8::splat(x.simd, x[LANES - 1]);
        x
    }

    /// Writes the last lane of each segment from `out[start]` on, and any numbers after them.
    #[inline(always)]
    pub fn store_ends(self, x: f64x8<S>, out: &mut [f64], start: usize) {
        x.compress_merge(self.ends, x).store_slice(&mut out[start..start + LANES]);
    }
}

#[inline(always)]
pub fn mask<S: Simd>(simd: S, bits: u8) -> mask64x8<S> {
    mask64x8::from_bitmask(simd, bits.into())
}

/// Rounds a number from 0 to `u32::MAX`. Adding 2^52 leaves it in the low bits, which is faster
/// than a cast and vectorises.
#[inline(always)]
pub fn whole(x: f64) -> u32 {
    (x + (1u64 << 52) as f64).to_bits() as u32
}
