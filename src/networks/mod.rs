//! Small neural networks in single precision: training them, and predicting from them.

mod matrix;
mod network;
mod training;

pub use network::{Architecture, Input};
pub use training::{Settings, Trainer};
