//! Python's view of `crate::spline`.
#![allow(clippy::too_many_arguments)]

use numpy::{
    IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArray3, PyReadwriteArray1,
    PyReadwriteArray2, PyUntypedArrayMethods,
};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::run;
use crate::error::ensure;
use crate::spline::{
    self, Clusters, Curves, Given, Integral, Query, Regression, RowLikelihood, Softmax, families,
};

type Vector<'py> = PyReadonlyArray1<'py, f64>;
type Matrix<'py> = PyReadonlyArray2<'py, f64>;
type Flat<'py> = Bound<'py, PyArray1<f64>>;
type Derivatives<'py> = (f64, Flat<'py>, Flat<'py>);

/// Each row's cluster, and the number of clusters.
type Labelled<'py> = (PyReadonlyArray1<'py, usize>, usize);

/// What a pass gives: the gradient, with or without the information, or each cluster's gradient,
/// or each cluster's information along a direction of its own.
#[derive(FromPyObject)]
enum Wanted<'py> {
    Information(bool),
    ByCluster(Labelled<'py>),
    Along(Vector<'py>, Labelled<'py>),
}

fn clusters_of<'a>((labels, count): &'a Labelled) -> PyResult<Clusters<'a>> {
    Ok(Clusters { labels: labels.as_slice()?, count: *count })
}

fn optional<'a>(vector: &'a Option<Vector>) -> PyResult<Option<&'a [f64]>> {
    Ok(vector.as_ref().map(|vector| vector.as_slice()).transpose()?)
}

/// A matrix's entries row by row. `as_slice` alone would also accept column order.
fn rows_of<'a>(matrix: &'a Matrix) -> PyResult<&'a [f64]> {
    ensure(matrix.is_c_contiguous(), "the matrix must be in row order")?;
    Ok(matrix.as_slice()?)
}

#[pyclass(frozen, module = "condist._core")]
pub struct Pieces(spline::Margin);

#[pymethods]
impl Pieces {
    #[new]
    fn new(breaks: Vector, first: Vec<usize>, table: PyReadonlyArray3<f64>) -> PyResult<Self> {
        let entries: Vec<f64> = table.as_array().iter().copied().collect();
        Ok(Self(spline::Margin::new(breaks.as_slice()?, &first, &entries, table.shape()[2])?))
    }

    /// Writes `out[row, k]`, the answer at `points[k, row]` of the curve with `theta[row]`.
    fn answer(
        &self,
        py: Python<'_>,
        query: &str,
        theta: Matrix,
        span: (f64, f64),
        is_density: bool,
        points: Matrix,
        mut out: PyReadwriteArray2<f64>,
        threads: usize,
    ) -> PyResult<()> {
        let query = match query {
            "log" => Query::Log,
            "cumulative" => Query::Cumulative,
            "inverse" => Query::Inverse,
            "crps" => Query::Crps,
            "first_moment" => Query::Moment(1),
            "second_moment" => Query::Moment(2),
            _ => return Err(PyValueError::new_err(format!("unknown query {query}"))),
        };
        let (points, rows) = (points.as_array(), points.shape()[1]);
        let fits = theta.shape() == [rows, self.0.dimension()] && out.shape() == points.t().shape();
        ensure(fits, "the shapes do not match")?;
        let curves = Curves { margin: &self.0, theta: rows_of(&theta)?, span, is_density };
        let out = out.as_slice_mut()?;
        run(py, threads, |workers| curves.answer(query, &|row, k| points[[k, row]], out, workers))
    }
}

#[pyclass(frozen, module = "condist._core")]
pub struct SplineDesign {
    design: spline::Design,
    threads: usize,
}

