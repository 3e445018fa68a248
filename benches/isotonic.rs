//! The kernels of the index models, by size and by shape of the data.

mod common;

use common::{SIZES, quick, time, uniform};
use condist::isotonic::criterion::{along_directions, criterion};
use condist::isotonic::design::Design;
use condist::isotonic::fit::Fit;
use condist::isotonic::integrals::Cuts;
use condist::isotonic::lookup::{Mixtures, Probability, Quantile};
use condist::isotonic::matrix::Matrix;
use condist::isotonic::monotone::MonotoneFit;
use condist::isotonic::order::argsort;
use condist::isotonic::sample::Sample;
use condist::parallel::Workers;
use criterion::{Criterion, criterion_group, criterion_main};
use fastrand::Rng;

/// The response of the row at position `k`, given its index and some noise.
type Shape = fn(k: f64, z: f64, noise: f64) -> f64;
const SHAPES: [(&str, Shape); 7] = [
    ("usual", |_, z, noise| z.powi(3) + noise),
    ("noise", |_, _, noise| noise),
    ("low discrepancy", |k, _, _| (0.618_033_988_75 * k).fract()),
    ("periodic", |k, z, _| k % 1000.0 + z / 4.0),
    ("sorted", |k, _, _| k),
    ("reversed", |k, _, _| -k),
    ("binary", |_, z, noise| f64::from(z + noise > 1.0)),
];

/// Rows by rising response, as the kernels take them.
struct Data {
    index: Vec<f64>,
    y: Vec<f64>,
    order: Vec<u32>,
    weights: Vec<f64>,
}

impl Data {
    fn new(n: usize, shape: Shape) -> Self {
        let mut rng = Rng::with_seed(0);
        let mut index: Vec<f64> = (0..n).map(|_| rng.f64() + rng.f64()).collect();
        index.sort_by(f64::total_cmp);
        let respond = |(z, k): (f64, u32)| (shape(k.into(), z, logistic(&mut rng)), z);
        let mut rows: Vec<_> = index.into_iter().zip(0..).map(respond).collect();
        rows.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (y, index): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
        let order = argsort(&index, Workers::new(1)).unwrap();
        Self { index, y, order, weights: uniform(n, 0.5) }
    }

    fn sample(&self, weighted: bool) -> (Sample, Vec<f64>) {
        let sample = Sample::of_responses(&self.y, weighted.then_some(&self.weights)).unwrap();
        let scale = (0..=sample.cuts().len()).map(|j| j as f64).collect();
        (sample, scale)
    }
}

fn logistic(rng: &mut Rng) -> f64 {
    0.55 * (1.0 / rng.f64() - 1.0).ln()
}

fn by_shape(c: &mut Criterion) {
    let one = Workers::new(1);
    for n in SIZES {
        for (name, shape) in SHAPES {
            let data = Data::new(n, shape);
            for (kernel, weighted) in [("criterion", false), ("weighted criterion", true)] {
                let (sample, scale) = data.sample(weighted);
                time(c, kernel, name, n, || criterion(&sample, &scale, &data.order, one).unwrap());
            }
            time(c, "fit", name, n, || Fit::new(&data.y, None, &data.order, one).unwrap());
        }
    }
}

fn search_steps(c: &mut Criterion) {
    let one = Workers::new(1);
    for n in SIZES {
        let data = Data::new(n, SHAPES[0].1);
        let ((sample, scale), order) = (data.sample(false), &data.order);
        time(c, "argsort", "usual", n, || argsort(&data.index, one).unwrap());
        time(c, "monotone fit", "usual", n, || {
            MonotoneFit::new(&sample, &data.y, order, one).unwrap()
        });

        let values = [data.index.clone(), uniform(2 * n, 0.0)].concat();
        let (matrix, rows) = (Matrix::new(&values, 3, true).unwrap(), Vec::from_iter(0..n as u32));
        let design = Design::new(matrix, &rows, &[0.0; 3], &[1.0; 3], one).unwrap();
        time(c, "gram", "3 columns", n, || design.gram(&data.weights, one).unwrap());
        let alphas = [1.0, 0.01, -0.02].repeat(if n < 100_000 { 32 } else { 1 });
        for (case, threads) in [("1 thread", 1), ("2 threads", 2)] {
            let loss = |order: &[u32], workers: Workers| criterion(&sample, &scale, order, workers);
            let batch = || along_directions(&design, &alphas, Workers::new(threads), loss).unwrap();
            time(c, "directions", case, n, batch);
        }
    }
}

fn queries(c: &mut Criterion) {
    let one = Workers::new(1);
    for n in SIZES {
        let data = Data::new(n, SHAPES[0].1);
        let fit = Fit::new(&data.y, None, &data.order, one).unwrap();
        let positions: Vec<u32> = data.order.iter().map(|&row| row / 2).collect();
        let (shares, mut out) = (uniform(n, 0.0), vec![0.0; 9 * n]);
        let rows = Mixtures::new(&fit, &positions, &shares).unwrap();
        let levels: Vec<f64> = (1..10).map(|k| f64::from(k) / 10.0).collect();
        let cuts = Cuts { positions: &positions, y: &data.y, levels: &data.y };
        time(c, "query", "cdf", n, || {
            fit.paired::<Probability>(rows, &data.y, &mut out[..n], one).unwrap()
        });
        time(c, "query", "9 quantiles", n, || {
            fit.crossed::<Quantile>(rows, &levels, &mut out, one).unwrap()
        });
        time(c, "query", "crps", n, || fit.tails(cuts, fit.thresholds(), |f| f * f, one).unwrap());
    }
}

criterion_group! {
    name = benches;
    config = quick();
    targets = by_shape, search_steps, queries
}
criterion_main!(benches);
