//! A distribution as a row of uniform pieces, whose moments and CRPS have closed forms.

/// Uniform from `low` to `high`: on the interval, or on its lattice points if `step` is positive.
pub(super) struct Piece {
    mass: f64,
    low: f64,
    high: f64,
    step: f64,
}

/// The nearest lattice point. Dividing gives 0.3 where multiplying by 0.1 would not.
pub(super) fn rounded(y: f64, lattice: f64) -> f64 {
    if lattice > 0.0 { (y * lattice + 0.5).floor() / lattice } else { y }
}

/// The value below which all is rounded to at most `y`, or to less if `is_strict`.
pub(super) fn edge_above(y: f64, lattice: f64, is_strict: bool) -> f64 {
    if lattice == 0.0 || y.is_infinite() {
        return y;
    }
    // The slack lets 0.1 + 0.2 count as 0.3.
    let (steps, slack) = (y * lattice, 4.0 * f64::EPSILON * (y * lattice).abs());
    let point = if is_strict { (steps - slack).ceil() - 1.0 } else { (steps + slack).floor() };
    (point + 0.5) / lattice
}

impl Piece {
    pub fn uniform(mass: f64, low: f64, high: f64) -> Self {
        Self { mass, low, high, step: 0.0 }
    }

    /// Folds over the pieces that rounding to the `lattice` makes of this one.
    #[inline(always)]
    pub fn fold_rounded<T>(self, lattice: f64, mut sum: T, add: &impl Fn(T, Self) -> T) -> T {
        let Self { mass, low, high, .. } = self;
        let (first, last) = (rounded(low, lattice), rounded(high, lattice));
        if first >= last {
            return add(sum, Self::uniform(mass, first, last));
        }
        let (step, density) = (1.0 / lattice, mass / (high - low));
        let (head, tail) = (first + step / 2.0 - low, high - last + step / 2.0);
        sum = add(sum, Self::uniform(density * head, first, first));
        if last - first > 1.5 * step {
            let mass = density * (last - first - step);
            sum = add(sum, Self { mass, low: first + step, high: last - step, step });
        }
        add(sum, Self::uniform(density * tail, last, last))
    }

    /// Its part of the mean of Y - `centre`.
    pub fn offset(&self, centre: f64) -> f64 {
        self.mass * (self.low - centre + (self.high - self.low) / 2.0)
    }

    /// Its part of the mean square of Y - `centre`.
    pub fn square(&self, centre: f64) -> f64 {
        let width = self.high - self.low;
        let offset = self.low - centre + width / 2.0;
        self.mass * (offset * offset + width * (width + 2.0 * self.step) * (1.0 / 12.0))
    }

    /// The mean distance from `y`.
    #[inline(always)]
    fn distance(&self, y: f64) -> f64 {
        let (below, above, step) = (y - self.low, self.high - y, self.step);
        if below <= 0.0 || above <= 0.0 {
            return (below - above).abs() / 2.0;
        }
        if step == 0.0 {
            return (below * (below / (below + above)) + above * (above / (below + above))) / 2.0;
        }
        // The distances on each side form an arithmetic series.
        let (count, total) = ((below / step).floor() + 1.0, (below + above) / step + 1.0);
        let near = below - (count - 1.0) * step;
        (count * (below + near) + (total - count) * (above + step - near)) / (2.0 * total)
    }

    /// The mean distance between two independent draws.
    fn mean_difference(&self) -> f64 {
        let width = self.high - self.low;
        let ratio =
            if self.step > 0.0 { (width + 2.0 * self.step) / (width + self.step) } else { 1.0 };
        width * ratio * (1.0 / 3.0)
    }
}

/// E|Y - y| - E|Y - Y'| / 2, summed over pieces in rising order.
pub(super) struct Crps {
    y: f64,
    below: f64,
    sum: f64,
}

impl Crps {
    pub fn new(y: f64) -> Self {
        Self { y, below: 0.0, sum: 0.0 }
    }

    #[inline(always)]
    pub fn with(self, piece: Piece) -> Self {
        let Self { y, below, sum } = self;
        let between = piece.offset(y) * (2.0 * below + piece.mass - 1.0);
        let within = piece.mass * piece.mean_difference() / 2.0;
        let own = piece.mass * (piece.distance(y) - within) - between;
        Self { y, below: below + piece.mass, sum: sum + own }
    }

    pub fn score(&self) -> f64 {
        self.sum.max(0.0)
    }
}