impl SplineDesign {
    fn derivatives<'py>(
        &self,
        py: Python<'py>,
        coefficients: &[f64],
        likelihood: &dyn RowLikelihood,
        wanted: Wanted,
    ) -> PyResult<Derivatives<'py>> {
        let design = &self.design;
        let sums = match wanted {
            Wanted::Information(full) => run(py, self.threads, |workers| {
                spline::derivatives(design, coefficients, likelihood, full, workers)
            })?,
            Wanted::ByCluster(labelled) => {
                let clusters = clusters_of(&labelled)?;
                let gradient = run(py, self.threads, |workers| {
                    clusters.gradients(design, coefficients, likelihood, workers)
                })?;
                spline::Derivatives { value: 0.0, gradient, information: Vec::new() }
            }
            Wanted::Along(directions, labelled) => {
                let (directions, clusters) = (directions.as_slice()?, clusters_of(&labelled)?);
                let information = run(py, self.threads, |workers| {
                    clusters.curvatures(design, coefficients, likelihood, directions, workers)
                })?;
                spline::Derivatives { value: 0.0, gradient: Vec::new(), information }
            }
        };
        Ok((sums.value, sums.gradient.into_pyarray(py), sums.information.into_pyarray(py)))
    }
}

#[pymethods]
impl SplineDesign {
    #[new]
    fn new(
        py: Python<'_>,
        margins: Vec<PyRef<Pieces>>,
        columns: Vec<Vector>,
        blocks: Vec<Vec<usize>>,
        threads: usize,
    ) -> PyResult<Self> {
        let margins: Vec<_> = margins.iter().map(|pieces| pieces.0.clone()).collect();
        let columns: Vec<_> = columns.iter().map(|column| column.as_array()).collect();
        let rows = columns.first().map_or(0, |column| column.len());
        let fits = columns.len() == margins.len() && columns.iter().all(|c| c.len() == rows);
        ensure(fits, "each margin needs a column, all of one length")?;
        let design = run(py, threads, |workers| {
            spline::Design::new(margins, &blocks, rows, |row, j| columns[j][row], workers)
        })?;
        Ok(Self { design, threads })
    }

    #[getter]
    fn shape(&self) -> (usize, usize) {
        (self.design.rows(), self.design.columns())
    }

    fn multiply(
        &self,
        py: Python<'_>,
        coefficients: Matrix,
        mut out: PyReadwriteArray2<f64>,
    ) -> PyResult<()> {
        let (outputs, out) = (coefficients.shape()[1], out.as_slice_mut()?);
        let coefficients = rows_of(&coefficients)?;
        run(py, self.threads, |workers| self.design.multiply(coefficients, outputs, out, workers))
    }

    fn quadratic_forms(
        &self,
        py: Python<'_>,
        matrix: Matrix,
        mut out: PyReadwriteArray1<f64>,
    ) -> PyResult<()> {
        let (matrix, out) = (rows_of(&matrix)?, out.as_slice_mut()?);
        run(py, self.threads, |workers| self.design.quadratic_forms(matrix, out, workers))
    }

