//! Regression trees: boosting them, and predicting from them.

mod bins;
mod boosting;
mod features;
mod forest;

pub use boosting::{Booster, Settings};
pub use features::Column;
pub use forest::{Forest, Preorder, Subset};
