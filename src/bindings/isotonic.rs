//! Bindings for `crate::isotonic`. NumPy allocates the large results, so that it can refuse them.

use numpy::{
    IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray1,
    PyReadwriteArray2, PyUntypedArrayMethods,
};
use pyo3::prelude::*;

use super::run;
use crate::error::{ensure, ensure_memory};
use crate::isotonic::criterion::{along_directions, criterion};
use crate::isotonic::design::{self, Design};
use crate::isotonic::fit::Fit;
use crate::isotonic::integrals::Cuts;
use crate::isotonic::lookup::{Mixtures, Probability, Quantile};
use crate::isotonic::matrix::Matrix;
use crate::isotonic::monotone::MonotoneFit;
use crate::isotonic::order;
use crate::isotonic::sample::Sample;

type Floats<'py> = PyReadonlyArray1<'py, f64>;
type Integers<'py> = PyReadonlyArray1<'py, u32>;
type Array<'py, T = f64> = Bound<'py, PyArray1<T>>;

/// A bound on the working memory of sorting or querying.
const BYTES_PER_ITEM: usize = 48;

fn matrix<'a>(x: &'a PyReadonlyArray2<f64>) -> PyResult<Matrix<'a>> {
    Ok(Matrix::new(x.as_slice()?, x.shape()[1], !x.is_c_contiguous())?)
}

fn optional<'a>(values: &'a Option<Floats>) -> PyResult<Option<&'a [f64]>> {
    Ok(values.as_ref().map(|values| values.as_slice()).transpose()?)
}

#[pyfunction]
fn argsort<'py>(values: Floats<'py>, threads: usize) -> PyResult<Array<'py, u32>> {
    let (py, values) = (values.py(), values.as_slice()?);
    ensure_memory(BYTES_PER_ITEM * values.len())?;
    Ok(run(py, threads, |workers| order::argsort(values, workers))?.into_pyarray(py))
}

#[pyfunction]
fn count_up_to<'py>(
    sorted: Floats,
    queries: Floats<'py>,
    threads: usize,
) -> PyResult<Array<'py, u32>> {
    let (py, sorted, queries) = (queries.py(), sorted.as_slice()?, queries.as_slice()?);
    ensure_memory(4 * queries.len())?;
    let mut counts = vec![0; queries.len()];
    let tasks = queries.chunks(8192).zip(counts.chunks_mut(8192));
    run(py, threads, |workers| workers.map(tasks, |(q, out)| order::count_up_to(sorted, q, out)))?;
    Ok(counts.into_pyarray(py))
}

#[pyfunction]
fn group_totals<'py>(groups: Integers, values: Floats<'py>, count: usize) -> PyResult<Array<'py>> {
    ensure_memory(8 * count)?;
    Ok(design::group_totals(groups.as_slice()?, values.as_slice()?, count)?
        .into_pyarray(values.py()))
}

#[pyfunction]
fn project(
    x: PyReadonlyArray2<f64>,
    alpha: Floats,
    mut out: PyReadwriteArray1<f64>,
    threads: usize,
) -> PyResult<()> {
    let (py, x, alpha, out) = (x.py(), matrix(&x)?, alpha.as_slice()?, out.as_slice_mut()?);
    run(py, threads, |workers| x.project(alpha, out, workers))
}

#[pyfunction]
fn column_ranges<'py>(
    x: PyReadonlyArray2<'py, f64>,
    threads: usize,
) -> PyResult<(Array<'py>, Array<'py>)> {
    let (py, x) = (x.py(), matrix(&x)?);
    let (least, greatest) = run(py, threads, |workers| x.column_ranges(workers))?;
    Ok((least.into_pyarray(py), greatest.into_pyarray(py)))
}

#[pyfunction]
fn canonical_order<'py>(
    x: PyReadonlyArray2<f64>,
    y: Floats<'py>,
    threads: usize,
) -> PyResult<(Array<'py, u32>, Array<'py, bool>, Array<'py>)> {
    let (py, x, y) = (y.py(), matrix(&x)?, y.as_slice()?);
    ensure_memory(BYTES_PER_ITEM * y.len())?;
    let (order, is_new, y) = run(py, threads, |workers| x.canonical_order(y, workers))?;
    Ok((order.into_pyarray(py), is_new.into_pyarray(py), y.into_pyarray(py)))
}

#[pyclass(name = "Sample", module = "condist._core", frozen)]
struct PySample(Sample);

#[pymethods]
impl PySample {
    #[new]
    fn new(rows: usize, weights: Option<Floats>, cuts: Integers) -> PyResult<Self> {
        ensure_memory(12 * rows)?;
        Ok(Self(Sample::new(rows, optional(&weights)?, cuts.as_slice()?.to_vec())?))
    }

    /// The end position and the mean of each block of the non-decreasing fit.
    fn monotone_fit<'py>(
        &self,
        y: Floats<'py>,
        order: Integers,
        threads: usize,
    ) -> PyResult<(Array<'py, u32>, Array<'py>)> {
        let (py, y, rows) = (y.py(), y.as_slice()?, order.as_slice()?);
        let n = self.0.rows();
        ensure(
            y.len() == n && rows.len() == n && rows.iter().all(|&r| (r as usize) < n),
            "bad order",
        )?;
        let fit = run(py, threads, |workers| MonotoneFit::new(&self.0, y, rows, workers))?;
        Ok((fit.ends.into_pyarray(py), fit.means.into_pyarray(py)))
    }
}

#[pyclass(name = "Design", module = "condist._core", frozen)]
struct PyDesign(Design);

