//! Elementary functions without branches or calls, so that loops over them vectorise.

/// `exp(x)` within a few units in the last place. It saturates near 1e-308 and overflows to infinity.
#[inline(always)]
pub fn exp(x: f64) -> f64 {
    const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;
    const LN_2_HIGH: f64 = 6.931_471_803_691_238e-1;
    const LN_2_LOW: f64 = 1.908_214_929_270_587_7e-10;
    let x = x.clamp(-708.0, 710.0);
    let shifted = x * std::f64::consts::LOG2_E + ROUNDER;
    let k = shifted - ROUNDER;
    let r = (x - k * LN_2_HIGH) - k * LN_2_LOW;
    // Taylor's series in Estrin's order, which has a short chain of dependencies.
    let (r2, pair) = (r * r, |a: f64, b: f64| 1.0 / a + r * (1.0 / b));
    let r4 = r2 * r2;
    let low = pair(2.0, 6.0) + r2 * pair(24.0, 120.0);
    let middle = pair(720.0, 5040.0) + r2 * pair(40_320.0, 362_880.0);
    let high = pair(3_628_800.0, 39_916_800.0) + r2 * pair(479_001_600.0, 6_227_020_800.0);
    let series = 1.0 + (r + r2 * (low + r4 * (middle + r4 * high)));
    series * f64::from_bits(shifted.to_bits().wrapping_add(1023) << 52)
}

/// `ln(1 + x)` for `x` in [0, 1], by the series of the inverse hyperbolic tangent.
#[inline(always)]
pub fn ln_1p_unit(x: f64) -> f64 {
    let s = x / (2.0 + x);
    let (s2, mut even, mut odd) = (s * s, 0.0, 0.0);
    for k in (0..8).rev() {
        even = even * (s2 * s2) + 1.0 / f64::from(4 * k + 1);
        odd = odd * (s2 * s2) + 1.0 / f64::from(4 * k + 3);
    }
    2.0 * s * (even + s2 * odd)
}

/// `sum += factor * values`.
#[inline(always)]
pub fn add_scaled(sum: &mut [f64], factor: f64, values: &[f64]) {
    for (s, v) in sum.iter_mut().zip(values) {
        *s += factor * v;
    }
}

/// `add_scaled` for a length known at compile time, which becomes one vector operation.
#[inline(always)]
pub fn add_lanes<const N: usize>(sum: &mut [f64; N], factor: f64, values: [f64; N]) {
    let old = *sum;
    *sum = std::array::from_fn(|k| old[k] + factor * values[k]);
}

/// The four entries from `start` on.
#[inline(always)]
pub fn quad_at<T>(values: &mut [T], start: usize) -> &mut [T; 4] {
    values[start..start + 4].as_mut_array().expect("the slice has four entries")
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn exp_matches_the_standard_library(x in -700.0..700.0f64) {
            prop_assert!((exp(x) / x.exp() - 1.0).abs() < 1e-15);
        }

        #[test]
        fn ln_1p_matches_the_standard_library(x in 1e-300..1.0f64) {
            prop_assert!((ln_1p_unit(x) / x.ln_1p() - 1.0).abs() < 1e-15);
        }
    }

    #[test]
    fn exp_overflows_to_infinity_and_keeps_nan() {
        assert_eq!(exp(1e9), f64::INFINITY);
        assert!(exp(f64::NAN).is_nan());
    }
}
