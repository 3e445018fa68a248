//! Trains a network by stochastic gradients.

use multiversion::multiversion;

use super::matrix::{View, orthogonalise};
use super::network::{Activations, Architecture};
use crate::error::{Result, ensure};
use crate::parallel::Workers;

/// The c of the loss. With normal errors it puts the bend near two standard deviations.
const TOLERANCE: f32 = 0.9;
/// The share of the steps over which the rate first rises, and that the average remembers.
const SHORT_RUN: f32 = 0.05;
/// The root mean square of a step of Muon, which is about that of Adam.
const MUON_STEP: f32 = 0.3;

#[derive(Clone, Copy)]
pub struct Settings {
    /// The rate falls from `rate` to zero over `steps` batches.
    pub steps: usize,
    pub batch: usize,
    pub rate: f32,
    pub decay: f32,
    pub seed: u64,
}

pub struct Trainer {
    architecture: Architecture,
    features: Vec<f32>,
    /// Each row's target and weight.
    responses: Vec<[f32; 2]>,
    settings: Settings,
    rng: fastrand::Rng,
    /// The rows in the order of this epoch, and how many of them were used.
    order: Vec<usize>,
    used: usize,
    step: usize,
    /// Those of the architecture, and then a scale for each input.
    parameters: Vec<f32>,
    moments: [Vec<f32>; 2],
    /// A moving average of the parameters, with the scales taken into the first weights.
    pub average: Vec<f32>,
}

impl Trainer {
    /// `features` lie row by row.
    pub fn new(
        architecture: Architecture,
        features: &[f32],
        target: &[f64],
        weights: &[f64],
        settings: Settings,
    ) -> Result<Self> {
        let fits = weights.len() == target.len() && !target.is_empty();
        ensure(fits && settings.batch > 0, "the data differ in length")?;
        architecture.check(features.len() / target.len())?;
        let (mut rng, mut parameters) = (fastrand::Rng::with_seed(settings.seed), Vec::new());
        for [start, inputs, outputs] in architecture.layers() {
            let is_last = start + (inputs + 1) * outputs == architecture.parameters();
            let reach = if is_last { 0.0 } else { (3.0 / inputs as f32).sqrt() };
            parameters.extend((0..inputs * outputs).map(|_| reach * (2.0 * rng.f32() - 1.0)));
            parameters.extend((0..outputs).map(|_| f32::from(!is_last) * (2.0 * rng.f32() - 1.0)));
        }
        let average = parameters.clone();
        parameters.extend(architecture.inputs.iter().map(|_| 1.0));
        Ok(Self {
            architecture,
            features: features.to_vec(),
            responses: target.iter().zip(weights).map(|(&y, &w)| [y as f32, w as f32]).collect(),
            settings,
            rng,
            order: (0..target.len()).collect(),
            used: target.len(),
            step: 0,
            moments: [vec![0.0; parameters.len()], vec![0.0; parameters.len()]],
            parameters,
            average,
        })
    }

    pub fn train(&mut self, steps: usize, workers: Workers) -> Result<()> {
        let (mut activations, mut gradient) = (Activations::default(), self.parameters.clone());
        let width = self.features.len() / self.responses.len();
        let memory = 1.0 / (SHORT_RUN * self.settings.steps as f32).max(1.0);
        for _ in 0..steps.min(self.settings.steps - self.step) {
            workers.check()?;
            let (rows, effective) = (self.next_batch(), self.effective());
            self.average.iter_mut().zip(&effective).for_each(|(a, p)| *a += memory * (p - *a));
            self.architecture.read(&self.features, width, &rows, &mut activations);
            let outputs = self.architecture.forward(&effective, &mut activations);
            let errors = self.loss_gradient(outputs, &rows);
            self.backward(&activations, errors, &mut gradient);
            self.descend(&gradient);
        }
        Ok(())
    }

    fn next_batch(&mut self) -> Vec<usize> {
        let size = self.settings.batch.min(self.order.len());
        if self.used + size > self.order.len() {
            self.rng.shuffle(&mut self.order);
            self.used = 0;
        }
        self.used += size;
        self.order[self.used - size..self.used].to_vec()
    }

    /// The parameters, with the scales taken into the first weights.
    fn effective(&self) -> Vec<f32> {
        let (own, scales) = self.parameters.split_at(self.average.len());
        let mut effective = own.to_vec();
        for unit in effective.chunks_mut(scales.len()).take(self.architecture.sizes[1]) {
            unit.iter_mut().zip(scales).for_each(|(weight, scale)| *weight *= scale);
        }
        effective
    }