#[pymethods]
impl PyDesign {
    #[new]
    fn new(
        x: PyReadonlyArray2<f64>,
        order: Integers,
        shift: Floats,
        factor: Floats,
        threads: usize,
    ) -> PyResult<Self> {
        let (py, x, order) = (x.py(), matrix(&x)?, order.as_slice()?);
        let (shift, factor) = (shift.as_slice()?, factor.as_slice()?);
        run(py, threads, |workers| Design::new(x, order, shift, factor, workers)).map(Self)
    }

    fn project(
        &self,
        alpha: Floats,
        mut out: PyReadwriteArray1<f64>,
        threads: usize,
    ) -> PyResult<()> {
        let (py, alpha, out) = (alpha.py(), alpha.as_slice()?, out.as_slice_mut()?);
        run(py, threads, |workers| self.0.project(alpha, out, workers))
    }

    fn group_sums<'py>(
        &self,
        groups: Integers<'py>,
        count: usize,
        weights: Floats,
        threads: usize,
    ) -> PyResult<Array<'py>> {
        let (py, groups, weights) = (groups.py(), groups.as_slice()?, weights.as_slice()?);
        let sums = run(py, threads, |workers| self.0.group_sums(groups, count, weights, workers))?;
        Ok(sums.into_pyarray(py))
    }

    fn gram<'py>(&self, weights: Floats<'py>, threads: usize) -> PyResult<Array<'py>> {
        let (py, weights) = (weights.py(), weights.as_slice()?);
        Ok(run(py, threads, |workers| self.0.gram(weights, workers))?.into_pyarray(py))
    }

    fn criterion<'py>(
        &self,
        sample: &PySample,
        scale: Floats,
        alphas: Floats<'py>,
        threads: usize,
    ) -> PyResult<Array<'py>> {
        let (py, scale, alphas) = (alphas.py(), scale.as_slice()?, alphas.as_slice()?);
        let values = run(py, threads, |workers| {
            along_directions(&self.0, alphas, workers, |order, w| {
                criterion(&sample.0, scale, order, w)
            })
        })?;
        Ok(values.into_pyarray(py))
    }

    fn squared_error<'py>(
        &self,
        sample: &PySample,
        y: Floats,
        alphas: Floats<'py>,
        threads: usize,
    ) -> PyResult<Array<'py>> {
        let (py, y, alphas) = (alphas.py(), y.as_slice()?, alphas.as_slice()?);
        let values = run(py, threads, |workers| {
            along_directions(&self.0, alphas, workers, |order, w| {
                Ok(MonotoneFit::new(&sample.0, y, order, w)?.mean_squared_error)
            })
        })?;
        Ok(values.into_pyarray(py))
    }
}

#[pyclass(name = "Fit", module = "condist._core", frozen)]
struct PyFit(Fit);

#[pymethods]
impl PyFit {
    #[new]
    fn new(y: Floats, weights: Option<Floats>, order: Integers, threads: usize) -> PyResult<Self> {
        let (py, y, weights, order) =
            (y.py(), y.as_slice()?, optional(&weights)?, order.as_slice()?);
        run(py, threads, |workers| Fit::new(y, weights, order, workers)).map(Self)
    }

    /// Probabilities, or with `inverse` quantiles. `crossed` asks all values of every row.
    #[allow(clippy::too_many_arguments)]
    fn look_up(
        &self,
        positions: Integers,
        shares: Floats,
        values: Floats,
        inverse: bool,
        crossed: bool,
        mut out: PyReadwriteArray2<f64>,
        threads: usize,
    ) -> PyResult<()> {
        ensure_memory(BYTES_PER_ITEM * positions.len())?;
        let rows = Mixtures::new(&self.0, positions.as_slice()?, shares.as_slice()?)?;
        let (py, values, out) = (values.py(), values.as_slice()?, out.as_slice_mut()?);
        run(py, threads, |workers| match (inverse, crossed) {
            (false, false) => self.0.paired::<Probability>(rows, values, out, workers),
            (false, true) => self.0.crossed::<Probability>(rows, values, out, workers),
            (true, false) => self.0.paired::<Quantile>(rows, values, out, workers),
            (true, true) => self.0.crossed::<Quantile>(rows, values, out, workers),
        })
    }

    fn tails<'py>(
        &self,
        positions: Integers,
        y: Floats<'py>,
        levels: Floats,
        scale: Floats,
        squared: bool,
        threads: usize,
    ) -> PyResult<(Array<'py>, Array<'py>)> {
        let (py, scale) = (y.py(), scale.as_slice()?);
        let cuts =
            Cuts { positions: positions.as_slice()?, y: y.as_slice()?, levels: levels.as_slice()? };
        ensure_memory(2 * BYTES_PER_ITEM * cuts.y.len())?;
        let (below, above) = run(py, threads, |workers| match squared {
            true => self.0.tails(cuts, scale, |f| f * f, workers),
            false => self.0.tails(cuts, scale, |f| f, workers),
        })?;
        Ok((below.into_pyarray(py), above.into_pyarray(py)))
    }

    fn gaps<'py>(&self, scale: Floats<'py>, threads: usize) -> PyResult<Array<'py>> {
        let (py, scale) = (scale.py(), scale.as_slice()?);
        ensure_memory(8 * self.0.rows())?;
        Ok(run(py, threads, |workers| self.0.gaps(scale, workers))?.into_pyarray(py))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(argsort, module)?)?;
    module.add_function(wrap_pyfunction!(count_up_to, module)?)?;
    module.add_function(wrap_pyfunction!(group_totals, module)?)?;
    module.add_function(wrap_pyfunction!(project, module)?)?;
    module.add_function(wrap_pyfunction!(canonical_order, module)?)?;
    module.add_function(wrap_pyfunction!(column_ranges, module)?)?;
    module.add_class::<PySample>()?;
    module.add_class::<PyDesign>()?;
    module.add_class::<PyFit>()
}
