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
    let subtract = |slopes: &mut [f64], j: usize, step: f64| {
        slopes.iter_mut().zip(&gram[j * d..]).for_each(|(slope, g)| *slope -= step * g);
    };
    let mut slopes = cross.to_vec();
    for (j, &b) in coefficients.iter().enumerate().filter(|(_, b)| **b != 0.0) {
        subtract(&mut slopes, j, b);
    }
    let enough = TOLERANCE * cross.iter().fold(0.0, |most: f64, c| most.max(c * c));
    for _ in 0..MAX_SWEEPS {
        workers.check()?;
        let mut gain = 0.0;
        for (j, b) in coefficients.iter_mut().enumerate() {
            let own = gram[j * d + j];
            let pull = slopes[j] + own * *b;
            let is_zero = pull.abs() <= l1 || pull * signs[j] < 0.0 || own <= 0.0;
            let step = if is_zero { -*b } else { (pull - l1.copysign(pull)) / (own + l2) - *b };
            if step != 0.0 {
                subtract(&mut slopes, j, step);
                *b += step;
                gain += (own + l2) * step * step;
            }
        }
        if gain <= enough {
            break;
        }
    }
    Ok(())
}
