//! Integrals of the exponential of a polynomial, to about 12 digits however sharp its peak.
//!
//! An interval is halved until the polynomial varies little enough on each panel for a 16-point
//! Gauss-Legendre rule. Panels far below the level of interest are dropped. The polynomials of
//! several rows may share their panels, each in its own lane.

use std::ops::{Add, Mul};

use super::lanes::{Lanes, any};
use super::math::exp;

const HALF_NODES: [f64; 8] = [
    0.09501250983763744,
    0.2816035507792589,
    0.45801677765722737,
    0.6178762444026438,
    0.755404408355003,
    0.8656312023878318,
    0.9445750230732326,
    0.9894009349916499,
];
const HALF_WEIGHTS: [f64; 8] = [
    0.18945061045506864,
    0.18260341504492364,
    0.16915651939500265,
    0.1495959888165767,
    0.12462897125553407,
    0.0951585116824926,
    0.062253523938647456,
    0.027152459411754176,
];
pub const NODES: [f64; 16] = mirrored(HALF_NODES, -1.0);
pub const WEIGHTS: [f64; 16] = mirrored(HALF_WEIGHTS, 1.0);
/// A rule of half as many points, for the panels on which the polynomial is nearly straight.
const FEW_NODES: [f64; 8] = mirrored(
    [0.18343464249564978, 0.525532409916329, 0.7966664774136267, 0.9602898564975362],
    -1.0,
);
const FEW_WEIGHTS: [f64; 8] = mirrored(
    [0.36268378337836166, 0.3137066458778869, 0.22238103445337443, 0.10122853629037706],
    1.0,
);

/// The most coefficients that a piece may have.
pub const MAX_ORDER: usize = 16;
/// Above this the exponential counts as infinite.
const OVERFLOW: f64 = 710.0;
/// Past this size, a coefficient's rounding error would swamp the integral.
const HUGE: f64 = 1e15;

const fn mirrored<const H: usize, const N: usize>(half: [f64; H], sign: f64) -> [f64; N] {
    let (mut full, mut k) = ([0.0; N], 0);
    while k < H {
        (full[H - 1 - k], full[H + k]) = (sign * half[k], half[k]);
        k += 1;
    }
    full
}

/// The coefficients of a polynomial, from the constant up, in each lane.
pub type Piece<const N: usize, const L: usize> = [Lanes<L>; N];

/// How finely to split.
#[derive(Clone, Copy)]
pub struct Accuracy {
    /// How much the exponent may vary on a panel, and how much more for each unit that it lies low.
    pub variation: f64,
    pub leniency: f64,
    /// Below this the exponential counts as zero.
    pub negligible: f64,
}

impl Accuracy {
    /// For whole integrals of a size near one.
    pub const TOTAL: Self = Self { variation: 13.0, leniency: 1.0, negligible: -45.0 };
    /// So that the error of a partial integral never undoes its growth, even far in a tail.
    pub const PARTIAL: Self = Self { variation: 6.0, leniency: 0.0, negligible: -100.0 };
}

/// An interval in a cell's coordinate.
#[derive(Clone, Copy)]
pub struct Panel {
    pub centre: f64,
    pub radius: f64,
}

impl Panel {
    pub const WHOLE: Self = Self { centre: 0.0, radius: 1.0 };

    #[inline(always)]
    pub fn between(from: f64, to: f64) -> Self {
        Self { centre: 0.5 * (from + to), radius: 0.5 * (to - from) }
    }

    #[inline(always)]
    fn half(self, side: f64) -> Self {
        Self { centre: self.centre + 0.5 * side * self.radius, radius: 0.5 * self.radius }
    }

    /// The nodes, and `exp(piece)` times the weight at each.
    #[inline(always)]
    pub fn masses<const N: usize>(self, piece: &[f64; N]) -> ([f64; 16], [f64; 16]) {
        let (mut nodes, mut masses) = ([0.0; 16], [0.0; 16]);
        for k in 0..16 {
            nodes[k] = self.centre + self.radius * NODES[k];
            masses[k] = self.radius * WEIGHTS[k] * exp(horner(piece, nodes[k]));
        }
        (nodes, masses)
    }
}

/// The piece as a polynomial in a coordinate that runs from -1 to 1 across a panel.
#[inline(always)]
pub fn zoom<const N: usize, const L: usize>(
    piece: &Piece<N, L>,
    centre: Lanes<L>,
    radius: Lanes<L>,
) -> Piece<N, L> {
    let (mut local, mut scale) = (*piece, Lanes::from(1.0));
    for done in 0..N {
        for k in (done..N - 1).rev() {
            local[k] += centre * local[k + 1];
        }
        // A constant may span a panel so wide that powers of its radius overflow.
        local[done] = local[done].zip(scale, |c, scale| if c == 0.0 { 0.0 } else { c * scale });
        scale = scale * radius;
    }
    local
}

#[inline(always)]
pub fn horner<T, const N: usize>(piece: &[T; N], t: f64) -> T
where
    T: Copy + Add<Output = T> + Mul<f64, Output = T>,
{
    let mut sum = piece[N - 1];
    for k in (0..N - 1).rev() {
        sum = sum * t + piece[k];
    }
    sum
}

