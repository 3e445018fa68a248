//! The elastic net with sign constraints, by coordinate descent (Friedman and others, 2010).

use crate::error::{Result, ensure};
use crate::parallel::Workers;

/// Descent ends once a sweep gains less than this share of the greatest gain that one column offers.
const TOLERANCE: f64 = 1e-9;
const MAX_SWEEPS: usize = 1000;

/// Minimises `b'Gb / 2 - c'b + l1 |b|_1 + l2 |b|^2 / 2`, starting from the given `coefficients`.
/// A coefficient may not have the opposite sign to its entry of `signs`.
pub fn descend(
    gram: &[f64],
    cross: &[f64],
    (l1, l2): (f64, f64),
    signs: &[f64],
    coefficients: &mut [f64],
    workers: Workers,
) -> Result<()> {
    let d = cross.len();
    let fits = gram.len() == d * d && signs.len() == d && coefficients.len() == d;
    ensure(fits && d > 0, "the shapes do not match")?;
    let enough = TOLERANCE * cross.iter().fold(0.0, |most: f64, c| most.max(c * c));
    let stays_zero =
        |j: usize, pull: f64| pull.abs() <= l1 || pull * signs[j] < 0.0 || gram[j * d + j] <= 0.0;
    // Sweeps visit only the columns that are in the fit or want to enter it.
    let mut is_active: Vec<bool> = coefficients.iter().map(|&b| b != 0.0).collect();
    for round in 0.. {
        let mut slopes = cross.to_vec();
        for (j, &b) in coefficients.iter().enumerate().filter(|(_, b)| **b != 0.0) {
            subtract(&mut slopes, &gram[j * d..], b);
        }
        let entering: Vec<usize> =
            (0..d).filter(|&j| !is_active[j] && !stays_zero(j, slopes[j])).collect();
        if round > 0 && entering.is_empty() {
            break;
        }
        entering.iter().for_each(|&j| is_active[j] = true);
        let active: Vec<usize> = (0..d).filter(|&j| is_active[j]).collect();
        let block: Vec<f64> =
            active.iter().flat_map(|&j| active.iter().map(move |&k| gram[j * d + k])).collect();
        let mut slopes: Vec<f64> = active.iter().map(|&j| slopes[j]).collect();
        for _ in 0..MAX_SWEEPS {
            workers.check()?;
            let mut gain = 0.0;
            for (k, &j) in active.iter().enumerate() {
                let (own, b) = (gram[j * d + j], coefficients[j]);
                let pull = slopes[k] + own * b;
                let new =
                    if stays_zero(j, pull) { 0.0 } else { (pull - l1.copysign(pull)) / (own + l2) };
                if new != b {
                    subtract(&mut slopes, &block[k * active.len()..], new - b);
                    coefficients[j] = new;
                    gain += (own + l2) * (new - b).powi(2);
                }
            }
            if gain <= enough {
                break;
            }
        }
    }
    Ok(())
}

fn subtract(slopes: &mut [f64], row: &[f64], step: f64) {
    slopes.iter_mut().zip(row).for_each(|(slope, g)| *slope -= step * g);
}
