//! Isotonic distributional regression: the criterion (3) and the fit (4) in near-linear time.
//!
//! *Rows* are numbered by rising response, so a threshold is a count of rows. A row's *position*
//! is its place by rising index. At each threshold, F is the non-increasing least squares fit to
//! the indicators `row < threshold`, taken by position.

mod block;
mod cells;
pub mod criterion;
pub mod design;
pub mod fit;
pub mod integrals;
mod lanes;
pub mod lookup;
pub mod matrix;
pub mod monotone;
pub mod order;
pub mod pava;
pub mod sample;
mod slab;
mod sweep;
mod tails;
#[cfg(test)]
mod tests;
mod thinning;