#[inline(always)]
pub fn total(values: [f64; 16]) -> f64 {
    let eight: [f64; 8] = std::array::from_fn(|k| values[k] + values[k + 8]);
    let four: [f64; 4] = std::array::from_fn(|k| eight[k] + eight[k + 4]);
    (four[0] + four[2]) + (four[1] + four[3])
}

/// How far a zoomed piece can stray from its central value, with each power `growth` times dearer.
#[inline(always)]
fn variation<const N: usize, const L: usize>(local: &Piece<N, L>, growth: f64) -> Lanes<L> {
    let mut sum = Lanes::ZERO;
    for k in (1..N).rev() {
        sum = sum * growth + local[k].map(f64::abs);
    }
    sum
}

/// The nodes and weights that integrate the exponential of a zoomed piece to 12 digits of one.
#[inline(always)]
pub fn rule_for<const N: usize, const L: usize>(
    local: &Piece<N, L>,
) -> (&'static [f64], &'static [f64]) {
    let top = local[0] + variation(local, 1.0);
    // The rule's error goes as the 16th power of the variation, or more slowly.
    let limit = top.map(|top| 2.2 + 0.14 * (-top).max(0.0));
    let bent = variation(local, 5.5);
    if any::<L>(|k| bent.0[k] > limit.0[k]) {
        (&NODES, &WEIGHTS)
    } else {
        (&FEW_NODES, &FEW_WEIGHTS)
    }
}

/// Reusable room for the panels that wait their turn.
#[derive(Default)]
pub struct Splitter {
    waiting: Vec<Panel>,
}

impl Splitter {
    #[inline(always)]
    pub fn start(&mut self, whole: Panel) {
        self.waiting.clear();
        self.waiting.push(whole);
    }

    /// The next panel from the left on which `piece` varies little enough, and its zoom there.
    #[inline(always)]
    pub fn next<const N: usize, const L: usize>(
        &mut self,
        piece: &Piece<N, L>,
        accuracy: Accuracy,
    ) -> Option<(Panel, Piece<N, L>)> {
        while let Some(panel) = self.waiting.pop() {
            let local = zoom(piece, panel.centre.into(), panel.radius.into());
            // The rule's error grows faster with the higher powers.
            let (reach, bent) = (variation(&local, 1.0), variation(&local, 2.8));
            let top = local[0] + reach;
            let is_negligible = |k: usize| top.0[k] < accuracy.negligible;
            let limit =
                top.map(|top| accuracy.variation + accuracy.leniency * (-4.0 - top).max(0.0));
            let is_rough = |k: usize| {
                (bent.0[k] > limit.0[k]) & (reach.0[k] < HUGE) & (local[0].0[k] < OVERFLOW)
            };
            if any::<L>(|k| is_rough(k) & !is_negligible(k)) {
                self.waiting.extend([panel.half(1.0), panel.half(-1.0)]);
            } else if any::<L>(|k| !is_negligible(k)) {
                return Some((panel, local));
            }
        }
        None
    }

    /// A value that one of the pieces takes, and that none exceeds by over 20. NaN in all lanes if
    /// any is too steep.
    #[inline(always)]
    pub fn peak<const N: usize, const L: usize>(&mut self, pieces: &[Piece<N, L>]) -> Lanes<L> {
        let (mut best, mut sizes) = (Lanes::from(f64::NEG_INFINITY), Lanes::<L>::ZERO);
        for piece in pieces {
            best = best.max(piece[0]);
            sizes += piece[0].map(f64::abs) + variation(piece, 1.0);
        }
        if !sizes.0.iter().all(|&size| size < HUGE) {
            return f64::NAN.into();
        }
        for piece in pieces {
            self.start(Panel::WHOLE);
            while let Some(panel) = self.waiting.pop() {
                let local = zoom(piece, panel.centre.into(), panel.radius.into());
                best = best.max(local[0]);
                let top = local[0] + variation(&local, 1.0);
                if any::<L>(|k| top.0[k] > best.0[k] + 20.0) {
                    self.waiting.extend([panel.half(1.0), panel.half(-1.0)]);
                }
            }
        }
        best
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn a_narrow_normal_density_integrates_to_one(mean in -0.5..0.5f64, sd in 0.003..0.05f64) {
            let precision = 1.0 / (sd * sd);
            let height = -(sd * std::f64::consts::TAU.sqrt()).ln();
            let piece = [height - 0.5 * mean * mean * precision, mean * precision, -0.5 * precision];
            let mut splitter = Splitter::default();
            splitter.start(Panel::WHOLE);
            let lanes = piece.map(Lanes::<1>::from);
            let panels = std::iter::from_fn(|| splitter.next(&lanes, Accuracy::TOTAL));
            let mass: f64 = panels.map(|(panel, _)| total(panel.masses(&piece).1)).sum();
            prop_assert!((mass - 1.0).abs() < 1e-10);
        }

        #[test]
        fn the_short_rule_is_taken_only_where_it_agrees_with_the_long_one(
            level in -40.0..0.0f64, a in -4.0..4.0f64, b in -0.7..0.7f64, c in -0.15..0.15f64,
        ) {
            let piece = [level, a, b, c];
            let (nodes, weights) = rule_for(&piece.map(Lanes::<1>::from));
            let terms = nodes.iter().zip(weights).map(|(&t, w)| w * horner(&piece, t).exp());
            prop_assert!((terms.sum::<f64>() - total(Panel::WHOLE.masses(&piece).1)).abs() < 1e-11);
        }
    }
}
