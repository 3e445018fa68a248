//! Which nodes precede which, in a bit for each pair.

use multiversion::multiversion;

use super::bits::Bits;
use crate::error::{Result, ensure, ensure_memory};
use crate::parallel::Workers;

/// For each node, all nodes on one side of it, itself included.
pub struct Cones {
    /// Whether that is the side of the lower numbers. Words on the other side are left out.
    pub point_down: bool,
    starts: Vec<usize>,
    words: Vec<u64>,
}

pub struct Relation {
    nodes: usize,
    /// The coordinates, a column after another.
    columns: Vec<f64>,
    pub below: Cones,
    pub above: Cones,
}

impl Relation {
    /// The points must be distinct, and none may precede an earlier one.
    pub fn new(columns: &[f64], nodes: usize, workers: Workers) -> Result<Self> {
        let is_table = nodes > 0 && !columns.is_empty() && columns.len().is_multiple_of(nodes);
        ensure(is_table && columns.iter().all(|x| !x.is_nan()), "the points are not a table")?;
        ensure_memory(nodes * (nodes / 8 + 1024))?;
        let mut sides =
            workers.map([true, false], |down| Cones::new(columns, nodes, down, workers))?;
        let (above, below) = (sides.remove(1)?, sides.remove(0)?);
        Ok(Self { nodes, columns: columns.to_vec(), below, above })
    }

    pub fn width(&self) -> usize {
        self.columns.len() / self.nodes
    }

    /// The nodes on one side of `point` that have no other node between it and them.
    pub fn neighbours(&self, point: &[f64], side: &Cones) -> Vec<usize> {
        let mut left = vec![u64::MAX; self.nodes.div_ceil(64)];
        let sign = if side.point_down { 1.0 } else { -1.0 };
        for (column, &x) in self.columns.chunks(self.nodes).zip(point) {
            keep_up_to(column, x, sign, &mut left);
        }
        let (mut found, places) = (Vec::new(), left.len());
        for place in (0..places).map(|k| if side.point_down { places - 1 - k } else { k }) {
            while left[place] != 0 {
                let bit = if side.point_down {
                    left[place].ilog2()
                } else {
                    left[place].trailing_zeros()
                };
                let node = 64 * place + bit as usize;
                let (first, cone) = side.of(node);
                left[first..].iter_mut().zip(cone).for_each(|(word, hidden)| *word &= !hidden);
                found.push(node);
            }
        }
        found
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn keep_up_to(column: &[f64], x: f64, sign: f64, kept: &mut [u64]) {
    for (word, values) in kept.iter_mut().zip(column.chunks(64)).filter(|(word, _)| **word != 0) {
        let bits = values.iter().enumerate().map(|(k, &v)| u64::from(sign * v <= sign * x) << k);
        *word &= bits.fold(0, |all, bit| all | bit);
    }
}

impl Cones {
    /// A cone is the intersection, over the columns, of the nodes that come no later in each.
    fn new(columns: &[f64], nodes: usize, point_down: bool, workers: Workers) -> Result<Self> {
        let mut starts = vec![0];
        for node in 0..nodes {
            let length = if point_down { node / 64 + 1 } else { nodes.div_ceil(64) - node / 64 };
            starts.push(starts[node] + length);
        }
        let mut cones = Self { point_down, words: vec![u64::MAX; starts[nodes]], starts };
        let (mut order, sign) = (Vec::from_iter(0..nodes), if point_down { 1.0 } else { -1.0 });
        for column in columns.chunks(nodes) {
            workers.check()?;
            order.sort_unstable_by(|&a, &b| (sign * column[a]).total_cmp(&(sign * column[b])));
            let mut passed = Bits::empty(nodes);
            for tie in order.chunk_by(|&a, &b| column[a] == column[b]) {
                tie.iter().for_each(|&node| passed.insert(node));
                for &node in tie {
                    let passed = &passed.0[cones.of(node).0..];
                    let cone = &mut cones.words[cones.starts[node]..cones.starts[node + 1]];
                    cone.iter_mut().zip(passed).for_each(|(word, passed)| *word &= passed);
                }
            }
        }
        Ok(cones)
    }

    /// The place of a cone's first word, and its words.
    #[inline(always)]
    pub fn of(&self, node: usize) -> (usize, &[u64]) {
        let first = if self.point_down { 0 } else { node / 64 };
        (first, &self.words[self.starts[node]..self.starts[node + 1]])
    }

    #[inline(always)]
    pub fn holds(&self, node: usize, other: usize) -> bool {
        let (first, cone) = self.of(node);
        cone.get((other / 64).wrapping_sub(first)).is_some_and(|word| word >> (other % 64) & 1 == 1)
    }
}
