//! Least squares gradient boosting on histograms (Friedman, 2001), with best-first trees.

use std::ops::Range;

use super::Preorder;
use super::bins::Binned;
use crate::error::{Result, ensure, ensure_memory};
use crate::parallel::Workers;

#[derive(Clone, Copy)]
pub struct Settings {
    pub rate: f64,
    pub leaves: usize,
    /// The weight that is added to a leaf's own, which shrinks light leaves.
    pub ridge: f64,
    /// The chance that a tree may use a given row, and that a split may use a given column.
    pub row_share: f64,
    pub column_share: f64,
    /// How far a split's gain is varied at random, as a share of it.
    pub jitter: f64,
    pub seed: u64,
}

/// The sums of the weighted residuals and of the weights.
type Sums = [f64; 2];
/// Indexed by column and bin.
type Histogram = Vec<Sums>;

/// Grows trees on some rows, and follows their error on the others.
pub struct Booster {
    binned: Binned,
    weights: Vec<f64>,
    is_held_out: Vec<bool>,
    settings: Settings,
    rng: fastrand::Rng,
    residuals: Vec<f64>,
    spare: Vec<Histogram>,
    /// Those of the tree that is growing.
    nodes: Vec<Node>,
    pub trees: Preorder,
}

#[derive(Clone, Copy)]
enum Node {
    Leaf(f64),
    Split { column: usize, threshold: f32, children: [usize; 2] },
}

struct Leaf {
    node: usize,
    /// Its part of the rows that the tree is fitted to, and of the other rows.
    rows: [Range<usize>; 2],
    sums: Sums,
    histogram: Histogram,
    split: Split,
}

#[derive(Clone, Copy, Default)]
struct Split {
    gain: f64,
    column: usize,
    bin: usize,
    below: Sums,
}

impl Booster {
    /// `features` lie row by row.
    pub fn new(
        features: &[f32],
        target: &[f64],
        weights: &[f64],
        is_held_out: &[bool],
        settings: Settings,
    ) -> Result<Self> {
        let rows = target.len();
        let fits = weights.len() == rows && is_held_out.len() == rows && rows > 0;
        ensure(fits && features.len() >= rows, "the data differ in length")?;
        let width = features.len() / rows;
        let binned = Binned::new(&features[..rows * width], width);
        ensure_memory(32 * rows + 16 * binned.starts[width] * settings.leaves)?;
        Ok(Self {
            binned,
            weights: weights.to_vec(),
            is_held_out: is_held_out.to_vec(),
            settings,
            rng: fastrand::Rng::with_seed(settings.seed),
            residuals: target.to_vec(),
            spare: Vec::new(),
            nodes: Vec::new(),
            trees: Preorder::default(),
        })
    }

    /// Adds trees, and returns the weighted squared error of the held-out rows after each.
    pub fn grow(&mut self, trees: usize, workers: Workers) -> Result<Vec<f64>> {
        let mut errors = Vec::new();
        for _ in 0..trees {
            workers.check()?;
            self.add_tree();
            let rows = self.residuals.iter().zip(&self.weights).zip(&self.is_held_out);
            errors.push(rows.map(|((r, w), &held)| f64::from(u8::from(held)) * w * r * r).sum());
        }
        Ok(errors)
    }

    fn add_tree(&mut self) {
        let mut rows: [Vec<u32>; 2] = Default::default();
        for (row, &is_held_out) in self.is_held_out.iter().enumerate() {
            let is_idle = is_held_out | (self.rng.f64() >= self.settings.row_share);
            rows[usize::from(is_idle)].push(row as u32);
        }
        let histogram = self.histogram(&rows[0]);
        let sums = histogram[..self.binned.starts[1]]
            .iter()
            .fold([0.0; 2], |a, b| [a[0] + b[0], a[1] + b[1]]);
        let root = self.leaf([0..rows[0].len(), 0..rows[1].len()], sums, histogram);

        let (mut leaves, mut scratch) = (vec![root], vec![0; self.residuals.len()]);
        while leaves.len() < self.settings.leaves {
            let gain = |k: &usize| leaves[*k].split.gain;
            let best = (0..leaves.len()).max_by(|a, b| gain(a).total_cmp(&gain(b)));
            let Some(best) = best.filter(|k| gain(k) > 0.0) else { break };
            let parent = leaves.swap_remove(best);
            leaves.extend(self.children(parent, &mut rows, &mut scratch));
        }
        for leaf in leaves {
            let value = self.settings.rate * leaf.sums[0] / (leaf.sums[1] + self.settings.ridge);
            self.nodes[leaf.node] = Node::Leaf(value);
            for (rows, range) in rows.iter().zip(leaf.rows) {
                rows[range].iter().for_each(|&row| self.residuals[row as usize] -= value);
            }
            self.spare.push(leaf.histogram);
        }
        self.list(0);
        self.nodes.clear();
    }

