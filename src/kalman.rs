//! Kalman's filter and smoother for a structural time series at uneven times (Harvey, 1989).
//!
//! The signal is the sum of a passing part, which is an Ornstein-Uhlenbeck process, and a lasting
//! level. The level is a random walk plus the integral of a slope, which is such a process too.

use std::array::from_fn;

use crate::error::{Result, ensure};
use crate::parallel::Workers;

/// The passing part, the level and the slope.
type State = [f64; 3];
type Covariance = [State; 3];

#[derive(Clone, Copy)]
pub struct Model {
    /// The variance of the passing part, and the time in which it fades by a factor of e.
    passing: (f64, f64),
    /// The same for the slope.
    slope: (f64, f64),
    /// The variance of the level at time 0, and what the random walk adds in a unit of time.
    level: (f64, f64),
    /// The variance of the noise that the rows of a time share, and of each row's own.
    noise: (f64, f64),
}

impl From<[f64; 8]> for Model {
    fn from([a, b, c, d, e, f, g, h]: [f64; 8]) -> Self {
        Self { passing: (a, b), slope: (c, d), level: (e, f), noise: (g, h) }
    }
}

/// Independent series, one after another. Each begins at time 0.
pub struct Series<'a> {
    starts: &'a [usize],
    times: &'a [f64],
    /// The weight of the rows at each time, which is 0 where nothing was seen.
    weights: &'a [f64],
}

/// How the state moves over some time.
struct Transition {
    length: f64,
    passing: f64,
    slope: f64,
    /// What a unit of slope adds to the level.
    reach: f64,
    /// What is added to the variances of the three parts, and to the covariance of the last two.
    added: [f64; 4],
}

impl Transition {
    fn new(model: &Model, length: f64) -> Self {
        let ((variance, life), spent) = (model.slope, length / model.slope.1);
        let (passed, faded) = (-(-length / model.passing.1).exp_m1(), -(-spent).exp_m1());
        let integral = variance * life * life * (2.0 * (spent - faded) - faded * faded).max(0.0);
        let cross = variance * life * faded * faded;
        let added = [
            model.passing.0 * passed * (2.0 - passed),
            model.level.1 * length + integral,
            variance * faded * (2.0 - faded),
            cross,
        ];
        let (passing, slope, reach) = (1.0 - passed, 1.0 - faded, life * faded);
        Self { length, passing, slope, reach, added }
    }

    fn forward(&self, x: State) -> State {
        [self.passing * x[0], x[1] + self.reach * x[2], self.slope * x[2]]
    }

    fn backward(&self, x: State) -> State {
        [self.passing * x[0], x[1], self.reach * x[1] + self.slope * x[2]]
    }
}

/// What the filter does at one time, whatever the values are.
#[derive(Clone, Copy)]
struct Step {
    /// The covariance of the state with the signal, and with the level, given earlier times.
    with_signal: State,
    with_level: State,
    /// One over the variance of the prediction error, or 0 if nothing is seen.
    precision: f64,
}

/// `map(matrix) * map'` for a symmetric matrix.
fn sandwiched(matrix: Covariance, map: impl Fn(State) -> State) -> Covariance {
    let half = matrix.map(&map);
    from_fn(|k| map(half.map(|row| row[k])))
}

fn dot(a: State, b: State) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

impl<'a> Series<'a> {
    pub fn new(starts: &'a [usize], times: &'a [f64], weights: &'a [f64]) -> Result<Self> {
        let fits = starts.is_sorted() && starts.last() == Some(&times.len());
        ensure(fits && weights.len() == times.len(), "the series are malformed")?;
        Ok(Self { starts, times, weights })
    }

