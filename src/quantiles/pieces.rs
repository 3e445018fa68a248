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

/// Appends a uniform distribution, after rounding it to the `lattice`.
pub(super) fn push(pieces: &mut Vec<Piece>, mass: f64, low: f64, high: f64, lattice: f64) {
    let (first, last) = (rounded(low, lattice), rounded(high, lattice));
    if lattice == 0.0 || first >= last {
        return pieces.push(Piece { mass, low: first, high: last, step: 0.0 });
    }
    let (step, density) = (1.0 / lattice, mass / (high - low));
    let (head, tail) = (first + step / 2.0 - low, high - last + step / 2.0);
    pieces.push(Piece { mass: density * head, low: first, high: first, step: 0.0 });
    if last - first > 1.5 * step {
        let mass = density * (last - first - step);
        pieces.push(Piece { mass, low: first + step, high: last - step, step });
    }
    pieces.push(Piece { mass: density * tail, low: last, high: last, step: 0.0 });
}

impl Piece {
    pub fn moment(&self, power: u8, centre: f64) -> f64 {
        let width = self.high - self.low;
        let offset = self.low - centre + width / 2.0;
        let square = offset * offset + width * (width + 2.0 * self.step) / 12.0;
        self.mass * if power == 1 { offset } else { square }
    }

    /// The mean distance from `y`.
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
        if width > 0.0 {
            width * ((width + 2.0 * self.step) / (width + self.step)) / 3.0
        } else {
            0.0
        }
    }
}

/// E|Y - y| - E|Y - Y'| / 2, for pieces in rising order.
pub(super) fn crps(pieces: &[Piece], y: f64) -> f64 {
    let (mut below, mut score) = (0.0, 0.0);
    for piece in pieces {
        let between = piece.moment(1, y) * (2.0 * below + piece.mass - 1.0);
        let within = piece.mass * piece.mean_difference() / 2.0;
        score += piece.mass * (piece.distance(y) - within) - between;
        below += piece.mass;
    }
    score.max(0.0)
}
