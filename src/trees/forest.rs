//! Evaluates regression trees whose nodes are listed in preorder.

use std::array;

use crate::error::{Result, ensure};
use crate::parallel::Workers;

/// Descents that go in step, so that their loads from memory overlap.
const LANES: usize = 8;
/// Rows that pass through some trees together, while those stay in the cache.
const ROWS_PER_TASK: usize = 4096;

/// A bit for each category that goes to a split's first child.
pub type Subset = [u8; 32];

#[inline(always)]
pub(super) fn contains(subset: &Subset, code: u8) -> bool {
    subset[usize::from(code / 8)] >> (code % 8) & 1 == 1
}

/// Trees in preorder, in which a split's first child follows it.
#[derive(Clone, Default)]
pub struct Preorder {
    /// The column of each split, and -1 for each leaf.
    pub columns: Vec<i32>,
    /// For each split, the greatest value that goes to its first child, or NaN for a subset.
    pub thresholds: Vec<f64>,
    pub subsets: Vec<Subset>,
    pub leaves: Vec<f64>,
}

/// A leaf is a split that sends every row to its second child, which is itself.
#[derive(Clone, Copy)]
struct Node {
    column: u32,
    threshold: f32,
    second: u32,
    leaf: u32,
    subset: u32,
}

pub struct Forest {
    roots: Vec<u32>,
    nodes: Vec<Node>,
    leaves: Vec<f64>,
    /// The first is empty, and serves the nodes that have none.
    subsets: Vec<Subset>,
    /// The least number of features, and the number of values in a leaf.
    pub widths: (usize, usize),
}

impl Forest {
    /// Each leaf has `outputs` values.
    pub fn new(trees: Preorder, outputs: usize) -> Result<Self> {
        let (mut roots, mut nodes, mut open) = (Vec::new(), Vec::<Node>::new(), Vec::<u32>::new());
        let (mut splits, mut subsets, mut follows_leaf) = (0, 0, true);
        for (k, &column) in (0u32..).zip(&trees.columns) {
            if follows_leaf {
                match open.pop() {
                    Some(parent) => nodes[parent as usize].second = k,
                    None => roots.push(k),
                }
            }
            follows_leaf = column < 0;
            let mut node =
                Node { column: 0, threshold: f32::NAN, second: k, leaf: k - splits, subset: 0 };
            if !follows_leaf {
                let exact = trees.thresholds.get(splits as usize).copied().unwrap_or(f64::NAN);
                (node.column, node.threshold) = (column as u32, rounded_down(exact));
                if exact.is_nan() {
                    subsets += 1;
                    node.subset = subsets;
                }
                open.push(k);
                splits += 1;
            }
            nodes.push(node);
        }
        let leaves = (nodes.len() - splits as usize) * outputs;
        let counts = (trees.thresholds.len(), trees.leaves.len()) == (splits as usize, leaves);
        ensure(
            open.is_empty() && counts && trees.subsets.len() == subsets as usize && outputs > 0,
            "the nodes of the trees do not fit together",
        )?;
        let width = nodes.iter().map(|node| node.column as usize + 1).max().unwrap_or(1);
        let subsets = [vec![Subset::default()], trees.subsets].concat();
        Ok(Self { roots, nodes, leaves: trees.leaves, subsets, widths: (width, outputs) })
    }

    /// Adds each row's leaves to `out`, in the order of the trees. `features` lie row by row.
    pub fn add(
        &self,
        features: &[f32],
        width: usize,
        out: &mut [f64],
        workers: Workers,
    ) -> Result<()> {
        let outputs = self.widths.1;
        let tasks =
            features.chunks(ROWS_PER_TASK * width).zip(out.chunks_mut(ROWS_PER_TASK * outputs));
        workers.map(tasks, |(features, out)| {
            for roots in self.roots.chunks(LANES) {
                let nodes = array::from_fn(|lane| roots[lane.min(roots.len() - 1)]);
                for (row, out) in features.chunks(width).zip(out.chunks_mut(outputs)) {
                    for &end in &self.descend(nodes, row)[..roots.len()] {
                        let values =
                            &self.leaves[self.nodes[end as usize].leaf as usize * outputs..];
                        out.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
                    }
                }
            }
        })?;
        Ok(())
    }

    fn descend(&self, mut places: [u32; LANES], row: &[f32]) -> [u32; LANES] {
        loop {
            let mut steps = 0;
            for place in &mut places {
                let node = &self.nodes[*place as usize];
                let value = row[node.column as usize];
                let mut is_below = value <= node.threshold;
                if self.subsets.len() > 1 {
                    is_below |= contains(&self.subsets[node.subset as usize], value as u8);
                }
                let child = std::hint::select_unpredictable(is_below, *place + 1, node.second);
                steps |= *place ^ child;
                *place = child;
            }
            if steps == 0 {
                return places;
            }
        }
    }
}

/// A feature is at most `exact` if and only if it is at most this.
fn rounded_down(exact: f64) -> f32 {
    let near = exact as f32;
    if f64::from(near) > exact { near.next_down() } else { near }
}