    /// Calls `visit` with each place of a series, its step, and the error of predicting its value.
    #[inline(always)]
    fn filter(
        &self,
        model: &Model,
        [start, end]: [usize; 2],
        values: &[f64],
        mut visit: impl FnMut(usize, &Step, State, f64),
    ) {
        // The state's parts are a, l and b, and their covariances are named by pairs of those.
        let (mut aa, mut ll, mut bb) = (model.passing.0, model.level.0, model.slope.0);
        let (mut al, mut ab, mut lb) = (0.0, 0.0, 0.0);
        let (mut state, mut now, mut moves) = ([0.0; 3], 0.0, Transition::new(model, 0.0));
        for k in start..end {
            // Even steps differ only by rounding, and need no new exponentials.
            if (self.times[k] - now - moves.length).abs() > 1e-6 * moves.length {
                moves = Transition::new(model, self.times[k] - now);
            }
            let Transition { passing, slope, reach, added, .. } = moves;
            (state, now) = (moves.forward(state), self.times[k]);
            (aa, al, ab) = (
                passing * passing * aa + added[0],
                passing * (al + reach * ab),
                passing * slope * ab,
            );
            ll += reach * (2.0 * lb + reach * bb) + added[1];
            (lb, bb) = (slope * (lb + reach * bb) + added[3], slope * slope * bb + added[2]);

            let with_signal @ [a, l, b] = [aa + al, al + ll, ab + lb];
            let noise = model.noise.0 + model.noise.1 / self.weights[k];
            let precision = ((a + l).max(0.0) + noise).recip();
            let error = values[k] - state[0] - state[1];
            visit(k, &Step { with_signal, with_level: [al, ll, lb], precision }, state, error);

            let [by_a, by_l, by_b] = [a * precision, l * precision, b * precision];
            state = [state[0] + by_a * error, state[1] + by_l * error, state[2] + by_b * error];
            (aa, al, ab) = (aa - by_a * a, al - by_a * l, ab - by_a * b);
            (ll, lb, bb) = (ll - by_l * l, lb - by_l * b, bb - by_b * b);
        }
    }

    /// For each model and series, the log determinant of the covariance and the sum of squares.
    pub fn likelihoods(
        &self,
        models: &[[f64; 8]],
        values: &[f64],
        workers: Workers,
    ) -> Result<Vec<Vec<[f64; 2]>>> {
        ensure(values.len() == self.times.len(), "each time needs a value")?;
        workers.map(models.iter(), |&model| {
            let of_series = |&ends: &[usize; 2]| {
                let (mut log, mut product, mut squares) = (0.0, 1.0, 0.0);
                self.filter(&model.into(), ends, values, |_, step, _, error| {
                    squares += step.precision * error * error;
                    product *= step.precision;
                    if !(1e-200..1e200).contains(&product) {
                        (log, product) = (log + f64::ln(product), 1.0);
                    }
                });
                [-log - f64::ln(product), squares]
            };
            self.starts.array_windows().map(of_series).collect()
        })
    }

    /// Replaces each column by its standardised prediction errors, which are independent.
    pub fn whiten(&self, model: Model, columns: &mut [f64]) {
        for column in columns.chunks_exact_mut(self.times.len().max(1)) {
            let values = column.to_vec();
            for &ends in self.starts.array_windows() {
                self.filter(&model, ends, &values, |k, step, _, error| {
                    column[k] = error * step.precision.sqrt();
                });
            }
        }
    }

    /// At each time, the mean and the variance of the signal, the mean of the level, and the error
    /// and its precision if that time is left out. The recursions are those of de Jong (1989).
    pub fn smooth(&self, model: Model, values: &[f64]) -> Result<Vec<[f64; 5]>> {
        ensure(values.len() == self.times.len(), "each time needs a value")?;
        let (mut out, mut steps) = (vec![[0.0; 5]; values.len()], Vec::new());
        for &[start, end] in self.starts.array_windows() {
            self.filter(&model, [start, end], values, |k, &step, state, error| {
                steps.push((k, step, state, error));
            });
            let (mut score, mut information) = ([0.0; 3], [[0.0; 3]; 3]);
            while let Some((k, step, state, error)) = steps.pop() {
                let gain = step.with_signal.map(|v| v * step.precision);
                let pull = step.precision * error - dot(gain, score);
                let weighed = information.map(|row| dot(row, gain));
                let precision = step.precision + dot(gain, weighed);
                let seen = [1.0, 1.0, 0.0];
                score = from_fn(|i| score[i] + seen[i] * pull);
                information = from_fn(|i| {
                    from_fn(|j| {
                        let cross = seen[i] * weighed[j] + weighed[i] * seen[j];
                        information[i][j] - cross + seen[i] * seen[j] * precision
                    })
                });
                let along = step.with_signal;
                let explained = dot(along, information.map(|row| dot(row, along)));
                out[k] = [
                    state[0] + state[1] + dot(along, score),
                    (along[0] + along[1] - explained).max(0.0),
                    state[1] + dot(step.with_level, score),
                    if precision > 0.0 { pull / precision } else { 0.0 },
                    precision,
                ];
                if k > start {
                    let moves = Transition::new(&model, self.times[k] - self.times[k - 1]);
                    score = moves.backward(score);
                    information = sandwiched(information, |x| moves.backward(x));
                }
            }
        }
        Ok(out)
    }
}
