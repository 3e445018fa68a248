//! The kernels against their definitions, written out literally.

use proptest::prelude::*;

use super::concordance::concordant_pairs;
use super::idr::{Counts, survival_idr};
use crate::parallel::Workers;

const TIMES: usize = 12;
/// A group, a time, whether it is an event, and a weight.
type Row = (usize, usize, bool, f64);

fn weight_of(rows: &[Row], keep: impl Fn(&Row) -> bool) -> f64 {
    rows.iter().filter(|row| keep(row)).fold(0.0, |sum, row| sum + row.3)
}

/// F for each group at time `t`.
fn definition(rows: &[Row], groups: usize, t: usize) -> Vec<f64> {
    let mut clamped = vec![vec![0.0f64; groups]; groups];
    for (r, s) in (0..groups).flat_map(|length| (0..groups - length).map(move |r| (r, r + length)))
    {
        let run = Vec::from_iter(rows.iter().copied().filter(|row| (r..=s).contains(&row.0)));
        let hazard =
            |u| weight_of(&run, |row| row.1 == u && row.2) / weight_of(&run, |row| row.1 >= u);
        let survival: f64 = (0..=t).map(hazard).filter(|h| !h.is_nan()).map(|h| 1.0 - h).product();
        let splits = (r..s).map(|k| (clamped[r][k], clamped[k + 1][s]));
        let floor = splits.clone().map(|(a, b)| a.min(b)).fold(0.0, f64::max);
        let ceiling = splits.map(|(a, b)| a.max(b)).fold(1.0, f64::min);
        clamped[r][s] = (1.0 - survival).clamp(floor, ceiling);
    }
    let greatest = |r: usize, i: usize| clamped[r][i..].iter().copied().fold(0.0, f64::max);
    (0..groups).map(|i| (0..=i).map(|r| greatest(r, i)).fold(1.0, f64::min)).collect()
}

fn rows() -> impl Strategy<Value = Vec<Row>> {
    let weight = prop::sample::select(vec![1e-6, 0.3, 1.0, 2.0, 1e6]);
    prop::collection::vec((0..20usize, 0..TIMES, any::<bool>(), weight), 1..120)
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn survival_idr_is_its_definition(mut rows in rows(), groups in 1..20usize, weighted: bool) {
        rows.iter_mut().for_each(|row| (row.0, row.3) = (row.0 % groups, if weighted { row.3 } else { 1.0 }));
        let table = |keep: fn(&Row, usize) -> bool| {
            let cell = |k| weight_of(&rows, |row| row.0 == k % groups && keep(row, k / groups));
            Vec::from_iter((0..TIMES * groups).map(cell))
        };
        let events = table(|row, t| row.1 == t && row.2);
        let censored = table(|row, t| row.1 == t && !row.2);
        let counts = Counts { groups, events: &events, censored: &censored };
        let (mut alone, mut shared) = (vec![0.0; events.len()], vec![0.0; events.len()]);
        survival_idr(counts, &mut alone, Workers::new(1))?;
        survival_idr(counts, &mut shared, Workers::new(5))?;
        prop_assert_eq!(&alone, &shared);
        for (t, line) in alone.chunks(groups).enumerate() {
            for (survival, expected) in line.iter().zip(definition(&rows, groups, t)) {
                prop_assert!((1.0 - survival - expected).abs() < 1e-10);
            }
        }
    }

    #[test]
    fn concordance_counts_every_pair(mut rows in rows()) {
        rows.sort_by_key(|row| row.1);
        let n = rows.len();
        let columns = rows.iter().map(|&(rank, t, event, w)| (t as u32, (rank % n) as u32, f64::from(event) * w, w));
        let (stages, ranks, event_weights, weights): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = columns.collect();
        let (mut concordant, mut comparable) = (0.0, 0.0);
        for (i, k) in (0..n * n).map(|k| (k / n, k % n)).filter(|&(i, k)| stages[i] < stages[k]) {
            let credit = f64::from(ranks[i] < ranks[k]) + f64::from(ranks[i] == ranks[k]) / 2.0;
            concordant += event_weights[i] * weights[k] * credit;
            comparable += event_weights[i] * weights[k];
        }
        let found = concordant_pairs(&stages, &ranks, &event_weights, &weights)?;
        prop_assert!((found.0 - concordant).abs() + (found.1 - comparable).abs() <= 1e-12 * comparable);
    }
}
