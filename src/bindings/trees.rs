//! Python's view of `crate::trees`.

use numpy::{
    IntoPyArray, PyArray1, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray2,
    PyUntypedArrayMethods,
};
use pyo3::prelude::*;

use super::run;
use crate::error::ensure;
use crate::trees::{self, Preorder, Settings};

type Flat<'py, T> = Bound<'py, PyArray1<T>>;

#[pyclass(frozen, module = "condist._core")]
pub struct Forest(trees::Forest);

#[pymethods]
impl Forest {
    #[new]
    fn new(
        columns: PyReadonlyArray1<i32>,
        thresholds: PyReadonlyArray1<f64>,
        leaves: PyReadonlyArray2<f64>,
    ) -> PyResult<Self> {
        let (columns, thresholds) = (columns.to_vec()?, thresholds.to_vec()?);
        let values = leaves.as_array().iter().copied().collect();
        let trees = Preorder { columns, thresholds, leaves: values };
        Ok(Self(trees::Forest::new(trees, leaves.shape()[1])?))
    }

    /// Adds each row's leaves to `out`.
    fn add(
        &self,
        features: PyReadonlyArray2<f32>,
        mut out: PyReadwriteArray2<f64>,
    ) -> PyResult<()> {
        let (py, rows, width) = (features.py(), features.shape()[0], features.shape()[1]);
        let fits = width >= self.0.widths.0 && out.shape() == [rows, self.0.widths.1];
        ensure(fits && features.is_c_contiguous(), "the trees do not fit the features")?;
        let (features, out) = (features.as_slice()?, out.as_slice_mut()?);
        run(py, 1, |workers| self.0.add(features, width, out, workers))
    }
}

#[pyclass(module = "condist._core")]
pub struct Booster(trees::Booster);

#[pymethods]
impl Booster {
    #[new]
    #[allow(clippy::too_many_arguments)]
    fn new(
        features: PyReadonlyArray1<f32>,
        target: PyReadonlyArray1<f64>,
        weights: PyReadonlyArray1<f64>,
        is_held_out: PyReadonlyArray1<bool>,
        rate: f64,
        leaves: usize,
        ridge: f64,
        row_share: f64,
        column_share: f64,
        jitter: f64,
        seed: u64,
    ) -> PyResult<Self> {
        let settings = Settings { rate, leaves, ridge, row_share, column_share, jitter, seed };
        let (py, features, target) = (features.py(), features.as_slice()?, target.as_slice()?);
        let (weights, held_out) = (weights.as_slice()?, is_held_out.as_slice()?);
        run(py, 1, |_| trees::Booster::new(features, target, weights, held_out, settings)).map(Self)
    }

    fn grow<'py>(&mut self, py: Python<'py>, trees: usize) -> PyResult<Flat<'py, f64>> {
        Ok(run(py, 1, |workers| self.0.grow(trees, workers))?.into_pyarray(py))
    }

    /// The columns, thresholds and leaves of `Preorder`.
    fn trees<'py>(&self, py: Python<'py>) -> (Flat<'py, i32>, Flat<'py, f64>, Flat<'py, f64>) {
        let Preorder { columns, thresholds, leaves } = self.0.trees.clone();
        (columns.into_pyarray(py), thresholds.into_pyarray(py), leaves.into_pyarray(py))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Forest>()?;
    module.add_class::<Booster>()
}
