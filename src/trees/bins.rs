//! Features cut into bins, so that a split is found from a histogram.

/// The most bins in a column.
const MOST_BINS: usize = 128;
/// A small table gets fewer, since scanning them would cost more than counting its rows.
const FEWEST_BINS: usize = 16;
const ROWS_PER_BIN: usize = 8;
/// The edges are quantiles of about this many rows.
const PROBES: usize = 1 << 14;

pub(super) struct Binned {
    /// Where each column's bins start among those of all columns, and then their number.
    pub starts: Vec<usize>,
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
        let mut starts = vec![0];
        edges
            .iter()
            .for_each(|edges: &Vec<f32>| starts.push(starts[starts.len() - 1] + edges.len() + 1));
        Self { starts, edges, codes }
    }
}

/// Midpoints between all distinct values if they are few, and else at even ranks.
fn edges_of(mut values: Vec<f32>) -> Vec<f32> {
    values.sort_unstable_by(f32::total_cmp);
    let mut gaps: Vec<usize> = (1..values.len()).filter(|&k| values[k - 1] < values[k]).collect();
    let bins = (values.len() / ROWS_PER_BIN).clamp(FEWEST_BINS, MOST_BINS);
    if gaps.len() >= bins {
        gaps.dedup_by_key(|rank| *rank * (bins - 1) / values.len());
    }
    gaps.into_iter().map(|k| values[k - 1].midpoint(values[k])).collect()
}
