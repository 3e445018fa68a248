//! Gradient boosting on histograms (Friedman, 2001), with best-first trees.

use std::f64::consts::FRAC_2_PI;
use std::ops::Range;

use super::bins::Binned;
use super::forest::{Preorder, Subset, contains};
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
    /// A residual counts as no larger than this many times their root mean square, as in Huber's loss.
    pub reach: f64,
    pub seed: u64,
}

/// The sums of the weighted residuals and of the weights.
type Sums = [f64; 2];
/// Indexed by column and bin.
type Histogram = Vec<Sums>;

/// Grows trees on some rows, and follows their error on the others.
pub struct Booster {
    binned: Binned,
    is_category: Vec<bool>,
    /// The rows to train on, and those that are held out.
    rows: [Vec<u32>; 2],
    settings: Settings,
    rng: fastrand::Rng,
    /// Each row's residual and weight, side by side so that one load from memory brings both.
    residuals: Vec<[f32; 2]>,
    /// The training rows' mean squared residual.
    variance: f64,
    spare: Vec<Histogram>,
    /// Those of the tree that is growing.
    nodes: Vec<Node>,
    pub trees: Preorder,
}

#[derive(Clone, Copy)]
enum Node {
    Leaf(f64),
    Split { split: Split, children: [usize; 2] },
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
    /// The last bin of the first child, or its categories.
    bin: usize,
    subset: Option<Subset>,
    below: Sums,
}

impl Booster {
    /// `features` lie row by row.
    pub fn new(
        features: &[f32],
        is_category: &[bool],
        target: &[f64],
        weights: &[f64],
        is_held_out: &[bool],
        settings: Settings,
    ) -> Result<Self> {
        let (rows, width) = (target.len(), is_category.len());
        let fits = weights.len() == rows && is_held_out.len() == rows && rows > 0;
        ensure(fits && width > 0 && features.len() == rows * width, "the data differ in length")?;
        let binned = Binned::new(features, is_category);
        ensure_memory(32 * rows + 16 * binned.starts[width] * settings.leaves)?;
        Ok(Self {
            binned,
            is_category: is_category.to_vec(),
            rows: [false, true].map(|is| {
                (0..rows as u32).filter(|&row| is_held_out[row as usize] == is).collect()
            }),
            settings,
            rng: fastrand::Rng::with_seed(settings.seed),
            residuals: target.iter().zip(weights).map(|(&y, &w)| [y as f32, w as f32]).collect(),
            variance: 1.0,
            spare: Vec::new(),
            nodes: Vec::new(),
            trees: Preorder::default(),
        })
    }

    /// Adds trees, and returns the residuals of the held-out rows.
    pub fn grow(&mut self, trees: usize, workers: Workers) -> Result<Vec<f64>> {
        let squares = self.part(0).map(|[residual, weight]| weight * residual * residual);
        self.variance = squares.sum::<f64>() / self.rows[0].len().max(1) as f64;
        for _ in 0..trees {
            workers.check()?;
            self.add_tree();
        }
        Ok(self.part(1).map(|[residual, _]| residual).collect())
    }

    fn part(&self, k: usize) -> impl Iterator<Item = [f64; 2]> {
        self.rows[k].iter().map(|&row| self.residuals[row as usize].map(f64::from))
    }

