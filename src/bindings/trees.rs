//! Python's view of `crate::trees`.

use numpy::{
    IntoPyArray, PyArray1, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray2,
    PyUntypedArrayMethods,
};
use pyo3::prelude::*;

use super::run;
use crate::error::ensure;
use crate::trees::{self, Settings};

type Flat<'py, T> = Bound<'py, PyArray1<T>>;

#[pyclass(frozen, module = "condist._core")]
pub struct Forest {
    forest: trees::Forest,
    width: usize,
}

#[pymethods]
impl Forest {
    #[new]
    fn new(
        roots: PyReadonlyArray1<u32>,
        children: PyReadonlyArray1<u32>,
        columns: PyReadonlyArray1<u32>,
        values: PyReadonlyArray1<f64>,
    ) -> PyResult<Self> {
        let forest = trees::Forest {
            roots: roots.to_vec()?,
            children: children.as_slice()?.as_chunks().0.to_vec(),
            columns: columns.to_vec()?,
            values: values.to_vec()?,
        };
        Ok(Self { width: forest.width()?, forest })
    }

    /// Adds each row's leaves to `out`: their values, or the rows of `table` that these number.
    fn add(
        &self,
        py: Python<'_>,
        features: PyReadonlyArray2<f32>,
        table: Option<PyReadonlyArray2<f32>>,
        mut out: PyReadwriteArray2<f64>,
    ) -> PyResult<()> {
        let widths = (features.shape()[1], table.as_ref().map_or(1, |table| table.shape()[1]));
        let fits = widths.0 >= self.width && out.shape() == [features.shape()[0], widths.1];
        ensure(fits && features.is_c_contiguous(), "the trees do not fit the features")?;
        let (features, out) = (features.as_slice()?, out.as_slice_mut()?);
        let table = table.as_ref().map(|table| table.as_slice()).transpose()?;
        run(py, 1, |workers| match table {
            None => self.forest.visit_leaves(features, out, widths, workers, |o, v| o[0] += v),
            Some(table) => self.forest.visit_leaves(features, out, widths, workers, |out, leaf| {
                let values = table.iter().skip(leaf as usize * widths.1);
                out.iter_mut().zip(values).for_each(|(sum, &value)| *sum += f64::from(value));
            }),
        })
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

    /// The arguments of `Forest`.
    fn trees<'py>(
        &self,
        py: Python<'py>,
    ) -> (Flat<'py, u32>, Flat<'py, u32>, Flat<'py, u32>, Flat<'py, f64>) {
        let trees::Forest { roots, children, columns, values } = self.0.forest.clone();
        let [roots, children, columns] =
            [roots, children.into_flattened(), columns].map(|nodes| nodes.into_pyarray(py));
        (roots, children, columns, values.into_pyarray(py))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Forest>()?;
    module.add_class::<Booster>()
}
