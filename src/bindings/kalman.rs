//! Python's view of `crate::kalman`.

use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray2};
use pyo3::prelude::*;

use super::run;
use crate::kalman::Series;

type Vector<'py> = PyReadonlyArray1<'py, f64>;
type Given<'py> = (PyReadonlyArray1<'py, usize>, Vector<'py>, Vector<'py>);

fn read<'a>((starts, times, weights): &'a Given) -> PyResult<Series<'a>> {
    Ok(Series::new(starts.as_slice()?, times.as_slice()?, weights.as_slice()?)?)
}

#[pyfunction]
fn kalman_likelihoods<'py>(
    series: Given<'py>,
    models: PyReadonlyArray2<f64>,
    values: Vector<'py>,
    threads: usize,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (py, series) = (values.py(), read(&series)?);
    let (models, values) = (models.as_slice()?.as_chunks().0, values.as_slice()?);
    let found = run(py, threads, |workers| series.likelihoods(models, values, workers))?;
    Ok(PyArray1::from_vec(py, found.concat().into_flattened()))
}

#[pyfunction]
fn kalman_whiten(
    series: Given,
    model: [f64; 8],
    mut columns: PyReadwriteArray2<f64>,
) -> PyResult<()> {
    let (py, series, columns) = (columns.py(), read(&series)?, columns.as_slice_mut()?);
    py.detach(|| series.whiten(model.into(), columns));
    Ok(())
}

#[pyfunction]
fn kalman_smooth<'py>(
    series: Given<'py>,
    model: [f64; 8],
    values: Vector<'py>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (py, series, values) = (values.py(), read(&series)?, values.as_slice()?);
    let found = py.detach(|| series.smooth(model.into(), values))?;
    Ok(PyArray1::from_vec(py, found.into_flattened()))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(kalman_likelihoods, module)?)?;
    module.add_function(wrap_pyfunction!(kalman_whiten, module)?)?;
    module.add_function(wrap_pyfunction!(kalman_smooth, module)?)
}
