//! Follows the fit while one indicator after another turns from 0 to 1.
//!
//! This is a parametric active set method. As an indicator rises, only the block of its node rises
//! with it. On the way that block sheds each subtree whose multiplier falls to zero, and absorbs
//! each block that it reaches and that precedes one of its nodes. At a tie it sheds first, so the
//! part that stays attached can only grow at that level, which rules out cycles.

use super::bits::{Bits, nodes_in};
use super::forest::Forest;
use super::history::{History, Recorder};
use super::relation::Cones;
use super::share::CLEARLY;
use crate::error::Result;
use crate::parallel::Workers;

/// A row: its node, and its weight.
pub type Flip = (usize, u128);

/// The fit after each of the `steps`. It does not rise from a node's cone in `before` to the node.
pub fn sweep<'a>(
    (before, after): (&Cones, &Cones),
    weights: &[u128],
    steps: impl Iterator<Item = &'a [Flip]>,
    workers: Workers,
) -> Result<History> {
    let (mut sweep, mut recorder) =
        (Sweep::new(before, after, weights), Recorder::new(weights.len()));
    let (mut flips, mut roots) = (Vec::new(), Vec::new());
    for step in steps {
        // Taken along the order, tied responses violate it as little as they can.
        step.clone_into(&mut flips);
        flips.sort_unstable_by_key(|&(node, _)| if before.point_down { node } else { !node });
        for same in flips.chunk_by(|a, b| a.0 == b.0) {
            workers.check()?;
            sweep.raise(same[0].0, same.iter().map(|flip| flip.1).sum());
        }
        roots.clear();
        sweep
            .touched
            .for_each(|node| roots.extend((sweep.roots[node] == node as u32).then_some(node)));
        sweep.touched.0.fill(0);
        roots.sort_unstable_by_key(|&root| std::cmp::Reverse(sweep.forest.sum(root).total));
        for &root in &roots {
            sweep.forest.list(root, &mut sweep.members);
            recorder.record(&sweep.members, sweep.forest.level(root));
        }
        recorder.end_step()?;
    }
    Ok(recorder.finish())
}

struct Sweep<'a> {
    before: &'a Cones,
    after: &'a Cones,
    forest: Forest,
    roots: Vec<u32>,
    /// The nodes whose value is 1.
    settled: Bits,
    /// The nodes whose block has changed in this step.
    touched: Bits,
    rising: Bits,
    /// The settled nodes, and those that precede any node that has risen in this flip.
    reached: Bits,
    /// The roots of the blocks that the rising one may have to absorb.
    ahead: Vec<usize>,
    was_ahead: Bits,
    /// The blocks at the present level that preceded no rising node when they were tried.
    passed: Vec<usize>,
    members: Vec<usize>,
}

impl<'a> Sweep<'a> {
    fn new(before: &'a Cones, after: &'a Cones, weights: &[u128]) -> Self {
        let none = Bits::empty(weights.len());
        Self {
            before,
            after,
            forest: Forest::new(weights, before.point_down),
            roots: (0..weights.len() as u32).collect(),
            settled: none.clone(),
            touched: none.clone(),
            rising: none.clone(),
            reached: none.clone(),
            ahead: Vec::new(),
            was_ahead: none,
            passed: Vec::new(),
            members: Vec::new(),
        }
    }

    fn raise(&mut self, root: usize, weight: u128) {
        self.rising.0.fill(0);
        self.was_ahead.0.fill(0);
        self.reached.0.copy_from_slice(&self.settled.0);
        self.ahead.clear();
        self.passed.clear();
        self.forest.make_root(root);
        self.forest.add_ones(root, weight);
        self.forest.list(root, &mut self.members);
        self.enlist(root);
        let mut weakest = self.weakest(root);
        loop {
            if let Some(place) = self.lowest_ahead(weakest) {
                let block = self.ahead.swap_remove(place);
                if !self.absorb(block, root) {
                    continue;
                }
            } else if weakest == root {
                break;
            } else {
                self.shed(weakest);
            }
            weakest = self.weakest(root);
        }
        if self.forest.sum(root).ones == self.forest.sum(root).total {
            self.settled.0.iter_mut().zip(&self.rising.0).for_each(|(word, more)| *word |= more);
        }
    }

