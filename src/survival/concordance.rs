//! Counts the pairs of rows that predictions put in the right order, in time n log n.

use crate::error::{Result, ensure};

/// The weight of the comparable pairs in which the row with the earlier event has the lower rank,
/// with ties counting half, and the weight of all comparable pairs.
///
/// Rows come by rising `stages`. Two of them are comparable if they differ in stage, and the pair
/// weighs the earlier one's `event_weights` times the later one's `weights`.
pub fn concordant_pairs(
    stages: &[u32],
    ranks: &[u32],
    event_weights: &[f64],
    weights: &[f64],
) -> Result<(f64, f64)> {
    let n = stages.len();
    ensure([ranks.len(), event_weights.len(), weights.len()] == [n; 3], "shapes do not match")?;
    ensure(stages.is_sorted() && ranks.iter().all(|&rank| (rank as usize) < n), "bad order")?;
    // A Fenwick tree over the falling ranks of the later rows.
    let (mut tree, mut tied, mut later) = (vec![0.0; n + 1], vec![0.0; n], 0.0);
    let (mut concordant, mut comparable, mut end) = (0.0, 0.0, n);
    for stage in stages.chunk_by(|a, b| a == b).rev() {
        let rows = end - stage.len()..end;
        end = rows.start;
        for row in rows.clone().filter(|&row| event_weights[row] > 0.0) {
            let (mut node, mut right) =
                (n - 1 - ranks[row] as usize, tied[ranks[row] as usize] / 2.0);
            while node > 0 {
                right += tree[node];
                node -= node.isolate_lowest_one();
            }
            concordant += event_weights[row] * right;
            comparable += event_weights[row] * later;
        }
        for row in rows {
            let mut node = n - ranks[row] as usize;
            while node <= n {
                tree[node] += weights[row];
                node += node.isolate_lowest_one();
            }
            tied[ranks[row] as usize] += weights[row];
            later += weights[row];
        }
    }
    Ok((concordant, comparable))
}
