//! The fit against the min-max formula over lower and upper sets, and against its optimality conditions.

use proptest::prelude::*;

use super::fit::Fit;
use crate::parallel::Workers;

type Point = [u8; 3];
/// A response, a point and a weight.
type Row = (f64, Point, f64);

fn precedes(a: &Point, b: &Point) -> bool {
    a.iter().zip(b).all(|(a, b)| a <= b)
}

fn rows(sides: [u8; 3], most: usize) -> impl Strategy<Value = Vec<Row>> {
    let weight = prop::sample::select(vec![1e-6, 0.3, 1.0, 2.0, 1e6]);
    let rows = prop::collection::vec((0..12, sides.map(|side| 0..side), weight), 1..most);
    (rows, -1..3, any::<bool>()).prop_map(|(rows, slope, weighted)| {
        let row = |(noise, x, w): (i32, Point, f64)| {
            let y = noise + slope * i32::from(x.iter().sum::<u8>());
            (f64::from(y), x, if weighted { w } else { 1.0 })
        };
        let mut rows: Vec<Row> = rows.into_iter().map(row).collect();
        rows.sort_by(|a, b| a.0.total_cmp(&b.0));
        rows
    })
}

/// The distinct points and responses, and the fit.
fn fitted(rows: &[Row]) -> (Vec<Point>, Vec<f64>, Fit) {
    let (mut y, given, weights): (Vec<_>, Vec<_>, Vec<_>) = rows.iter().copied().collect();
    let mut points = given.clone();
    points.sort();
    points.dedup();
    let nodes: Vec<u32> = given.iter().map(|x| points.binary_search(x).unwrap() as u32).collect();
    let columns: Vec<f64> = (0..3).flat_map(|j| points.iter().map(move |x| x[j].into())).collect();
    let fit = Fit::new(&columns, &nodes, &y, &weights, Workers::new(2)).unwrap();
    y.dedup();
    (points, y, fit)
}

fn curve(fit: &Fit, point: &Point) -> Vec<f64> {
    let (mut curve, mut spare) = (vec![0.0; fit.thresholds()], vec![0.0; fit.thresholds()]);
    fit.curve(&point.map(f64::from), &mut curve, &mut spare);
    curve
}

fn share_up_to<'a>(t: f64, rows: impl Iterator<Item = &'a Row> + Clone) -> f64 {
    let ones: f64 = rows.clone().filter(|row| row.0 <= t).map(|row| row.2).sum();
    ones / rows.map(|row| row.2).sum::<f64>()
}

