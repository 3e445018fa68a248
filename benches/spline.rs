//! The kernels of the spline models, by size.

mod common;

use common::{SIZES, quick, time, uniform};
use condist::parallel::Workers;
use condist::spline::{
    Curves, Design, Integral, Margin, Query, Regression, RowLikelihood, Softmax, derivatives,
    families, running_outer_products,
};
use criterion::{Criterion, criterion_group, criterion_main};

const CELLS: usize = 7;
const COVARIATES: usize = 5;

/// Cubic B-splines on equal cells of the unit interval.
fn cubic_margin() -> Margin {
    let by_power = [[1, 23, 23, 1], [-3, -15, 15, 3], [3, -3, -3, 3], [-1, 3, -3, 1]];
    let cell: Vec<f64> = by_power.as_flattened().iter().map(|&c| f64::from(c) / 48.0).collect();
    let breaks: Vec<f64> = (0..=CELLS).map(|k| k as f64 / CELLS as f64).collect();
    let first: Vec<usize> = (0..CELLS + 2).map(|k| k.clamp(1, CELLS) - 1).collect();
    Margin::new(&breaks, &first, &cell.repeat(CELLS + 2), 4).unwrap()
}

fn design(x: &[f64], blocks: &[Vec<usize>]) -> Design {
    let (margins, rows) = (vec![cubic_margin(); COVARIATES], x.len() / COVARIATES);
    Design::new(margins, blocks, rows, |row, j| x[row * COVARIATES + j], Workers::new(1)).unwrap()
}

fn passes(c: &mut Criterion, case: &str, design: &Design, likelihood: &dyn RowLikelihood) {
    let coefficients = uniform(design.columns() * likelihood.outputs(), -0.5);
    for (kernel, full) in [("gradient", false), ("information", true)] {
        time(c, kernel, case, design.rows(), || {
            derivatives(design, &coefficients, likelihood, full, Workers::new(1)).unwrap()
        });
    }
}

fn fitting(c: &mut Criterion) {
    for n in SIZES {
        let (x, margin) = (uniform(n * COVARIATES, 0.0), cubic_margin());
        let blocks = [vec![0, 1], vec![2], vec![3], vec![4]];
        time(c, "design", "tensor", n, || design(&x, &blocks));
        let (tensor, additive) = (design(&x, &blocks), design(&x, &blocks[1..]));

        let y: Vec<f64> = x[..n].iter().map(|u| u.round()).collect();
        let labels: Vec<usize> = (0..n).map(|row| row % 3).collect();
        passes(
            c,
            "logistic",
            &tensor,
            &Regression::new(families::Binomial, &y, None, None).unwrap(),
        );
        passes(c, "three classes", &additive, &Softmax::new(3, &labels, None).unwrap());
        for (case, to, is_density) in [("density", &[1.0][..], true), ("hazard", &x[..n], false)] {
            let integral = Integral::new(&margin, (&[0.0], to), None, n, is_density).unwrap();
            passes(c, case, &additive, &integral);
        }
        let (risks, restarts) = (&x[..n], vec![false; n]);
        time(c, "information", "risk sets", n, || {
            running_outer_products(&additive, risks, risks, &restarts, Workers::new(1)).unwrap()
        });
    }
}

fn queries(c: &mut Criterion) {
    let (margin, n) = (cubic_margin(), SIZES[1]);
    let (theta, points) = (uniform(n * margin.dimension(), -0.5), uniform(n, 0.0));
    let curves = Curves { margin: &margin, theta: &theta, span: (0.0, 1.0), is_density: true };
    let mut out = vec![0.0; n];
    let queries = [("cdf", Query::Cumulative), ("quantile", Query::Inverse), ("crps", Query::Crps)];
    for (case, query) in queries {
        time(c, "density query", case, n, || {
            curves.answer(query, &|row, _| points[row], &mut out, Workers::new(1)).unwrap()
        });
    }
}

criterion_group! {
    name = benches;
    config = quick();
    targets = fitting, queries
}
criterion_main!(benches);
