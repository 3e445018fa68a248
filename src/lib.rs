//! The loops over rows behind the `condist` Python package.
//!
//! The crate builds, tests and benches without Python; the `python` feature adds the bindings.

pub mod elastic_net;
pub mod error;
mod floats;
pub mod isotonic;
pub mod kalman;
pub mod matern;
pub mod networks;
pub mod parallel;
pub mod partial;
pub mod quantiles;
pub mod spline;
pub mod survival;
pub mod trees;

#[cfg(feature = "python")]
mod bindings;
