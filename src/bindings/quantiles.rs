//! Python's view of `crate::quantiles`.

use numpy::{PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray2, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::run;
use crate::error::ensure;
use crate::quantiles::{Curves, Line, Query};

type Vector<'py> = PyReadonlyArray1<'py, f64>;

/// Writes `out[row, k]`, the answer at `points[k, row]`.
#[pyfunction]
#[allow(clippy::too_many_arguments)]
pub fn ask_curves(
    query: &str,
    grid: (Vector, Vector),
    anchors: PyReadonlyArray2<f64>,
    rows: (PyReadonlyArray1<u32>, Vector, Option<PyReadonlyArray2<f64>>),
    scale: (Vector, Vector, f64),
    points: PyReadonlyArray2<f64>,
    mut out: PyReadwriteArray2<f64>,
    threads: usize,
) -> PyResult<()> {
    let query = match query {
        "cdf" => Query::Cdf,
        "cdf_before" => Query::CdfBefore,
        "ccdf" => Query::Ccdf,
        "icdf" => Query::Icdf,
        "log_density" => Query::LogDensity,
        "chained_crps" => Query::ChainedCrps,
        "crps" => Query::Crps,
        "first_moment" => Query::Moment(1),
        "second_moment" => Query::Moment(2),
        _ => return Err(PyValueError::new_err(format!("unknown query {query}"))),
    };
    let ((levels, places), (latent, values, lattice)) = (grid, scale);
    let (positions, shares, moves) = rows;
    let (py, points) = (anchors.py(), points.as_array());
    let fits = out.shape() == points.t().shape() && out.shape()[0] == positions.len();
    ensure(fits && anchors.is_c_contiguous(), "the shapes do not match")?;
    let curves = Curves {
        levels: levels.as_slice()?,
        places: places.as_slice()?,
        anchors: (anchors.as_slice()?, anchors.shape()[1]),
        positions: positions.as_slice()?,
        shares: shares.as_slice()?,
        moves: moves.as_ref().map_or(Ok(&[][..]), |moves| moves.as_slice())?.as_chunks().0,
        map: Line::new(latent.as_slice()?, values.as_slice()?)?,
        lattice,
    };
    let out = out.as_slice_mut()?;
    run(py, threads, |workers| curves.answer(query, &|row, k| points[[k, row]], out, workers))
}
