//! Python's view of `crate::matern` and `crate::networks`.

use numpy::{
    IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods, ToPyArray,
};
use pyo3::prelude::*;

use super::run;
use crate::error::{ensure, ensure_memory};
use crate::networks::{self, Input, Settings};

type Flat<'py, T> = Bound<'py, PyArray1<T>>;

fn by_row<'a, T: numpy::Element>(table: &'a PyReadonlyArray2<T>) -> PyResult<&'a [T]> {
    ensure(table.is_c_contiguous(), "a table must lie row by row")?;
    Ok(table.as_slice()?)
}

#[pyclass(frozen, module = "condist._core")]
pub struct Matern(crate::matern::Matern);

#[pymethods]
impl Matern {
    #[new]
    fn new(
        landmarks: PyReadonlyArray2<f64>,
        factors: PyReadonlyArray2<f64>,
        variances: Vec<f64>,
        is_category: Vec<bool>,
    ) -> PyResult<Self> {
        let (landmarks, factors) = (by_row(&landmarks)?, by_row(&factors)?);
        ensure(!landmarks.is_empty(), "the kernels have no landmarks")?;
        Ok(Self(crate::matern::Matern::new(landmarks, factors, &variances, &is_category)?))
    }

    fn covariance<'py>(&self, py: Python<'py>) -> PyResult<Flat<'py, f64>> {
        let cells = self.0.landmarks.pow(2);
        ensure_memory(8 * cells)?;
        let mut out = vec![0.0; cells];
        run(py, 1, |workers| self.0.covariance(&mut out, workers))?;
        Ok(out.into_pyarray(py))
    }

    fn gradient<'py>(
        &self,
        inverse: PyReadonlyArray2<'py, f64>,
        solved: Vec<f64>,
    ) -> PyResult<Flat<'py, f64>> {
        let fits = inverse.shape() == [self.0.landmarks; 2] && solved.len() == self.0.landmarks;
        ensure(fits, "the inverse does not fit the landmarks")?;
        let (py, inverse) = (inverse.py(), by_row(&inverse)?);
        Ok(run(py, 1, |workers| self.0.gradient(inverse, &solved, workers))?.into_pyarray(py))
    }

    fn predict<'py>(
        &self,
        rows: PyReadonlyArray2<'py, f64>,
        coefficients: PyReadonlyArray1<f64>,
    ) -> PyResult<Flat<'py, f64>> {
        let fits = rows.shape()[1] == self.0.width() && coefficients.len() == self.0.landmarks;
        ensure(fits, "the kernels do not fit the features")?;
        let (py, rows, coefficients) = (rows.py(), by_row(&rows)?, coefficients.as_slice()?);
        Ok(run(py, 1, |workers| self.0.predict(rows, coefficients, workers))?.into_pyarray(py))
    }
}

#[pyclass(frozen, module = "condist._core")]
pub struct Architecture(networks::Architecture);

#[pymethods]
impl Architecture {
    /// Each input is a column, its two limits, a centre and a factor.
    #[new]
    fn new(inputs: Vec<[f32; 5]>, hidden: Vec<usize>) -> PyResult<Self> {
        let input = |[j, low, high, centre, factor]: [f32; 5]| Input {
            column: j as usize,
            low,
            high,
            centre,
            factor,
        };
        Ok(Self(networks::Architecture::new(inputs.into_iter().map(input).collect(), &hidden)?))
    }

    fn predict<'py>(
        &self,
        parameters: PyReadonlyArray2<f32>,
        features: PyReadonlyArray2<'py, f32>,
    ) -> PyResult<Flat<'py, f64>> {
        let (py, width) = (features.py(), features.shape()[1]);
        let (parameters, features) = (by_row(&parameters)?, by_row(&features)?);
        Ok(run(py, 1, |on| self.0.predict(parameters, features, width, on))?.into_pyarray(py))
    }
}

#[pyclass(module = "condist._core")]
pub struct Trainer(networks::Trainer);

#[pymethods]
impl Trainer {
    #[new]
    fn new(
        architecture: &Architecture,
        features: PyReadonlyArray2<f32>,
        target: PyReadonlyArray1<f64>,
        weights: PyReadonlyArray1<f64>,
        schedule: (usize, usize, f32, f32),
        seed: u64,
    ) -> PyResult<Self> {
        let (steps, batch, rate, decay) = schedule;
        let (target, weights) = (target.as_slice()?, weights.as_slice()?);
        let (own, settings) =
            (architecture.0.clone(), Settings { steps, batch, rate, decay, seed });
        Ok(Self(networks::Trainer::new(own, by_row(&features)?, target, weights, settings)?))
    }

    /// Takes some steps, and returns the averaged parameters.
    fn train<'py>(&mut self, py: Python<'py>, steps: usize) -> PyResult<Flat<'py, f32>> {
        run(py, 1, |workers| self.0.train(steps, workers))?;
        Ok(self.0.average.to_pyarray(py))
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Matern>()?;
    module.add_class::<Architecture>()?;
    module.add_class::<Trainer>()
}
