//! `Z' W Z` for many weights in each row.
//!
//! Rows that start two runs at the same columns add to the same sixteen entries. So they are
//! grouped, and a group's sums stay in registers.

use multiversion::multiversion;

use super::design::{RunPlan, TILE};
use super::lanes::Lanes;
use super::margin::Run;
use super::math::quad_at;
use crate::error::Result;
use crate::parallel::Workers;

/// Weights are accumulated this many at a time.
pub(super) const LANES: usize = 8;

/// Adds the upper triangles for the weights at the places `used` among each row's. `grams` is
/// indexed by group of weights, two columns, and weight.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
pub(super) fn add_grams(
    grams: &mut [f64],
    side: usize,
    plans: &[RunPlan],
    runs: &[Run],
    (weights, used): (&[f64], &[usize]),
    workers: Workers,
) -> Result<()> {
    let (grams, rows) = (grams.as_chunks_mut::<LANES>().0, runs.len() / plans.len());
    let mut planes = vec![[Lanes::<LANES>::ZERO; TILE]; used.len().div_ceil(LANES)];
    for (row, weights) in weights.chunks_exact(weights.len() / rows).enumerate() {
        for (plane, places) in planes.iter_mut().zip(used.chunks(LANES)) {
            plane[row].0.iter_mut().zip(places).for_each(|(lane, &place)| *lane = weights[place]);
        }
    }
    let run = |row: u8, plan: usize| &runs[usize::from(row) * plans.len() + plan];
    let all: Vec<u8> = (0..=u8::MAX).take(rows).collect();
    let (mut by_left, mut order, mut products) = (all.clone(), all.clone(), [[0.0; 16]; TILE]);
    let mut counts = vec![0; side];
    for a in 0..plans.len() {
        workers.check()?;
        sort_by_count(&all, &mut by_left, &mut counts, |row| run(row, a).start);
        for b in a..plans.len() {
            sort_by_count(&by_left, &mut order, &mut counts, |row| run(row, b).start);
            let corner = |row: u8| run(row, a).start * side + run(row, b).start;
            for group in order.chunk_by(|&one, &other| corner(one) == corner(other)) {
                for (products, &row) in products.iter_mut().zip(group) {
                    let (left, right) = (run(row, a).values, run(row, b).values);
                    *products = std::array::from_fn(|k| left[k / 4] * right[k % 4]);
                }
                for (plane, weights) in grams.chunks_exact_mut(side * side).zip(&planes) {
                    let mut sums = [[Lanes::ZERO; 4]; 4];
                    for (products, &row) in products.iter().zip(group) {
                        let weights = weights[usize::from(row)];
                        sums = four(
                            #[inline(always)]
                            |i| {
                                four(
                                    #[inline(always)]
                                    |j| sums[i][j] + weights * products[4 * i + j],
                                )
                            },
                        );
                    }
                    let block = &mut plane[corner(group[0])..];
                    four(
                        #[inline(always)]
                        |i| {
                            let entries = quad_at(block, i * side);
                            *entries = four(
                                #[inline(always)]
                                |j| (Lanes(entries[j]) + sums[i][j]).0,
                            );
                        },
                    );
                }
            }
        }
    }
    Ok(())
}

/// A loop here would be vectorised across its steps, with slow gathers, and not along the lanes.
#[inline(always)]
fn four<T>(mut step: impl FnMut(usize) -> T) -> [T; 4] {
    [step(0), step(1), step(2), step(3)]
}

/// A stable counting sort of the rows of a tile.
#[inline(always)]
fn sort_by_count(rows: &[u8], sorted: &mut [u8], counts: &mut [u16], key: impl Fn(u8) -> usize) {
    let (mut least, mut most, mut before) = (usize::MAX, 0, 0);
    for &row in rows {
        counts[key(row)] += 1;
        (least, most) = (least.min(key(row)), most.max(key(row)));
    }
    for count in &mut counts[least..=most] {
        before += std::mem::replace(count, before);
    }
    for &row in rows {
        sorted[usize::from(counts[key(row)])] = row;
        counts[key(row)] += 1;
    }
    counts[least..=most].fill(0);
}

const _: () = assert!(TILE == 1 << u8::BITS);
