//! The kernels of partial orders and of censored responses.

mod common;

use common::{SIZES, quick, time, uniform};
use condist::parallel::Workers;
use condist::partial::fit::Fit;
use condist::partial::queries::Query;
use condist::survival::concordance::concordant_pairs;
use condist::survival::idr::{Counts, survival_idr};
use criterion::{Criterion, criterion_group, criterion_main};
use fastrand::Rng;

/// How strongly the response follows the covariates.
const SLOPES: [(&str, f64); 3] = [("sharp", 10.0), ("usual", 1.0), ("noise", 0.0)];

fn partial_orders(c: &mut Criterion) {
    let one = Workers::new(1);
    for (n, (name, slope)) in [500, 2000].into_iter().flat_map(|n| SLOPES.map(|slope| (n, slope))) {
        let (mut rng, height) = (Rng::with_seed(0), |point: &[f64; 3]| point.iter().sum::<f64>());
        let mut points: Vec<[f64; 3]> = (0..n).map(|_| [(); 3].map(|()| rng.f64())).collect();
        points.sort_by(|a, b| height(a).total_cmp(&height(b)));
        let columns: Vec<f64> = (0..3).flat_map(|j| points.iter().map(move |x| x[j])).collect();
        let respond = |point| slope * height(point) + 3.0 * rng.f64();
        let mut rows: Vec<(f64, u32)> = points.iter().map(respond).zip(0..).collect();
        rows.sort_by(|a, b| a.0.total_cmp(&b.0));
        let ((y, nodes), weights): ((Vec<_>, Vec<_>), _) = (rows.into_iter().unzip(), vec![1.0; n]);
        let fit = || Fit::new(&columns, &nodes, &y, &weights, one).unwrap();
        time(c, "partial order fit", name, n, fit);
        let (fit, new) = (fit(), uniform(3 * n, 0.0));
        time(c, "partial order crps", name, n, || {
            fit.answer(Query::Score, &new, &y, &mut y.clone(), one).unwrap()
        });
    }
}

fn censored_responses(c: &mut Criterion) {
    let (groups, thresholds) = (256, 1024);
    for (name, slope) in SLOPES {
        let (mut rng, cells) = (Rng::with_seed(0), groups * thresholds);
        let (mut tables, mut out) = ([vec![0.0; cells], vec![0.0; cells]], vec![0.0; cells]);
        for row in 0..8192 {
            let (group, is_censored) = (row % groups, rng.f64() < 0.3);
            let time = (slope * group as f64 / groups as f64 + rng.f64()) / (slope + 1.0);
            tables[usize::from(is_censored)]
                [(time * thresholds as f64) as usize * groups + group] += 1.0;
        }
        let counts = Counts { groups, events: &tables[0], censored: &tables[1] };
        time(c, "survival idr", name, 8192, || {
            survival_idr(counts, &mut out, Workers::new(1)).unwrap()
        });
    }
    for n in SIZES {
        let (stages, weights) = (Vec::from_iter(0..n as u32), uniform(n, 0.0));
        let ranks: Vec<u32> = weights.iter().map(|u| (u * n as f64) as u32).collect();
        time(c, "concordance", "noise", n, || {
            concordant_pairs(&stages, &ranks, &weights, &weights).unwrap()
        });
    }
}

criterion_group! {
    name = benches;
    config = quick();
    targets = partial_orders, censored_responses
}
criterion_main!(benches);
