//! Kernels for right-censored responses.

pub mod concordance;
pub mod idr;
#[cfg(test)]
mod tests;
