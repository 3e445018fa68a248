//! Bindings for `crate::survival`.

use numpy::{PyReadonlyArray1, PyReadwriteArray1};
use pyo3::prelude::*;

use super::run;
use crate::error::ensure_memory;
use crate::survival::{concordance, idr};

type Floats<'py> = PyReadonlyArray1<'py, f64>;
type Integers<'py> = PyReadonlyArray1<'py, u32>;

#[pyfunction]
fn survival_idr(
    groups: usize,
    events: Floats,
    censored: Floats,
    mut out: PyReadwriteArray1<f64>,
    threads: usize,
) -> PyResult<()> {
    let counts = idr::Counts { groups, events: events.as_slice()?, censored: censored.as_slice()? };
    let out = out.as_slice_mut()?;
    run(events.py(), threads, |workers| idr::survival_idr(counts, out, workers))
}

#[pyfunction]
fn concordant_pairs(
    stages: Integers,
    ranks: Integers,
    event_weights: Floats,
    weights: Floats,
) -> PyResult<(f64, f64)> {
    let (py, stages, ranks) = (stages.py(), stages.as_slice()?, ranks.as_slice()?);
    let (event_weights, weights) = (event_weights.as_slice()?, weights.as_slice()?);
    ensure_memory(16 * stages.len())?;
    run(py, 1, |_| concordance::concordant_pairs(stages, ranks, event_weights, weights))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(survival_idr, module)?)?;
    module.add_function(wrap_pyfunction!(concordant_pairs, module)?)
}
