//! Bindings for `crate::partial`.

use numpy::{PyReadonlyArray1, PyReadwriteArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::run;
use crate::partial::fit::Fit;
use crate::partial::queries::Query;

type Floats<'py> = PyReadonlyArray1<'py, f64>;

#[pyclass(module = "condist._core", frozen)]
struct PartialFit(Fit);

#[pymethods]
impl PartialFit {
    #[new]
    fn new(
        columns: Floats,
        points: PyReadonlyArray1<u32>,
        y: Floats,
        weights: Floats,
        threads: usize,
    ) -> PyResult<Self> {
        let (py, columns, points) = (y.py(), columns.as_slice()?, points.as_slice()?);
        let (y, weights) = (y.as_slice()?, weights.as_slice()?);
        run(py, threads, |workers| Fit::new(columns, points, y, weights, workers)).map(Self)
    }

    fn answer(
        &self,
        query: &str,
        points: Floats,
        axis: Floats,
        mut values: PyReadwriteArray1<f64>,
        threads: usize,
    ) -> PyResult<()> {
        let query = match query {
            "cdf" => Query::Probability,
            "icdf" => Query::Quantile,
            "crps" => Query::Score,
            "moments" => Query::Moments,
            _ => return Err(PyValueError::new_err(format!("unknown query {query}"))),
        };
        let (py, points, axis) = (axis.py(), points.as_slice()?, axis.as_slice()?);
        let values = values.as_slice_mut()?;
        run(py, threads, |workers| self.0.answer(query, points, axis, values, workers))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PartialFit>()
}
