//! The `condist._core` extension module: the only code that knows of Python.

mod elastic_net;
mod isotonic;
mod kalman;
mod learners;
mod partial;
mod quantiles;
mod spline;
mod survival;
mod trees;

use std::sync::OnceLock;

use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyValueError};
use pyo3::prelude::*;

use crate::error::{Error, Result};
use crate::parallel::{Interrupt, Workers};

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(cause) => PyValueError::new_err(cause),
            Error::Exhausted(cause) => PyMemoryError::new_err(cause),
            Error::Interrupted => PyKeyboardInterrupt::new_err(()),
        }
    }
}

/// Runs `kernel` without the GIL. What a signal handler raises meanwhile stops it.
fn run<T: Send>(
    py: Python<'_>,
    threads: usize,
    kernel: impl FnOnce(Workers) -> Result<T> + Send,
) -> PyResult<T> {
    let raised = OnceLock::new();
    let ask = || Python::attach(|py| py.check_signals().map_err(|e| raised.set(e)).is_err());
    let outcome = py.detach(|| {
        let interrupt = Interrupt::new(&ask);
        kernel(Workers::new(threads).interrupted_by(&interrupt))
    });
    raised.into_inner().map_or_else(|| Ok(outcome?), Err)
}

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(quantiles::ask_curves, module)?)?;
    module.add_function(wrap_pyfunction!(elastic_net::elastic_net, module)?)?;
    learners::register(module)?;
    trees::register(module)?;
    isotonic::register(module)?;
    kalman::register(module)?;
    partial::register(module)?;
    spline::register(module)?;
    survival::register(module)?;
    Ok(())
}