    /// The loss is sqrt(s^2 + r^2) - c s: Huber's smooth one, with a spread s for each row.
    fn loss_gradient(&self, outputs: &[f32], rows: &[usize]) -> Vec<f32> {
        let mut errors = outputs.to_vec();
        let (centres, logs) = errors.split_at_mut(rows.len());
        for ((centre, log), &row) in centres.iter_mut().zip(logs).zip(rows) {
            let [target, weight] = self.responses[row];
            let (error, spread) = (*centre - target, log.clamp(-12.0, 4.0).exp());
            let (length, share) = (spread.hypot(error), weight / rows.len() as f32);
            *centre = share * error / length;
            *log = share * spread * (spread / length - TOLERANCE);
        }
        errors
    }

    fn backward(&self, activations: &Activations, mut errors: Vec<f32>, gradient: &mut [f32]) {
        for (k, [start, inputs, outputs]) in
            self.architecture.layers().into_iter().enumerate().rev()
        {
            let rows = errors.len() / outputs;
            let (weights, biases) = gradient[start..].split_at_mut(inputs * outputs);
            let (own, below) = (View::new(&errors, rows), View::new(&activations.values[k], rows));
            own.times(below.transposed(), 1.0, 0.0, weights);
            biases.iter_mut().zip(errors.chunks(rows)).for_each(|(b, unit)| *b = total(unit));
            if k > 0 {
                let mut passed = vec![0.0; inputs * rows];
                let weights = View::new(&self.parameters[start..][..inputs * outputs], inputs);
                weights.transposed().times(own, 1.0, 0.0, &mut passed);
                passed.iter_mut().zip(&activations.slopes[k]).for_each(|(e, slope)| *e *= slope);
                errors = passed;
            }
        }
        // So far the first weights' gradient is that of their products with the scales.
        let (own, by_scale) = gradient.split_at_mut(self.average.len());
        let (weights, scales) = self.parameters.split_at(self.average.len());
        by_scale.fill(0.0);
        let units = own.chunks_mut(scales.len()).zip(weights.chunks(scales.len()));
        for (slopes, weights) in units.take(self.architecture.sizes[1]) {
            for (((slope, weight), sum), scale) in
                slopes.iter_mut().zip(weights).zip(by_scale.iter_mut()).zip(scales)
            {
                *sum += *slope * weight;
                *slope *= scale;
            }
        }
    }

    /// Muon moves the weights of the hidden layers, and Adam the rest.
    fn descend(&mut self, gradient: &[f32]) {
        self.step += 1;
        let Settings { steps, rate, decay, .. } = self.settings;
        let way = self.step as f32 / steps as f32;
        let rate = rate * (way / SHORT_RUN).min(1.0 - way);
        let mut moves = adam(&mut self.moments, gradient, self.step);
        let layers = self.architecture.layers();
        for &[start, inputs, outputs] in &layers[..layers.len() - 1] {
            let own = start..start + inputs * outputs;
            let pairs = self.moments[0][own.clone()].iter().zip(&gradient[own.clone()]);
            let mut ahead = pairs.map(|(mean, slope)| 0.9 * mean + 0.1 * slope).collect();
            orthogonalise(&mut ahead, inputs);
            let size = MUON_STEP * (inputs.max(outputs) as f32).sqrt();
            moves[own].iter_mut().zip(ahead).for_each(|(step, own)| *step = size * own);
        }
        self.parameters
            .iter_mut()
            .zip(moves)
            .for_each(|(p, step)| *p -= rate * (step + decay * *p));
    }
}

/// Updates the moments of the gradient, and returns the direction of Adam (Kingma and Ba, 2015).
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn adam(moments: &mut [Vec<f32>; 2], gradient: &[f32], step: usize) -> Vec<f32> {
    let [first, second] = [0.1f32, 0.02].map(|memory| memory.max(1.0 / step as f32));
    let (mut moves, [means, squares]) = (gradient.to_vec(), moments);
    for ((slope, mean), square) in moves.iter_mut().zip(means).zip(squares) {
        // The small terms keep an idle parameter's moments from becoming subnormal, which is slow.
        *mean += first * (*slope + 1e-16 - *mean);
        *square += second * (*slope * *slope + 1e-16 - *square);
        *slope = *mean / square.sqrt();
    }
    moves
}

/// A sum in separate lanes, so that it vectorises.
fn total(values: &[f32]) -> f32 {
    let (blocks, rest) = values.as_chunks::<16>();
    let lanes = blocks.iter().fold([0.0; 16], |a, b| std::array::from_fn(|k| a[k] + b[k]));
    lanes.iter().chain(rest).sum()
}
