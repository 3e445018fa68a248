//! Python's view of `crate::elastic_net`.

use numpy::{PyReadonlyArray1, PyReadwriteArray1};
use pyo3::prelude::*;

use super::run;

#[pyfunction]
pub fn elastic_net(
    gram: PyReadonlyArray1<f64>,
    cross: PyReadonlyArray1<f64>,
    penalties: (f64, f64),
    signs: PyReadonlyArray1<f64>,
    mut coefficients: PyReadwriteArray1<f64>,
) -> PyResult<()> {
    let (py, gram, cross, signs) =
        (gram.py(), gram.as_slice()?, cross.as_slice()?, signs.as_slice()?);
    let out = coefficients.as_slice_mut()?;
    run(py, 1, |workers| crate::elastic_net::descend(gram, cross, penalties, signs, out, workers))
}
