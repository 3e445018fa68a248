//! `Z' W Z` by matrix products, for a wide design in which most entries are not zero.

use super::design::{Design, Tile};
use crate::error::Result;
use crate::parallel::{Workers, chunks};

/// Rows of the result in one product, after which an interrupt is noticed.
const BLOCK: usize = 128;

/// Whether products beat sums over the non-zero entries, which are about ten times dearer each.
pub(super) fn pays(design: &Design) -> bool {
    let entries: usize = design.plans.iter().map(|plan| plan.len).sum();
    entries >= BLOCK && design.columns() <= 3 * entries
}

/// Adds the upper triangle of a tile's `Z' W Z` to `gram`, whose rows have `side` entries.
pub(super) fn add_gram(
    gram: &mut [f64],
    side: usize,
    design: &Design,
    tile: &Tile,
    weights: &[f64],
    workers: Workers,
) -> Result<()> {
    let (mut plain, mut weighted) =
        (vec![0.0; weights.len() * side], vec![0.0; weights.len() * side]);
    for (row, runs) in tile.runs.chunks_exact(design.plans.len()).enumerate() {
        for (j, value) in design.entries(runs) {
            (plain[row * side + j], weighted[row * side + j]) = (value, weights[row] * value);
        }
    }
    for block in chunks(side, BLOCK) {
        workers.check()?;
        add_block(gram, &weighted, &plain, side, block.start, block.len());
    }
    Ok(())
}

/// Adds `count` rows of `A' B` from `first` on, each from that column on.
#[allow(unsafe_code)]
fn add_block(out: &mut [f64], a: &[f64], b: &[f64], side: usize, first: usize, count: usize) {
    let (rows, stride) = (a.len() / side, side as isize);
    assert!(b.len() == a.len() && first + count <= side && out.len() >= side * side);
    let (a, b) = (a[first..].as_ptr(), b[first..].as_ptr());
    let (out, width) = (out[first * side + first..].as_mut_ptr(), side - first);
    // SAFETY: the assertion shows that the shapes and strides stay within the three slices.
    unsafe {
        matrixmultiply::dgemm(
            count, rows, width, 1.0, a, 1, stride, b, stride, 1, 1.0, out, stride, 1,
        );
    }
}
