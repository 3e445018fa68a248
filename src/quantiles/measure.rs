//! The CRPS under a long map, at a cost that follows the knots of the row and not those of the map.
//!
//! It is the integral of (F(t) - 1{y <= g(t)})^2 against dg(t) on the latent scale. F is a broken
//! line there, so each of its pieces needs only two moments of dg, which all rows share.

use super::line::Line;

/// A latent value, what the map makes of it, and the map's segment that holds both.
#[derive(Clone, Copy)]
struct Place {
    t: f64,
    value: f64,
    segment: usize,
}

pub(super) struct Measure<'a> {
    map: Line<'a>,
    centre: f64,
    /// At each knot, the integrals of t - centre and of its square, counted from the middle knot.
    moments: Vec<[f64; 2]>,
}

impl<'a> Measure<'a> {
    pub fn new(map: Line<'a>) -> Self {
        let (x, y, middle) = (map.x, map.y, map.x.len() / 2);
        let mut moments = vec![[0.0; 2]; x.len()];
        let (up, down) = ((middle + 1..x.len()).map(|k| (k - 1, k)), (0..middle).rev());
        for (from, to) in up.chain(down.map(|k| (k + 1, k))) {
            let (a, b, mass) = (x[from] - x[middle], x[to] - x[middle], y[to] - y[from]);
            let [first, second] = moments[from];
            moments[to] = [first + mass * a.midpoint(b), second + mass * mean_square(a, b)];
        }
        Self { map, centre: x[middle], moments }
    }

    /// The CRPS at `y` of the distribution with these rising latent quantiles and their levels.
    pub fn crps(&self, mut knots: impl Iterator<Item = (f64, f64)>, y: f64) -> f64 {
        let Some((t, mut level)) = knots.next() else { return 0.0 };
        let mut from = self.place(t, 0);
        let mut sum = (from.value - y).max(0.0);
        for (t, next) in knots {
            let to = self.place(t.max(from.t), from.segment);
            if from.value < y && y < to.value {
                let segment = self.map.y.partition_point(|&value| value <= y) - 1;
                let t = self.map.inverse(y, false).0.max(from.t).min(to.t);
                let (cut, way) = (Place { t, value: y, segment }, (t - from.t) / (to.t - from.t));
                let at = level + way * (next - level);
                sum += self.squares(from, cut, level, at);
                sum += self.squares(cut, to, at - 1.0, next - 1.0);
            } else {
                let event = f64::from(y <= from.value);
                sum += self.squares(from, to, level - event, next - event);
            }
            (from, level) = (to, next);
        }
        sum + (y - from.value).max(0.0)
    }

    /// The place of `t`, which is not before the segment `start`. At a jump it is the lower one.
    fn place(&self, t: f64, start: usize) -> Place {
        let (ends, mut reach) = (&self.map.x[start + 1..self.map.x.len() - 1], 4);
        while reach < ends.len() && ends[reach] < t {
            reach *= 4;
        }
        let segment = start + ends[..reach.min(ends.len())].partition_point(|&end| end < t);
        Place { t, value: self.map.along(segment, t), segment }
    }

    /// The integral of the square of the line from `first` to `last`.
    fn squares(&self, from: Place, to: Place, first: f64, last: f64) -> f64 {
        let mass = to.value - from.value;
        if from.segment >= to.segment || to.t <= from.t {
            return mass * mean_square(first, last);
        }
        let (x, y, low, high) = (self.map.x, self.map.y, from.segment + 1, to.segment);
        let slope = (last - first) / (to.t - from.t);
        let line = |t: f64| first + slope * (t - from.t);
        let [one, two] = [0, 1].map(|k| self.moments[high][k] - self.moments[low][k]);
        let base = line(self.centre);
        let sum = (y[low] - from.value) * mean_square(first, line(x[low]))
            + (to.value - y[high]) * mean_square(line(x[high]), last)
            + (base * base * (y[high] - y[low]) + slope * (2.0 * base * one + slope * two));
        // The moments cancel on a very steep piece, but its ends still bound the integral.
        let [first, last] = [first, last].map(|end| mass * end * end);
        sum.max(first.min(last)).min(first.max(last))
    }
}

/// The mean square of the line from `a` to `b`.
fn mean_square(a: f64, b: f64) -> f64 {
    (a * a + a * b + b * b) * (1.0 / 3.0)
}
