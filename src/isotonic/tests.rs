//! The kernels against equations (3) and (4), written out literally.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f64x8};
use proptest::prelude::*;

use super::cells::{Cell, Cells};
use super::criterion::criterion;
use super::fit::Fit;
use super::lanes::{LANES, counting, padded};
use super::lookup::{Mixtures, Probability};
use super::order::{argsort, count_up_to};
use super::pava::{Block, pava};
use super::sample::Sample;
use crate::parallel::Workers;

/// Equation (4) at group `i`, for groups given as (weight, sum).
fn min_max(groups: &[(f64, f64)], i: usize) -> f64 {
    let mean = |run: &[(f64, f64)]| {
        run.iter().map(|group| group.1).sum::<f64>() / run.iter().map(|group| group.0).sum::<f64>()
    };
    let greatest = |k| (i..groups.len()).map(|m| mean(&groups[k..=m])).fold(f64::MIN, f64::max);
    (0..=i).map(greatest).fold(f64::MAX, f64::min)
}

/// Rows as (response, index, weight), by rising response, with ties in both.
fn rows() -> impl Strategy<Value = Vec<(f64, f64, f64)>> {
    let weight = prop::sample::select(vec![1e-40, 1e-20, 1e-6, 0.3, 1.0, 2.0, 1e6]);
    (prop::collection::vec((0..60, 0..16, weight), 1..200), 0..6).prop_map(|(rows, slope)| {
        let row = |(noise, z, w): (i32, i32, f64)| (f64::from(slope * z + noise), f64::from(z), w);
        let mut rows: Vec<_> = rows.into_iter().map(row).collect();
        rows.sort_by(|a, b| a.0.total_cmp(&b.0));
        rows
    })
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn pava_is_the_min_max_formula(groups in prop::collection::vec((0.1..9.0, -9.0..9.0), 1..30)) {
        let items = groups.iter().zip(1..).map(|(&(weight, sum), end)| Block { weight, sum, end });
        let blocks = pava(items);
        for i in 0..groups.len() {
            let block = blocks.iter().find(|block| block.end as usize > i).unwrap();
            prop_assert!((block.mean() - min_max(&groups, i)).abs() < 1e-10);
        }
    }

    #[test]
    fn the_fit_and_the_criterion_are_the_equations(rows in rows(), weighted: bool) {
        let (y, index, given): (Vec<_>, Vec<_>, Vec<_>) = rows.into_iter().collect();
        let (n, weights, workers) = (y.len(), weighted.then_some(&given[..]), Workers::new(2));
        let weight = |row: usize| weights.map_or(1.0, |weights| weights[row]);
        let order = argsort(&index, workers)?;
        let fit = Fit::new(&y, weights, &order, workers)?;
        let (thresholds, positions) = (fit.thresholds(), Vec::from_iter(0..n as u32));
        let (shares, mut table) = (vec![0.0; n], vec![0.0; n * thresholds.len()]);
        let everywhere = Mixtures::new(&fit, &positions, &shares)?;
        fit.crossed::<Probability>(everywhere, thresholds, &mut table, workers)?;

        let by_position: Vec<usize> = order.iter().map(|&row| row as usize).collect();
        let ties: Vec<_> = by_position.chunk_by(|&a, &b| index[a] == index[b]).collect();
        let mut expected = 0.0;
        for (j, &t) in thresholds.iter().enumerate() {
            let one = |row: usize| f64::from(y[row] <= t);
            let add = |(total, sum), &row| (total + weight(row), sum + weight(row) * one(row));
            let groups: Vec<_> = ties.iter().map(|tie| tie.iter().fold((0.0, 0.0), add)).collect();
            let mass = thresholds.get(j + 1).map_or(0.0, |next| next - t);
            let mut column = table[j..].iter().step_by(thresholds.len());
            for (i, tie) in ties.iter().enumerate() {
                let f = min_max(&groups, i);
                for (&row, fitted) in tie.iter().zip(&mut column) {
                    prop_assert!((fitted - f).abs() < 1e-10);
                    expected += mass * weight(row) * (one(row) - f).powi(2);
                }
            }
        }
        expected /= (0..n).map(weight).sum::<f64>();
        let value = criterion(&Sample::of_responses(&y, weights)?, thresholds, &order, workers)?;
        prop_assert!((value - expected).abs() < 1e-10);
    }

    #[test]
    fn runs_are_summed_with_registers_of_any_width(mut items in prop::collection::vec((0..99u8, any::<bool>()), 1..70)) {
        items.last_mut().unwrap().1 = true;
        let values = Vec::from_iter(items.iter().map(|item| f64::from(item.0)));
        let bits = |eight: &[(u8, bool)]| eight.iter().rfold(0, |bits, item| bits << 1 | u8::from(item.1));
        let mut expected = Vec::new();
        for run in items.split_inclusive(|item| item.1) {
            let sum: f64 = run.iter().map(|item| f64::from(item.0)).sum();
            let start = expected.last().map_or(0.0, |before: &[f64; 4]| before[3]);
            expected.push([sum, 2.0 * sum, 3.0 * sum, start + run.len() as f64]);
        }
        for level in [Level::baseline(), Level::new()] {
            let (mut cells, mut steps) = (Cells::default(), Vec::from_iter(items.chunks(LANES).map(bits)));
            dispatch!(level, simd => cells.join(simd, items.len(), &mut steps, |k| {
                let x = f64x8::load_array(simd, padded(&values[k * LANES..]));
                Cell { weight: x, low: x * 2.0, high: x * 3.0, end: counting(simd, k * LANES) }
            }));
            let joined = Vec::from_iter(cells.iter().map(|c| [c.weight, c.low, c.high, c.end]));
            prop_assert_eq!(&joined, &expected);
        }
    }

    #[test]
    fn counts_match_a_linear_search(mut values in prop::collection::vec(0..20, 0..40), y in -1..21i32) {
        values.sort();
        let (sorted, mut counts) = (Vec::from_iter(values.iter().map(|&v| f64::from(v))), [0]);
        count_up_to(&sorted, &[y.into()], &mut counts);
        prop_assert_eq!(counts[0] as usize, values.iter().filter(|&&v| v <= y).count());
    }
}

#[test]
fn argsort_matches_a_comparison_sort() {
    let draws: [fn(f64) -> f64; 5] = [
        |u| u,
        |u| (9.0 * u - 4.0).round(),
        |u| (1400.0 * u - 700.0).exp(),
        |u| (2.0 * u - 1.0) * f64::MAX,
        |u| if u < 0.01 { 1e30 } else { 1.0 + u * 1e-12 },
    ];
    let mut rng = fastrand::Rng::with_seed(0);
    for (draw, n) in draws.iter().flat_map(|draw| [0, 1, 2, 999, 150_000].map(|n| (draw, n))) {
        let values: Vec<f64> = (0..n).map(|_| draw(rng.f64())).collect();
        let mut expected = Vec::from_iter((0..n).rev());
        expected.sort_by(|&a, &b| values[a as usize].partial_cmp(&values[b as usize]).unwrap());
        assert!(argsort(&values, Workers::new(2)).unwrap() == expected);
    }
}

#[test]
fn broken_contracts_are_errors() {
    let workers = Workers::new(1);
    assert!(Sample::new(3, Some(&[1.0, 0.0, 1.0]), vec![1]).is_err());
    assert!(Sample::new(3, None, vec![2, 1]).is_err());
    assert!(Fit::new(&[2.0, 1.0], None, &[0, 1], workers).is_err());
    assert!(Fit::new(&[1.0, 2.0], None, &[0, 2], workers).is_err());
}
