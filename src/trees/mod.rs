//! Regression trees: boosting them, and predicting from them.

mod bins;
mod boosting;
mod forest;

pub use boosting::{Booster, Settings};
pub use forest::{Forest, Preorder};
