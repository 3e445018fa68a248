//! The loops over rows of the spline models.
//!
//! Every context has the same shape. A sparse [`Design`] maps coefficients to a few predictors in
//! each row, and a [`RowLikelihood`] scores them. [`derivatives`] sums the result over the rows.

mod clusters;
mod curve;
mod dense;
mod derivatives;
mod design;
pub mod families;
mod grams;
mod integral;
mod lanes;
mod margin;
pub(crate) mod math;
mod quadrature;
mod risk_sets;

pub use clusters::Clusters;
pub use curve::{Curves, Query};
pub use derivatives::{Derivatives, RowLikelihood, derivatives};
pub use design::Design;
pub use families::{Family, Given, Regression, Softmax};
pub use integral::Integral;
pub use margin::Margin;
pub use risk_sets::running_outer_products;
