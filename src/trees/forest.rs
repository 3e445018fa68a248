//! Evaluates regression trees that are kept as plain arrays.

use std::array;

use crate::error::{Result, ensure};
use crate::parallel::Workers;

/// Descents that go in step, so that their loads from memory overlap.
const LANES: usize = 8;
const ROWS_PER_TASK: usize = 4096;

/// The nodes of some trees, each before its children. A leaf is its own child.
#[derive(Clone, Default)]
pub struct Forest {
    pub roots: Vec<u32>,
    pub children: Vec<[u32; 2]>,
    pub columns: Vec<u32>,
    /// A leaf's prediction, or the greatest value that a split sends to its first child.
    pub values: Vec<f64>,
}

impl Forest {
    /// The least number of features, or an error unless every descent stays in bounds and ends.
    pub fn width(&self) -> Result<usize> {
        let count = self.values.len();
        let follow = |k, nodes: &[u32]| nodes.iter().all(|&n| (k..count).contains(&(n as usize)));
        let is_valid = (self.children.len(), self.columns.len()) == (count, count)
            && follow(0, &self.roots)
            && self.children.iter().enumerate().all(|(k, children)| follow(k, children));
        ensure(is_valid, "the nodes of the trees do not fit together")?;
        Ok(self.columns.iter().max().map_or(1, |&column| column as usize + 1))
    }

    /// Calls `visit(out, value)` for each row's leaf in every tree, in the order of the trees.
    /// The rows of `features` and of `out` have the two `widths`.
    pub fn visit_leaves(
        &self,
        features: &[f32],
        out: &mut [f64],
        (width, outputs): (usize, usize),
        workers: Workers,
        visit: impl Fn(&mut [f64], f64) + Sync,
    ) -> Result<()> {
        let tasks =
            features.chunks(ROWS_PER_TASK * width).zip(out.chunks_mut(ROWS_PER_TASK * outputs));
        workers.map(tasks, |(features, out)| {
            for roots in self.roots.chunks(LANES) {
                let nodes = array::from_fn(|lane| roots[lane.min(roots.len() - 1)] as usize);
                for (row, out) in features.chunks(width).zip(out.chunks_mut(outputs)) {
                    for &leaf in &self.leaves(nodes, row)[..roots.len()] {
                        visit(out, self.values[leaf]);
                    }
                }
            }
        })?;
        Ok(())
    }

    fn leaves(&self, mut nodes: [usize; LANES], row: &[f32]) -> [usize; LANES] {
        loop {
            let mut steps = 0;
            for node in &mut nodes {
                let feature = f64::from(row[self.columns[*node] as usize]);
                let child = self.children[*node][usize::from(feature > self.values[*node])];
                steps |= *node ^ child as usize;
                *node = child as usize;
            }
            if steps == 0 {
                return nodes;
            }
        }
    }

    /// Appends a leaf, and returns its number.
    pub(super) fn push_leaf(&mut self) -> u32 {
        let node = self.values.len() as u32;
        self.children.push([node; 2]);
        self.columns.push(0);
        self.values.push(0.0);
        node
    }
}