    /// `Z' scores`, and `Z' diag(curvatures) Z` if there are curvatures.
    fn sums<'py>(
        &self,
        py: Python<'py>,
        scores: Vector,
        curvatures: Option<Vector>,
    ) -> PyResult<Derivatives<'py>> {
        let (scores, curvatures) = (scores.as_slice()?, optional(&curvatures)?);
        let given = Given::new(scores, curvatures.unwrap_or(scores))?;
        let wanted = Wanted::Information(curvatures.is_some());
        self.derivatives(py, &vec![0.0; self.design.columns()], &given, wanted)
    }

    /// `Z' scores` over the rows of each cluster.
    fn cluster_sums<'py>(
        &self,
        py: Python<'py>,
        scores: Vector,
        clusters: Labelled,
    ) -> PyResult<Flat<'py>> {
        let given = Given::new(scores.as_slice()?, scores.as_slice()?)?;
        let zeros = vec![0.0; self.design.columns()];
        Ok(self.derivatives(py, &zeros, &given, Wanted::ByCluster(clusters))?.1)
    }

    /// `d' Z' diag(curvatures) Z d` over the rows of each cluster, with its own direction `d`.
    fn cluster_curvatures<'py>(
        &self,
        py: Python<'py>,
        curvatures: Vector,
        directions: Vector,
        clusters: Labelled,
    ) -> PyResult<Flat<'py>> {
        let given = Given::new(curvatures.as_slice()?, curvatures.as_slice()?)?;
        let zeros = vec![0.0; self.design.columns()];
        Ok(self.derivatives(py, &zeros, &given, Wanted::Along(directions, clusters))?.2)
    }

    fn running_cluster_sums<'py>(
        &self,
        py: Python<'py>,
        risks: Vector,
        rates: Vector,
        shares: (PyReadonlyArray1<usize>, PyReadonlyArray1<usize>, Vector),
        clusters: Labelled,
    ) -> PyResult<Flat<'py>> {
        let (risks, rates, clusters) =
            (risks.as_slice()?, rates.as_slice()?, clusters_of(&clusters)?);
        let places = shares.0.as_slice()?.iter().zip(shares.1.as_slice()?);
        let shares = places.zip(shares.2.as_slice()?).map(|((&k, &row), &factor)| (k, row, factor));
        let sums = run(py, self.threads, |workers| {
            clusters.running_sums(&self.design, risks, rates, shares, workers)
        })?;
        Ok(sums.into_pyarray(py))
    }

    fn regression<'py>(
        &self,
        py: Python<'py>,
        coefficients: Matrix,
        family: (String, f64),
        y: Vector,
        weights: Option<Vector>,
        offsets: Option<Vector>,
        wanted: Wanted,
    ) -> PyResult<Derivatives<'py>> {
        let (y, weights, offsets) = (y.as_slice()?, optional(&weights)?, optional(&offsets)?);
        let (family, parameter) = family;
        macro_rules! with {
            ($family:expr) => {
                &Regression::new($family, y, weights, offsets)?
            };
        }
        let data: &dyn RowLikelihood = match family.as_str() {
            "gaussian" => with!(families::Gaussian),
            "binomial" => with!(families::Binomial),
            "probit" => with!(families::Probit),
            "cloglog" => with!(families::Cloglog),
            "poisson" => with!(families::Poisson),
            "gamma" => with!(families::Gamma),
            "inverse_gaussian" => with!(families::InverseGaussian { guard: parameter }),
            "negative_binomial" => with!(families::NegativeBinomial::new(parameter)),
            "tweedie" => with!(families::Tweedie { power: parameter }),
            _ => return Err(PyValueError::new_err(format!("unknown family {family}"))),
        };
        self.derivatives(py, rows_of(&coefficients)?, data, wanted)
    }

    fn softmax<'py>(
        &self,
        py: Python<'py>,
        coefficients: Matrix,
        labels: PyReadonlyArray1<usize>,
        weights: Option<Vector>,
        wanted: Wanted,
    ) -> PyResult<Derivatives<'py>> {
        let data = Softmax::new(coefficients.shape()[1], labels.as_slice()?, optional(&weights)?)?;
        self.derivatives(py, rows_of(&coefficients)?, &data, wanted)
    }

    fn integral<'py>(
        &self,
        py: Python<'py>,
        coefficients: Matrix,
        axis: &Pieces,
        limits: (Vector, Vector),
        weights: Option<Vector>,
        logarithm: bool,
        wanted: Wanted,
    ) -> PyResult<Derivatives<'py>> {
        let (limits, rows) = ((limits.0.as_slice()?, limits.1.as_slice()?), self.design.rows());
        let data = Integral::new(&axis.0, limits, optional(&weights)?, rows, logarithm)?;
        self.derivatives(py, rows_of(&coefficients)?, &data, wanted)
    }

    fn running_outer_products<'py>(
        &self,
        py: Python<'py>,
        risks: Vector,
        remaining: Vector,
        restarts: PyReadonlyArray1<bool>,
    ) -> PyResult<Flat<'py>> {
        let (risks, remaining) = (risks.as_slice()?, remaining.as_slice()?);
        let restarts = restarts.as_slice()?;
        let products = run(py, self.threads, |workers| {
            spline::running_outer_products(&self.design, risks, remaining, restarts, workers)
        })?;
        Ok(products.into_pyarray(py))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Pieces>()?;
    module.add_class::<SplineDesign>()
}
