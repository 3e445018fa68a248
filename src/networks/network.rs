//! A multilayer perceptron that gives each row a centre and the logarithm of a spread.

use multiversion::multiversion;

use super::matrix::View;
use crate::error::{Result, ensure};
use crate::parallel::{Workers, chunks};

pub(super) const OUTPUTS: usize = 2;
const ROWS_PER_TASK: usize = 128;

/// A column held between two limits, or their indicator if they are equal, centred and scaled.
#[derive(Clone, Copy)]
pub struct Input {
    pub column: usize,
    pub low: f32,
    pub high: f32,
    pub centre: f32,
    pub factor: f32,
}

#[derive(Clone)]
pub struct Architecture {
    pub(super) inputs: Vec<Input>,
    /// The units of each layer, from the inputs to the outputs.
    pub(super) sizes: Vec<usize>,
}

/// Each layer's values, and the slopes of its activation. Both are indexed by unit and row.
#[derive(Default)]
pub(super) struct Activations {
    pub values: Vec<Vec<f32>>,
    pub slopes: Vec<Vec<f32>>,
}

impl Architecture {
    pub fn new(inputs: Vec<Input>, hidden: &[usize]) -> Result<Self> {
        let sizes = [&[inputs.len()], hidden, &[OUTPUTS]].concat();
        ensure(!sizes.contains(&0), "a layer has no units")?;
        Ok(Self { inputs, sizes })
    }

    /// Where each layer's weights start, which its biases follow, and its inputs and outputs.
    pub(super) fn layers(&self) -> Vec<[usize; 3]> {
        let mut end = 0;
        let layer = |&[inputs, outputs]: &[usize; 2]| {
            end += (inputs + 1) * outputs;
            [end - (inputs + 1) * outputs, inputs, outputs]
        };
        self.sizes.array_windows().map(layer).collect()
    }

    pub fn parameters(&self) -> usize {
        self.sizes.array_windows().map(|[inputs, outputs]| (inputs + 1) * outputs).sum()
    }

    pub(super) fn check(&self, width: usize) -> Result<()> {
        ensure(self.inputs.iter().all(|i| i.column < width), "the network lacks a column")
    }

    /// Each row's outputs, as a mean over networks whose `parameters` follow one another.
    pub fn predict(
        &self,
        parameters: &[f32],
        features: &[f32],
        width: usize,
        workers: Workers,
    ) -> Result<Vec<f64>> {
        self.check(width)?;
        let networks = parameters.chunks_exact(self.parameters());
        ensure(networks.remainder().is_empty(), "the parameters do not fit the network")?;
        let tasks = chunks(features.len() / width, ROWS_PER_TASK);
        let parts = workers.map_with(tasks, Activations::default, |activations, rows| {
            let rows: Vec<usize> = rows.collect();
            let mut means = vec![0.0; rows.len() * OUTPUTS];
            self.read(features, width, &rows, activations);
            for parameters in networks.clone() {
                for (k, &value) in self.forward(parameters, activations).iter().enumerate() {
                    let place = k % rows.len() * OUTPUTS + k / rows.len();
                    means[place] += f64::from(value) / networks.len() as f64;
                }
            }
            means
        })?;
        Ok(parts.concat())
    }

    /// Sets the first layer's values to the inputs of some rows.
    pub(super) fn read(
        &self,
        features: &[f32],
        width: usize,
        rows: &[usize],
        to: &mut Activations,
    ) {
        for layers in [&mut to.values, &mut to.slopes] {
            layers.resize(self.sizes.len(), Vec::new());
            layers.iter_mut().zip(&self.sizes).for_each(|(l, n)| l.resize(n * rows.len(), 0.0));
        }
        let (mut cells, mut column) = (Vec::new(), usize::MAX);
        for (input, out) in self.inputs.iter().zip(to.values[0].chunks_mut(rows.len())) {
            if column != input.column {
                column = input.column;
                cells.clear();
                cells.extend(rows.iter().map(|row| features[row * width + column]));
            }
            let Input { low, high, centre, factor, .. } = *input;
            let pairs = out.iter_mut().zip(&cells);
            if low == high {
                pairs.for_each(|(out, &x)| *out = factor * (f32::from(x == low) - centre));
            } else {
                pairs.for_each(|(out, x)| *out = factor * (x.max(low).min(high) - centre));
            }
        }
    }

    /// The outputs of the rows that were read, indexed by output and row.
    pub(super) fn forward<'a>(&self, parameters: &[f32], at: &'a mut Activations) -> &'a [f32] {
        let (rows, last) = (at.values[0].len() / self.sizes[0], self.sizes.len() - 1);
        for (k, [start, inputs, outputs]) in self.layers().into_iter().enumerate() {
            let (weights, biases) = parameters[start..].split_at(inputs * outputs);
            let [below, own] = at.values.get_disjoint_mut([k, k + 1]).expect("they differ");
            own.chunks_mut(rows).zip(biases).for_each(|(unit, &bias)| unit.fill(bias));
            View::new(weights, inputs).times(View::new(below, rows), 1.0, 1.0, own);
            if k + 1 < last {
                activate(own, &mut at.slopes[k + 1]);
            }
        }
        &at.values[last]
    }
}

/// z F(z), as in GELU, but with Student's F for two degrees of freedom, which needs only a root.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn activate(values: &mut [f32], slopes: &mut [f32]) {
    for (value, slope) in values.iter_mut().zip(slopes) {
        let z = *value;
        let root = 1.0 / (2.0 + z * z).sqrt();
        let gate = 0.5 + 0.5 * z * root;
        (*value, *slope) = (z * gate, gate + z * root * root * root);
    }
}
