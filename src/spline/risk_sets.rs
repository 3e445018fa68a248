//! The part of the Cox model's information that comes from the means of the risk sets.

use multiversion::multiversion;

use super::design::{Design, OVERHANG, Tile};
use super::families::ensure_rows;
use super::math::{add_lanes, add_scaled, quad_at};
use crate::error::{Result, ensure, ensure_memory};
use crate::parallel::{Workers, chunks};

const WIDE: usize = 500;

/// What a stretch of rows contributes, as if the running sum began at zero.
struct Stretch {
    half: Vec<f64>,
    running: Vec<f64>,
    /// The rows that also see the running sum of the stretches before, added up with their factors.
    inheriting: Vec<f64>,
    has_restarted: bool,
}

/// Computes the sum over `k` of `a[k] S[k] S[k]'`, where `S[k]` sums `risks[i] z[i]` over the rows
/// `i <= k` since the last restart.
///
/// `remaining[i]` must be the sum of `a[k]` from `i` up to the next restart. Summing by parts then
/// takes one sparse row times one dense vector for each row, and no dense outer product.
pub fn running_outer_products(
    design: &Design,
    risks: &[f64],
    remaining: &[f64],
    restarts: &[bool],
    workers: Workers,
) -> Result<Vec<f64>> {
    ensure_rows(design.rows(), &[Some(risks), Some(remaining)])?;
    ensure(restarts.len() == design.rows(), "the data differ in length")?;
    let columns = design.columns();
    let side = (columns + OVERHANG).next_multiple_of(4);
    let tasks = ((1 << 22) / (side * side)).clamp(2, 16);
    ensure_memory(8 * side * side * (tasks + 2))?;
    let task_tiles = design.tiles().div_ceil(tasks).max(16);
    let stretches = workers.map(chunks(design.tiles(), task_tiles), |tiles| {
        let [half, running, inheriting] = [side * side, side, side].map(|len| vec![0.0; len]);
        let mut stretch = Stretch { half, running, inheriting, has_restarted: false };
        let mut tile = Tile::default();
        for index in tiles {
            workers.check()?;
            design.expand(index, &mut tile);
            add_tile(&mut stretch, design, &tile, risks, remaining, restarts, workers)?;
        }
        Ok(stretch)
    })?;

    let (mut half, mut running) = (vec![0.0; side * side], vec![0.0; side]);
    for stretch in stretches.into_iter().collect::<Result<Vec<_>>>()? {
        add_scaled(&mut half, 1.0, &stretch.half);
        for (row, &factor) in half.chunks_mut(side).zip(&stretch.inheriting) {
            add_scaled(row, factor, &running);
        }
        if stretch.has_restarted {
            running.fill(0.0);
        }
        add_scaled(&mut running, 1.0, &stretch.running);
    }
    let entries = (0..columns * columns).map(|at| (at / columns, at % columns));
    Ok(entries.map(|(i, j)| half[i * side + j] + half[j * side + i]).collect())
}

#[multiversion(targets("x86_64+avx2"))]
fn add_tile(
    stretch: &mut Stretch,
    design: &Design,
    tile: &Tile,
    risks: &[f64],
    remaining: &[f64],
    restarts: &[bool],
    workers: Workers,
) -> Result<()> {
    let Stretch { half, running, inheriting, has_restarted } = stretch;
    let side = running.len();
    for (row, runs) in tile.rows.clone().zip(tile.runs.chunks_exact(design.plans.len())) {
        // One row of a wide design takes milliseconds.
        if side > WIDE {
            workers.check()?;
        }
        if restarts[row] {
            running.fill(0.0);
            *has_restarted = true;
        }
        let (risk, factor) = (risks[row], risks[row] * remaining[row]);
        if risk == 0.0 {
            continue;
        }
        // The row meets the running sum halfway through its own arrival.
        for run in runs {
            add_lanes(quad_at(running, run.start), 0.5 * risk, run.values);
        }
        for (run, plan) in runs.iter().zip(&design.plans) {
            let sums = half[run.start * side..].chunks_exact_mut(side);
            for (sum, value) in sums.zip(&run.values[..plan.len]) {
                for (sum, &quad) in sum.as_chunks_mut().0.iter_mut().zip(running.as_chunks().0) {
                    add_lanes::<4>(sum, factor * value, quad);
                }
            }
        }
        for run in runs {
            add_lanes(quad_at(running, run.start), 0.5 * risk, run.values);
            if !*has_restarted {
                add_lanes(quad_at(inheriting, run.start), factor, run.values);
            }
        }
    }
    Ok(())
}
