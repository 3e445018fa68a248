//! The values of all nodes at all steps of a sweep, stored as their changes.
//!
//! A block keeps its *label* while most of its nodes stay, so a step costs an entry for each block
//! that changes and for each node that changes blocks, however large the blocks are.

use crate::error::{Result, ensure_memory};
use crate::floats::{larger, smaller};

/// The label of the nodes that have not yet left 0.
const UNTOUCHED: u32 = 0;
/// Memory is asked for again after this many entries.
const ENTRIES_AT_ONCE: usize = 1 << 20;

pub struct History {
    steps: usize,
    /// For each node, the steps at which it took a new label.
    labels: Vec<Vec<(u32, u32)>>,
    /// For each label, the steps at which it took a new value.
    values: Vec<Vec<(u32, f64)>>,
}

impl History {
    pub fn steps(&self) -> usize {
        self.steps
    }

    /// Visits the steps from which a node has a new value. Before the first it has 0.
    #[inline(always)]
    fn for_each_change(&self, node: usize, mut visit: impl FnMut(usize, f64)) {
        let stays = &self.labels[node];
        for (k, &(from, label)) in stays.iter().enumerate() {
            let until = stays.get(k + 1).map_or(u32::MAX, |next| next.0);
            let values = &self.values[label as usize];
            let own = &values[values.partition_point(|entry| entry.0 < from)..];
            for &(step, value) in own.iter().take_while(|entry| entry.0 < until) {
                visit(step as usize, value);
            }
        }
    }

    /// The greatest value among `nodes`, at each step.
    pub fn greatest(&self, nodes: &[usize], out: &mut [f64]) {
        out.fill(0.0);
        for &node in nodes {
            self.for_each_change(node, |step, value| out[step] = larger(out[step], value));
        }
        out.iter_mut().fold(0.0, |floor, value| {
            *value = larger(*value, floor);
            *value
        });
    }

    /// The least value among `nodes`, at each step.
    pub fn least(&self, nodes: &[usize], out: &mut [f64]) {
        out.fill(1.0);
        for &node in nodes {
            let mut held = 0.0;
            let mut close = |step: usize, next: f64| {
                if let Some(last) = out.get_mut(step.wrapping_sub(1)) {
                    *last = smaller(*last, held);
                }
                held = next;
            };
            self.for_each_change(node, &mut close);
            close(self.steps, 1.0);
        }
        out.iter_mut().rfold(1.0, |ceiling, value| {
            *value = smaller(*value, ceiling);
            *value
        });
    }
}

pub struct Recorder {
    history: History,
    current: Vec<u32>,
    entries: usize,
    affordable: usize,
}

impl Recorder {
    pub fn new(nodes: usize) -> Self {
        let history =
            History { steps: 0, labels: vec![Vec::new(); nodes], values: vec![Vec::new()] };
        Self { history, current: vec![UNTOUCHED; nodes], entries: 0, affordable: ENTRIES_AT_ONCE }
    }

    /// Takes a block of this step. All blocks that hold nodes of a changed one must be recorded.
    pub fn record(&mut self, members: &[usize], value: f64) {
        let History { steps, labels, values } = &mut self.history;
        let (step, mut label) =
            (*steps as u32, majority(members.iter().map(|&node| self.current[node])));
        if values[label as usize].last().is_none_or(|entry| entry.0 == step) {
            label = values.len() as u32;
            values.push(Vec::with_capacity(1));
        }
        values[label as usize].push((step, value));
        for &node in members {
            if std::mem::replace(&mut self.current[node], label) != label {
                labels[node].push((step, label));
                self.entries += 1;
            }
        }
    }

    pub fn end_step(&mut self) -> Result<()> {
        self.history.steps += 1;
        if self.entries > self.affordable {
            // Lists grow by doubling.
            ensure_memory(16 * self.entries)?;
            self.affordable = self.entries + ENTRIES_AT_ONCE;
        }
        Ok(())
    }

    pub fn finish(mut self) -> History {
        self.history.labels.iter_mut().for_each(Vec::shrink_to_fit);
        self.history.values.iter_mut().for_each(Vec::shrink_to_fit);
        self.history
    }
}

/// The label that more than half have, if there is one, by Boyer and Moore's vote.
fn majority(labels: impl Iterator<Item = u32>) -> u32 {
    let vote = |(leader, lead): (u32, i32), label| {
        if lead == 0 { (label, 1) } else { (leader, lead + if label == leader { 1 } else { -1 }) }
    };
    labels.fold((UNTOUCHED, 0), vote).0
}