/// The greatest sum of `gains` over a lower set, by Ford and Fulkerson's maximum flow.
fn best_lower_set(points: &[Point], gains: &[f64]) -> f64 {
    fn push(room: &mut [Vec<f64>], seen: &mut [bool], from: usize, most: f64) -> Option<f64> {
        if from == room.len() - 1 {
            return Some(most);
        }
        seen[from] = true;
        (0..room.len()).rev().find_map(|to| {
            let is_open = !seen[to] && room[from][to] > 1e-13;
            let sent = is_open.then(|| push(room, seen, to, most.min(room[from][to])))??;
            room[from][to] -= sent;
            room[to][from] += sent;
            Some(sent)
        })
    }
    let n = points.len();
    let mut room = vec![vec![0.0; n + 2]; n + 2];
    for i in 0..n {
        (room[n][i], room[i][n + 1]) = (gains[i].max(0.0), (-gains[i]).max(0.0));
        (0..n).filter(|&k| precedes(&points[k], &points[i])).for_each(|k| room[i][k] = 1e9);
    }
    while push(&mut room, &mut vec![false; n + 2], n, 1e9).is_some() {}
    room[n].iter().sum()
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_fit_is_the_min_max_formula(rows in rows([3, 2, 2], 30)) {
        let (points, thresholds, fit) = fitted(&rows);
        let n = points.len();
        let is_lower = |set: &u32| (0..n * n).map(|k| (k / n, k % n)).all(|(i, k)| {
            set >> k & 1 <= set >> i & 1 || !precedes(&points[i], &points[k])
        });
        let lower_sets: Vec<u32> = (0..1 << n).filter(is_lower).collect();
        let bits: Vec<u32> = rows.iter().map(|row| 1 << points.binary_search(&row.1).unwrap()).collect();
        for (i, point) in points.iter().enumerate() {
            let (with, without): (Vec<u32>, Vec<u32>) = lower_sets.iter().partition(|&set| set >> i & 1 == 1);
            for (&t, found) in thresholds.iter().zip(curve(&fit, point)) {
                let mean = |set: u32| {
                    share_up_to(t, rows.iter().zip(&bits).filter(|(_, bit)| set & **bit != 0).map(|(row, _)| row))
                };
                let least = |set: &u32| without.iter().map(|out| mean(set & !out)).fold(1.0, f64::min);
                prop_assert!((with.iter().map(least).fold(0.0, f64::max) - found).abs() < 1e-10);
            }
        }
    }

    #[test]
    fn larger_fits_meet_the_conditions_of_optimality(mut rows in rows([6, 5, 4], 120)) {
        rows.iter_mut().for_each(|row| row.2 = row.2.clamp(0.1, 7.0));
        let (points, thresholds, fit) = fitted(&rows);
        let curves: Vec<_> = points.iter().map(|point| curve(&fit, point)).collect();
        for (j, &t) in thresholds.iter().enumerate().step_by(3) {
            let mut residuals = vec![0.0; points.len()];
            for (y, x, w) in &rows {
                let i = points.binary_search(x).unwrap();
                residuals[i] += w * (f64::from(*y <= t) - curves[i][j]);
                prop_assert!((0..i).all(|k| !precedes(&points[k], x) || curves[k][j] >= curves[i][j] - 1e-15));
            }
            let along_fit: f64 = residuals.iter().zip(&curves).map(|(r, curve)| r * curve[j]).sum();
            prop_assert!(along_fit.abs() < 1e-10 && residuals.iter().sum::<f64>().abs() < 1e-10);
            prop_assert!(best_lower_set(&points, &residuals) < 1e-10);
        }
    }

    #[test]
    fn a_new_point_gets_the_mean_of_its_bounds(rows in rows([9, 9, 9], 150), new in [0..9u8, 0..9u8, 0..9u8]) {
        let (points, thresholds, fit) = fitted(&rows);
        let side = |keep: &dyn Fn(&&Point) -> bool| Vec::from_iter(points.iter().filter(keep).map(|x| curve(&fit, x)));
        let (below, above) = (side(&|x| precedes(x, &new)), side(&|x| precedes(&new, x)));
        for (j, found) in curve(&fit, &new).into_iter().enumerate() {
            let upper = below.iter().map(|curve| curve[j]).reduce(f64::min);
            let lower = above.iter().map(|curve| curve[j]).reduce(f64::max);
            let expected = match (lower, upper) {
                (Some(lower), Some(upper)) => (lower + upper) / 2.0,
                _ => lower.or(upper).unwrap_or(share_up_to(thresholds[j], rows.iter())),
            };
            prop_assert!((found - expected).abs() < 1e-12);
        }
    }
}

#[test]
fn broken_contracts_are_errors() {
    let fit = |columns: &[f64], points: &[u32], y: &[f64], weights: &[f64]| {
        Fit::new(columns, points, y, weights, Workers::new(1))
    };
    assert!(fit(&[], &[], &[], &[]).is_err());
    assert!(fit(&[0.0, 1.0], &[0, 1], &[2.0, 1.0], &[1.0, 1.0]).is_err());
    assert!(fit(&[0.0, 1.0], &[0, 1], &[1.0, 2.0], &[1.0, 0.0]).is_err());
    assert!(fit(&[0.0, 1.0], &[1, 1], &[1.0, 2.0], &[1.0, 1.0]).is_err());
    assert!(fit(&[0.0, 1.0], &[0, 2], &[1.0, 2.0], &[1.0, 1.0]).is_err());
}