    /// The subtree that gives way first, or the root if the block reaches its mean before any does.
    fn weakest(&self, root: usize) -> usize {
        let (mut weakest, mut bound) = (root, self.forest.level(root) + CLEARLY);
        self.rising.for_each(|node| {
            if self.forest.level(node) <= bound && self.forest.compare(node, weakest).is_lt() {
                (weakest, bound) = (node, self.forest.level(node) + CLEARLY);
            }
        });
        weakest
    }

    /// The place in `ahead` of the lowest block, if it lies under the level of `limit`.
    fn lowest_ahead(&self, mut limit: usize) -> Option<usize> {
        let (mut lowest, mut bound) = (None, self.forest.level(limit) + CLEARLY);
        for (place, &block) in self.ahead.iter().enumerate() {
            if self.forest.level(block) <= bound && self.forest.compare(block, limit).is_lt() {
                (lowest, limit, bound) = (Some(place), block, self.forest.level(block) + CLEARLY);
            }
        }
        lowest
    }

    fn shed(&mut self, top: usize) {
        self.forest.cut(top);
        self.forest.list(top, &mut self.members);
        for &node in &self.members {
            self.rising.remove(node);
            self.roots[node] = top as u32;
        }
        self.ahead.push(top);
    }

    /// Joins `block` to the rising one, if it precedes a node of that.
    fn absorb(&mut self, block: usize, root: usize) -> bool {
        if self.passed.last().is_some_and(|&last| self.forest.compare(last, block).is_lt()) {
            self.passed.clear();
        }
        self.forest.list(block, &mut self.members);
        let Some((node, parent)) = self.constraint(root) else {
            self.passed.push(block);
            return false;
        };
        self.forest.join(node, parent);
        self.enlist(root);
        self.ahead.append(&mut self.passed);
        true
    }

    /// One of the `members` and a rising node that it precedes. An edge to the root never gives way.
    fn constraint(&self, root: usize) -> Option<(usize, usize)> {
        let direct = self.members.iter().find(|&&node| self.before.holds(root, node));
        direct.map(|&node| (node, root)).or_else(|| {
            // A node that its parent precedes can precede nothing that the parent does not.
            let (top, rest) = self.members.split_first()?;
            let lower = rest.iter().filter(|&&node| self.forest.level(node).is_infinite());
            std::iter::once(top).chain(lower).find_map(|&node| {
                let (first, cone) = self.after.of(node);
                let shared = cone.iter().zip(&self.rising.0[first..]).map(|(a, b)| a & b);
                // Most fail, and this test vectorises.
                (shared.clone().fold(0, |any, word| any | word) != 0).then_some(())?;
                let (place, word) = (first..).zip(shared).find(|&(_, word)| word != 0)?;
                Some((node, nodes_in(place, word).next()?))
            })
        })
    }

    /// Counts the `members` as rising, and puts the blocks that precede them `ahead`.
    fn enlist(&mut self, root: usize) {
        for &node in &self.members {
            self.rising.insert(node);
            self.touched.insert(node);
            self.roots[node] = root as u32;
        }
        self.was_ahead.insert(root);
        for &member in &self.members {
            if self.reached.contains(member) {
                continue;
            }
            let (first, cone) = self.before.of(member);
            for ((place, word), reached) in (first..).zip(cone).zip(&mut self.reached.0[first..]) {
                for node in nodes_in(place, word & !*reached) {
                    let block = self.roots[node] as usize;
                    if !self.was_ahead.contains(block) {
                        self.was_ahead.insert(block);
                        self.ahead.push(block);
                    }
                }
                *reached |= word;
            }
        }
    }
}
