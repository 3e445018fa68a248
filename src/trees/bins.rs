//! Features cut into bins, so that a split is found from a histogram.

/// The most bins in a column.
pub(super) const BINS: usize = 128;
/// The edges are quantiles of about this many rows.
const PROBES: usize = 1 << 14;

pub(super) struct Binned {
    /// For each column, the greatest value of each bin but the last.
    pub edges: Vec<Vec<f32>>,
    /// Indexed by row and column.
    pub codes: Vec<u8>,
}

impl Binned {
    /// `features` lie row by row.
    pub fn new(features: &[f32], width: usize) -> Self {
        let stride = width * (1 + features.len() / width / PROBES);
        let edges: Vec<_> = (0..width)
            .map(|j| edges_of(features[j..].iter().step_by(stride).copied().collect()))
            .collect();
        let cells = features.iter().zip(edges.iter().cycle());
        let codes = cells.map(|(x, edges)| edges.partition_point(|edge| edge < x) as u8).collect();
        Self { edges, codes }
    }
}

/// Midpoints between all distinct values if they are few, and else at even ranks.
fn edges_of(mut values: Vec<f32>) -> Vec<f32> {
    values.sort_unstable_by(f32::total_cmp);
    let mut gaps: Vec<usize> = (1..values.len()).filter(|&k| values[k - 1] < values[k]).collect();
    if gaps.len() >= BINS {
        gaps.dedup_by_key(|rank| *rank * (BINS - 1) / values.len());
    }
    gaps.into_iter().map(|k| values[k - 1].midpoint(values[k])).collect()
}
