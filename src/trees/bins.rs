//! Features cut into bins, so that a split is found from a histogram.

/// The most bins in a column.
const MOST_BINS: usize = 256;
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
    /// The same, indexed by column and row.
    pub by_column: Vec<Vec<u8>>,
}

impl Binned {
    /// `features` lie row by row. Categories count from 0, and share only the last bin.
    pub fn new(features: &[f32], is_category: &[bool]) -> Self {
        let width = is_category.len();
        let stride = width * (1 + features.len() / width / PROBES);
        let edges: Vec<_> = (0..width)
            .map(|j| {
                if !is_category[j] {
                    return edges_of(features[j..].iter().step_by(stride).copied().collect());
                }
                let last = features[j..].iter().step_by(width).map(|&code| code as u8).max();
                (0..last.unwrap_or(0)).map(f32::from).collect()
            })
            .collect();
        let cells = features.iter().zip(edges.iter().cycle());
        let codes: Vec<u8> =
            cells.map(|(x, edges)| edges.partition_point(|edge| edge < x) as u8).collect();
        let mut starts = vec![0];
        edges
            .iter()
            .for_each(|edges: &Vec<f32>| starts.push(starts[starts.len() - 1] + edges.len() + 1));
        let column = |j| codes[j..].iter().step_by(width).copied().collect();
        Self { starts, edges, by_column: (0..width).map(column).collect(), codes }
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
