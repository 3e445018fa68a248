//! The non-decreasing least squares fit to the responses themselves.

use super::lanes::LANES;
use super::order::gather;
use super::pava::{Block, pava};
use super::sample::Sample;
use super::thinning::Thinner;
use crate::error::{Result, ensure};
use crate::parallel::{Workers, chunks};

/// Positions in one task; few enough to stay in the cache.
const TASK: usize = 8192;

pub struct MonotoneFit {
    /// One past the last position of each block.
    pub ends: Vec<u32>,
    pub means: Vec<f64>,
    pub mean_squared_error: f64,
}

impl MonotoneFit {
    /// Fits the sorted responses `y`, where `order` lists the rows by position.
    pub fn new(sample: &Sample, y: &[f64], order: &[u32], workers: Workers) -> Result<Self> {
        ensure(y.len() == sample.rows() && order.len() == y.len(), "shapes do not match")?;
        let y = gather(y, order, workers)?;
        let weights = sample.weights().map(|w| gather(w, order, workers)).transpose()?;
        let weight = |position: usize| weights.as_ref().map_or(1.0, |weights| weights[position]);

        // The order of pooling does not matter, so each stretch is fitted on its own first. Equal
        // indexes are in order of falling response, so they pool.
        let stretches =
            workers.map_with(chunks(y.len(), TASK), Thinner::default, |thinner, span| {
                let zeros = [0.0; LANES];
                let weights = Vec::from_iter(span.clone().map(weight).chain(zeros));
                let sums = Vec::from_iter(
                    weights.iter().zip(&y[span.clone()]).map(|(w, y)| -w * y).chain(zeros),
                );
                let blocks = thinner.fit(&weights, &sums, span.len()).into_iter();
                blocks.map(move |block| Block { end: span.start as u32 + block.end, ..block })
            })?;
        let blocks = pava(stretches.into_iter().flatten());
        let (ends, means): (Vec<_>, Vec<_>) =
            blocks.iter().map(|block| (block.end, -block.mean())).unzip();

        let errors = workers.map(chunks(y.len(), TASK), |span| {
            let mut block = ends.partition_point(|&end| end as usize <= span.start);
            let (mut start, mut sum) = (span.start, 0.0);
            while start < span.end {
                let (end, mean) = (span.end.min(ends[block] as usize), means[block]);
                sum += (start..end).map(|k| weight(k) * (y[k] - mean).powi(2)).sum::<f64>();
                (start, block) = (end, block + 1);
            }
            sum
        })?;
        let mean_squared_error = errors.iter().sum::<f64>() / sample.total_weight();
        Ok(Self { ends, means, mean_squared_error })
    }
}
