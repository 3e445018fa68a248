//! The blocks of a fit, each spanned by a tree of the constraints that hold it together.
//!
//! A block's value is the mean of its rows. The Lagrange multiplier of an edge is the sum of the
//! residuals in the subtree under it, so the subtrees' sums are all that has to be kept.

use std::cmp::Ordering;

use super::share::{CLEARLY, Share};

const NONE: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Links {
    parent: u32,
    first_child: u32,
    next: u32,
    previous: u32,
}

pub struct Forest {
    /// Whether nodes precede those of higher numbers.
    is_ascending: bool,
    links: Vec<Links>,
    sums: Vec<Share>,
    /// The mean of each subtree that is a block, or that its parent precedes; else infinity.
    /// Nothing pulls the second kind along once its block rises past that level.
    levels: Vec<f64>,
}

impl Forest {
    /// Each node is a block of its own, with no ones.
    pub fn new(weights: &[u128], is_ascending: bool) -> Self {
        let alone = Links { parent: NONE, first_child: NONE, next: NONE, previous: NONE };
        let sums = weights.iter().map(|&total| Share { ones: 0, total }).collect();
        Self {
            is_ascending,
            links: vec![alone; weights.len()],
            sums,
            levels: vec![0.0; weights.len()],
        }
    }

    #[inline(always)]
    pub fn level(&self, node: usize) -> f64 {
        self.levels[node]
    }

    pub fn sum(&self, node: usize) -> Share {
        self.sums[node]
    }

    /// The exact order of two finite levels.
    #[inline(always)]
    pub fn compare(&self, a: usize, b: usize) -> Ordering {
        match self.levels[a] - self.levels[b] {
            gap if gap > CLEARLY => Ordering::Greater,
            gap if gap < -CLEARLY => Ordering::Less,
            _ => self.sums[a].compare_close(self.sums[b]),
        }
    }

    /// Lists the subtree of `top`, parents first.
    #[inline(always)]
    pub fn list(&self, top: usize, members: &mut Vec<usize>) {
        members.clear();
        members.push(top);
        let mut done = 0;
        while let Some(&node) = members.get(done) {
            let mut child = self.links[node].first_child;
            while child != NONE {
                members.push(child as usize);
                child = self.links[child as usize].next;
            }
            done += 1;
        }
    }

    pub fn add_ones(&mut self, root: usize, ones: u128) {
        self.set(root, self.sums[root] + Share { ones, total: 0 });
    }

    pub fn make_root(&mut self, node: usize) {
        let (mut node, mut child, mut passed) = (node as u32, NONE, Share::default());
        let root = std::iter::successors(Some(node as usize), |&node| self.parent(node)).last();
        let total = root.map_or(passed, |root| self.sums[root]);
        while node != NONE {
            let (parent, sum) = (self.links[node as usize].parent, self.sums[node as usize]);
            self.move_under(node as usize, child);
            self.set(node as usize, total - passed);
            (child, node, passed) = (node, parent, sum);
        }
    }

    /// Makes the subtree of `top` a block of its own.
    pub fn cut(&mut self, top: usize) {
        let part = self.sums[top];
        self.update_ancestors(top, |sum| sum - part);
        self.move_under(top, NONE);
    }

    /// Hangs the block of `node` under `parent`, which belongs to another.
    pub fn join(&mut self, node: usize, parent: usize) {
        self.make_root(node);
        let part = self.sums[node];
        self.move_under(node, parent as u32);
        self.set(node, part);
        self.update_ancestors(node, |sum| sum + part);
    }

    fn parent(&self, node: usize) -> Option<usize> {
        Some(self.links[node].parent).filter(|&parent| parent != NONE).map(|parent| parent as usize)
    }

    #[inline(always)]
    fn update_ancestors(&mut self, mut node: usize, change: impl Fn(Share) -> Share) {
        while let Some(parent) = self.parent(node) {
            self.set(parent, change(self.sums[parent]));
            node = parent;
        }
    }

    #[inline(always)]
    fn set(&mut self, node: usize, sum: Share) {
        let is_pulled =
            self.parent(node).is_some_and(|parent| (parent > node) == self.is_ascending);
        self.sums[node] = sum;
        self.levels[node] = std::hint::select_unpredictable(is_pulled, f64::INFINITY, sum.value());
    }

    fn move_under(&mut self, node: usize, parent: u32) {
        let Links { parent: old, next, previous, first_child } = self.links[node];
        if previous != NONE {
            self.links[previous as usize].next = next;
        } else if old != NONE {
            self.links[old as usize].first_child = next;
        }
        if next != NONE {
            self.links[next as usize].previous = previous;
        }
        let next = match self.links.get_mut(parent as usize) {
            Some(links) => std::mem::replace(&mut links.first_child, node as u32),
            None => NONE,
        };
        if next != NONE {
            self.links[next as usize].previous = node as u32;
        }
        self.links[node] = Links { parent, first_child, next, previous: NONE };
    }
}
