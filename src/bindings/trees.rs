//! Python's view of `crate::trees`.

use numpy::{
    IntoPyArray, PyArray1, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray2,
    PyUntypedArrayMethods,
};
use pyo3::prelude::*;

use super::run;
use crate::error::{Result, ensure};
use crate::trees::{self, Preorder, Settings};

type Flat<'py, T> = Bound<'py, PyArray1<T>>;

#[pyclass(frozen, module = "condist._core")]
pub struct Features(Vec<trees::Column>);

#[pymethods]
impl Features {
    #[new]
    fn new(knots: Vec<Option<Vec<f64>>>, values: Vec<PyReadonlyArray2<f64>>) -> PyResult<Self> {
        let columns = knots.into_iter().zip(values).map(|(knots, values)| {
            trees::Column::new(
                knots,
                values.as_array().iter().copied().collect(),
                values.shape()[1],
            )
        });
        Ok(Self(columns.collect::<Result<_>>()?))
    }

    /// The features of each row, one row after another.
    fn apply<'py>(&self, matrix: PyReadonlyArray2<'py, f64>) -> PyResult<Flat<'py, f64>> {
        let (py, matrix) = (matrix.py(), matrix.as_array());
        ensure(matrix.ncols() == self.0.len(), "the features do not fit the table")?;
        let features = run(py, 1, |_| {
            let mut out = vec![0.0; matrix.nrows() * self.0.iter().map(|c| c.width).sum::<usize>()];
            let mut start = 0;
            for (&x, column) in matrix.iter().zip(self.0.iter().cycle()) {
                column.write(x, &mut out[start..start + column.width])?;
                start += column.width;
            }
            Ok(out)
        })?;
        Ok(features.into_pyarray(py))
    }
}

#[pyclass(frozen, module = "condist._core")]
pub struct Forest(trees::Forest);

#[pymethods]
impl Forest {
    #[new]
    fn new(
        columns: PyReadonlyArray1<i32>,
        thresholds: PyReadonlyArray1<f64>,
        leaves: PyReadonlyArray2<f64>,
        subsets: PyReadonlyArray1<u8>,
    ) -> PyResult<Self> {
        let subsets = subsets.as_slice()?.as_chunks().0.to_vec();
        let (columns, thresholds) = (columns.to_vec()?, thresholds.to_vec()?);
        let values = leaves.as_array().iter().copied().collect();
        let trees = Preorder { columns, thresholds, subsets, leaves: values };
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
        is_category: Vec<bool>,
        target: PyReadonlyArray1<f64>,
        weights: PyReadonlyArray1<f64>,
        is_held_out: PyReadonlyArray1<bool>,
        rate: f64,
        leaves: usize,
        ridge: f64,
        row_share: f64,
        column_share: f64,
        jitter: f64,
        reach: f64,
        seed: u64,
    ) -> PyResult<Self> {
        let settings =
            Settings { rate, leaves, ridge, row_share, column_share, jitter, reach, seed };
        let (py, features, target) = (features.py(), features.as_slice()?, target.as_slice()?);
        let (weights, held_out) = (weights.as_slice()?, is_held_out.as_slice()?);
        run(py, 1, |_| {
            trees::Booster::new(features, &is_category, target, weights, held_out, settings)
        })
        .map(Self)
    }

    fn grow<'py>(&mut self, py: Python<'py>, trees: usize) -> PyResult<Flat<'py, f64>> {
        Ok(run(py, 1, |workers| self.0.grow(trees, workers))?.into_pyarray(py))
    }

    /// The columns, thresholds, leaves and subsets of `Preorder`.
    fn trees<'py>(
        &self,
        py: Python<'py>,
    ) -> (Flat<'py, i32>, Flat<'py, f64>, Flat<'py, f64>, Flat<'py, u8>) {
        let Preorder { columns, thresholds, subsets, leaves } = self.0.trees.clone();
        let subsets = subsets.into_flattened().into_pyarray(py);
        (columns.into_pyarray(py), thresholds.into_pyarray(py), leaves.into_pyarray(py), subsets)
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Features>()?;
    module.add_class::<Forest>()?;
    module.add_class::<Booster>()
}
