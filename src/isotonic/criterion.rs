//! The criterion (3), and the evaluation of a loss along many directions.

use super::design::Design;
use super::order::argsort;
use super::sample::Sample;
use super::slab::divide;
use crate::error::{Result, ensure, ensure_memory};
use crate::parallel::Workers;

/// Cells in a block at which sweeping becomes cheaper than dividing.
const GRAIN: usize = 40;
/// Below this many rows, one evaluation is too short to share among threads.
pub const SHARED_ROWS: usize = 4096;
/// A bound on the working memory of one evaluation or fit.
pub const BYTES_PER_ROW: usize = 100;

/// Equation (3) at its minimising F. Q gives threshold `j` the mass `scale[j + 1] - scale[j]`.
pub fn criterion(sample: &Sample, scale: &[f64], order: &[u32], workers: Workers) -> Result<f64> {
    ensure(scale.len() == sample.cuts().len() + 1, "the scale does not match the thresholds")?;
    ensure(order.len() == sample.rows(), "the order does not match the rows")?;
    let parts = divide(sample, order, GRAIN, workers, |total: &mut f64, slab, sweeper| {
        let mut sum = 0.0;
        sweeper.sweep(sample, slab, |block| {
            let mass =
                scale[block.thresholds.end as usize] - scale[block.thresholds.start as usize];
            sum += block.ones * (block.weight - block.ones) / block.weight * mass;
        });
        *total += sum;
    })?;
    Ok((parts.iter().sum::<f64>() / sample.total_weight()).abs())
}

/// Applies `loss` to the order of the rows along each direction in `alphas`.
pub fn along_directions(
    design: &Design,
    alphas: &[f64],
    workers: Workers,
    loss: impl Fn(&[u32], Workers) -> Result<f64> + Sync,
) -> Result<Vec<f64>> {
    let (rows, d) = (design.rows(), design.columns());
    ensure(alphas.len().is_multiple_of(d), "alpha does not match the columns")?;
    let evaluate = |alpha: &[f64], workers: Workers| {
        let mut index = vec![0.0; rows];
        design.project(alpha, &mut index, workers)?;
        let order = argsort(&index, workers)?;
        drop(index);
        loss(&order, workers)
    };
    // Threads take whole directions while those go round, and share the rest. With very many
    // rows they share all, to hold one evaluation in memory at a time.
    let count = alphas.len() / d;
    let whole = match rows {
        ..SHARED_ROWS => count,
        SHARED_ROWS..500_000 => count - count % workers.threads(),
        _ => 0,
    };
    ensure_memory(BYTES_PER_ROW * rows * whole.clamp(1, workers.threads()))?;
    let (whole, shared) = alphas.split_at(whole * d);
    let values = workers.map(whole.chunks(d), |alpha| evaluate(alpha, workers.serial()))?;
    values.into_iter().chain(shared.chunks(d).map(|alpha| evaluate(alpha, workers))).collect()
}