    /// Appends a node and all below it to the finished trees.
    fn list(&mut self, node: usize) {
        match self.nodes[node] {
            Node::Leaf(value) => {
                self.trees.columns.push(-1);
                self.trees.leaves.push(value);
            }
            Node::Split { column, threshold, children } => {
                self.trees.columns.push(column as i32);
                self.trees.thresholds.push(f64::from(threshold));
                children.into_iter().for_each(|child| self.list(child));
            }
        }
    }

    fn children(&mut self, parent: Leaf, rows: &mut [Vec<u32>; 2], spill: &mut [u32]) -> [Leaf; 2] {
        let Split { column, bin, below, .. } = parent.split;
        let (codes, width) = (&self.binned.codes[column..], self.binned.edges.len());
        let cuts = [0, 1].map(|k| {
            let own = &mut rows[k][parent.rows[k].clone()];
            let is_below = |row: u32| usize::from(codes[row as usize * width]) <= bin;
            parent.rows[k].start + partition(own, spill, is_below)
        });
        let first = [0, 1].map(|k| parent.rows[k].start..cuts[k]);
        let second = [0, 1].map(|k| cuts[k]..parent.rows[k].end);

        // Only the smaller child is counted, and the other is what remains of the parent.
        let first_is_smaller = first[0].len() <= second[0].len();
        let counted = if first_is_smaller { &first } else { &second };
        let mut histograms = [self.histogram(&rows[0][counted[0].clone()]), parent.histogram];
        let [part, whole] = &mut histograms;
        whole.iter_mut().zip(part).for_each(|(whole, part)| *whole = minus(*whole, *part));
        histograms.rotate_left(usize::from(!first_is_smaller));
        let [low, high] = histograms;
        let children =
            [self.leaf(first, below, low), self.leaf(second, minus(parent.sums, below), high)];

        let (threshold, nodes) =
            (self.binned.edges[column][bin], children.each_ref().map(|c| c.node));
        self.nodes[parent.node] = Node::Split { column, threshold, children: nodes };
        children
    }

    fn histogram(&mut self, rows: &[u32]) -> Histogram {
        let (width, starts) = (self.binned.edges.len(), &self.binned.starts);
        let mut histogram = self.spare.pop().unwrap_or_else(|| vec![[0.0; 2]; starts[width]]);
        histogram.fill([0.0; 2]);
        for row in rows.iter().map(|&row| row as usize) {
            let (weight, codes) = (self.weights[row], &self.binned.codes[row * width..][..width]);
            let score = weight * self.residuals[row];
            for (&start, &code) in starts.iter().zip(codes) {
                let sums = &mut histogram[start + usize::from(code)];
                *sums = [sums[0] + score, sums[1] + weight];
            }
        }
        histogram
    }

    /// A new leaf, with the split that would lower its penalised squared error most.
    fn leaf(&mut self, rows: [Range<usize>; 2], sums: Sums, histogram: Histogram) -> Leaf {
        let Settings { ridge, column_share, jitter, .. } = self.settings;
        let unsplit = sums[0] * sums[0] / (sums[1] + ridge);
        let mut split = Split::default();
        for (column, &[start, end]) in self.binned.starts.array_windows().enumerate() {
            if self.rng.f64() >= column_share {
                continue;
            }
            let (mut below, mut best) = ([0.0; 2], Split { column, ..Split::default() });
            for (bin, own) in histogram[start..end - 1].iter().enumerate() {
                below = [below[0] + own[0], below[1] + own[1]];
                let above = minus(sums, below);
                let (low, high) = (below[1] + ridge, above[1] + ridge);
                let both = below[0] * below[0] * high + above[0] * above[0] * low;
                // The margin keeps rounding from making a split with an empty side look better.
                if both > (unsplit + best.gain) * (1.0 + 1e-9) * (low * high).abs() + 1e-18 {
                    best = Split { gain: both / (low * high) - unsplit, column, bin, below };
                }
            }
            best.gain *= 1.0 - jitter * self.rng.f64();
            split = if best.gain > split.gain { best } else { split };
        }
        self.nodes.push(Node::Leaf(0.0));
        Leaf { node: self.nodes.len() - 1, rows, sums, histogram, split }
    }
}

fn minus(a: Sums, b: Sums) -> Sums {
    [a[0] - b[0], a[1] - b[1]]
}

/// Moves the rows that pass `test` to the front, without a branch, and returns their number.
fn partition(rows: &mut [u32], spill: &mut [u32], test: impl Fn(u32) -> bool) -> usize {
    let mut passed = 0;
    for k in 0..rows.len() {
        let row = rows[k];
        (rows[passed], spill[k - passed]) = (row, row);
        passed += usize::from(test(row));
    }
    let failed = rows.len() - passed;
    rows[passed..].copy_from_slice(&spill[..failed]);
    passed
}