    fn add_tree(&mut self) {
        let (mut rows, mut scratch) = (self.rows.clone(), vec![0; self.residuals.len()]);
        let (limit, rng) = ((self.settings.row_share * 2f64.powi(32)) as u64, &mut self.rng);
        let drawn = partition(&mut rows[0], &mut scratch, |_| u64::from(rng.u32(..)) < limit);
        let idle = rows[0].split_off(drawn);
        rows[1].extend(idle);
        let histogram = self.histogram(&rows[0]);
        let sums = histogram[..self.binned.starts[1]]
            .iter()
            .fold([0.0; 2], |a, b| [a[0] + b[0], a[1] + b[1]]);
        let root = self.leaf([0..rows[0].len(), 0..rows[1].len()], sums, histogram);

        let mut leaves = vec![root];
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
                rows[range].iter().for_each(|&row| self.residuals[row as usize][0] -= value as f32);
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
            Node::Split { split: Split { column, bin, subset, .. }, children } => {
                let threshold = subset.map_or(self.binned.edges[column][bin], |_| f32::NAN);
                self.trees.subsets.extend(subset);
                self.trees.columns.push(column as i32);
                self.trees.thresholds.push(f64::from(threshold));
                children.into_iter().for_each(|child| self.list(child));
            }
        }
    }

    fn children(&mut self, parent: Leaf, rows: &mut [Vec<u32>; 2], spill: &mut [u32]) -> [Leaf; 2] {
        let Split { column, bin, subset, below, .. } = parent.split;
        let codes = &self.binned.by_column[column];
        let cuts = [0, 1].map(|k| {
            let own = &mut rows[k][parent.rows[k].clone()];
            let passed = match &subset {
                Some(subset) => partition(own, spill, |row| contains(subset, codes[row as usize])),
                None => partition(own, spill, |row| usize::from(codes[row as usize]) <= bin),
            };
            parent.rows[k].start + passed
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

        let nodes = children.each_ref().map(|child| child.node);
        self.nodes[parent.node] = Node::Split { split: parent.split, children: nodes };
        children
    }

    fn histogram(&mut self, rows: &[u32]) -> Histogram {
        let (width, starts) = (self.binned.edges.len(), &self.binned.starts);
        let mut histogram = self.spare.pop().unwrap_or_else(|| vec![[0.0; 2]; starts[width]]);
        histogram.fill([0.0; 2]);
        let limit = self.settings.reach * self.variance.sqrt();
        for row in rows.iter().map(|&row| row as usize) {
            let [residual, weight] = self.residuals[row].map(f64::from);
            let (score, codes) = (
                weight * residual.max(-limit).min(limit),
                &self.binned.codes[row * width..][..width],
            );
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
        let mut split = Split::default();
        for (column, &[start, end]) in self.binned.starts.array_windows().enumerate() {
            if self.rng.f64() >= column_share {
                continue;
            }
            let mut best = if self.is_category[column] {
                best_subset(&histogram[start..end], sums, ridge, self.variance)
            } else {
                best_cut(&histogram[start..end], sums, ridge)
            };
            best.column = column;
            best.gain *= 1.0 - jitter * self.rng.f64();
            split = if best.gain > split.gain { best } else { split };
        }
        self.nodes.push(Node::Leaf(0.0));
        Leaf { node: self.nodes.len() - 1, rows, sums, histogram, split }
    }
}

fn best_cut(bins: &[Sums], sums: Sums, ridge: f64) -> Split {
    let unsplit = sums[0] * sums[0] / (sums[1] + ridge);
    let (mut below, mut best) = ([0.0; 2], Split::default());
    for (bin, own) in bins[..bins.len() - 1].iter().enumerate() {
        below = [below[0] + own[0], below[1] + own[1]];
        let above = minus(sums, below);
        let (low, high) = (below[1] + ridge, above[1] + ridge);
        let both = below[0] * below[0] * high + above[0] * above[0] * low;
        // The margin keeps rounding from making a split with an empty side look better.
        if both > (unsplit + best.gain) * (1.0 + 1e-9) * (low * high).abs() + 1e-18 {
            (best.gain, best.bin, best.below) = (both / (low * high) - unsplit, bin, below);
        }
    }
    best
}

/// The best cut of the categories in the order of their shrunk means (Fisher, 1958).
///
/// Such a cut of pure noise gains 2 / pi of its `variance` for each category, which is taken off.
fn best_subset(bins: &[Sums], sums: Sums, ridge: f64, variance: f64) -> Split {
    let mean = sums[0] / (sums[1] + ridge);
    let key = |&[sum, weight]: &Sums| (sum - mean * weight) / (weight + ridge + 1e-9);
    // Whole numbers sort several times faster, so each key is rounded and joined with its code.
    let unit = 2f64.powi(32) / variance.sqrt().max(1e-30);
    let joined = |(code, bin)| (((key(bin) * unit) as i64).saturating_mul(256) & !255) | code;
    let mut order: Vec<i64> = (0..).zip(bins).map(joined).collect();
    order.sort_unstable();
    let codes = order.iter().map(|&joined| usize::from(joined as u8));
    let sorted: Vec<Sums> = codes.clone().map(|code| bins[code]).collect();
    let (mut best, mut subset) = (best_cut(&sorted, sums, ridge), Subset::default());
    codes.take(best.bin + 1).for_each(|code| subset[code / 8] |= 1 << (code % 8));
    best.gain -= FRAC_2_PI * variance * bins.iter().filter(|bin| bin[1] > 1e-9).count() as f64;
    Split { subset: Some(subset), ..best }
}

fn minus(a: Sums, b: Sums) -> Sums {
    [a[0] - b[0], a[1] - b[1]]
}

/// Moves the rows that pass `test` to the front, without a branch, and returns their number.
fn partition(rows: &mut [u32], spill: &mut [u32], mut test: impl FnMut(u32) -> bool) -> usize {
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
