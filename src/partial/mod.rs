//! Isotonic distributional regression under a partial order.
//!
//! The distinct covariate points are the *nodes*. One precedes another if none of its coordinates
//! is larger. At each threshold, F is the least squares fit to the indicators of the responses at
//! or below it, among the functions that do not rise along the order.

mod bits;
pub mod fit;
mod forest;
mod history;
pub mod queries;
mod relation;
mod share;
mod sweep;
#[cfg(test)]
mod tests;
