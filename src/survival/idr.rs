//! Survival IDR: isotonic distributional regression from Kaplan-Meier curves.
//!
//! A *run* is a range of neighbouring groups of rows. Its value is the Kaplan-Meier estimate of its
//! pooled rows, clamped to lie between the values of the two parts of every split of the run. That
//! is the mean value property, under which PAVA gives the min-max formula. So only runs inside a
//! block are ever clamped, and again only after an event in them.

use std::ops::Range;

use multiversion::multiversion;

use crate::error::{Result, ensure, ensure_memory};
use crate::floats::{larger, smaller};
use crate::parallel::Workers;

const LANES: usize = 8;

/// Weights, in a line for each threshold and a column for each group.
#[derive(Clone, Copy)]
pub struct Counts<'a> {
    pub groups: usize,
    pub events: &'a [f64],
    /// The rows that are censored at that threshold, or before the next.
    pub censored: &'a [f64],
}

/// Writes the survival probabilities, which do not fall from one group to the next.
pub fn survival_idr(counts: Counts, out: &mut [f64], workers: Workers) -> Result<()> {
    let Counts { groups, events, censored } = counts;
    let is_table = groups > 0 && !out.is_empty() && out.len().is_multiple_of(groups);
    ensure(
        is_table && events.len() == out.len() && censored.len() == out.len(),
        "shapes do not match",
    )?;
    ensure_memory(8 * out.len() + 16 * groups * groups * workers.threads())?;
    let mut survivors = censored.to_vec();
    for later in (groups..out.len()).rev() {
        survivors[later - groups] += survivors[later] + events[later];
    }
    // Each task repeats the products before its own thresholds, so their number changes no digit.
    let share = (out.len() / groups).div_ceil(workers.threads());
    let outcomes = workers.map(out.chunks_mut(share * groups).enumerate(), |(task, out)| {
        let (mut runs, mut out) = (Runs::new(groups), out.chunks_mut(groups));
        let lines = events.chunks(groups).zip(survivors.chunks(groups));
        for (threshold, (events, survivors)) in lines.take(task * share + out.len()).enumerate() {
            workers.check()?;
            runs.pass(events, survivors);
            if threshold >= task * share {
                out.next().into_iter().for_each(|line| runs.pool(line));
            }
        }
        Ok(())
    })?;
    outcomes.into_iter().collect()
}

/// Square tables, with an entry for each first and last group of a run.
struct Runs {
    groups: usize,
    kaplan_meier: Vec<f64>,
    /// A line for each last group, after `LANES` entries of padding.
    clamped: Vec<f64>,
    /// For each last group, the least first group from which the clamped values are current.
    current_from: Vec<usize>,
}

impl Runs {
    fn new(groups: usize) -> Self {
        let (kaplan_meier, clamped) =
            (vec![1.0; groups * groups], vec![0.0; groups * (LANES + groups)]);
        Self { groups, kaplan_meier, clamped, current_from: (1..=groups).collect() }
    }

    /// Moves on to the next threshold.
    fn pass(&mut self, events: &[f64], survivors: &[f64]) {
        multiply(&mut self.kaplan_meier, events, survivors);
        let mut after_event = 0;
        for (group, from) in self.current_from.iter_mut().enumerate() {
            after_event = if events[group] > 0.0 { group + 1 } else { after_event };
            *from = after_event.max(*from);
        }
    }

    fn pool(&mut self, out: &mut [f64]) {
        let mut blocks: Vec<(usize, f64)> = Vec::with_capacity(self.groups);
        for end in 1..=self.groups {
            let mut open = (end - 1, self.value(end - 1..end));
            while let Some((start, _)) = blocks.pop_if(|last| last.1 > open.1) {
                open = (start, self.value(start..end));
            }
            blocks.push(open);
        }
        blocks.into_iter().rfold(self.groups, |end, (start, value)| {
            out[start..end].fill(value);
            start
        });
    }

    #[inline(always)]
    fn value(&mut self, run: Range<usize>) -> f64 {
        if self.current_from[run.end - 1] > run.start {
            clamp_within(self, run.clone());
        }
        self.clamped[(run.end - 1) * (LANES + self.groups) + LANES + run.start]
    }
}

/// Multiplies the estimate of each run that has events by the share of its rows that survive.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn multiply(kaplan_meier: &mut [f64], events: &[f64], survivors: &[f64]) {
    // The sums from `pivot`, the nearest group with events, to each later one. They are only added
    // to, so that light rows keep their digits.
    let groups = events.len();
    let (mut failing, mut staying) = (vec![0.0; groups], vec![0.0; groups]);
    let (mut pivot, mut before_pivot) = (groups, 0.0);
    for first in (0..groups).rev() {
        before_pivot += survivors[first];
        if events[first] > 0.0 {
            failing[first..].iter_mut().for_each(|sum| *sum += events[first]);
            staying[pivot..].iter_mut().for_each(|sum| *sum += before_pivot);
            (first..pivot).fold(0.0, |sum, last| {
                staying[last] = sum + survivors[last];
                staying[last]
            });
            (pivot, before_pivot) = (first, 0.0);
        }
        let line = &mut kaplan_meier[first * groups..][pivot..groups];
        for ((estimate, failing), staying) in
            line.iter_mut().zip(&failing[pivot..]).zip(&staying[pivot..])
        {
            *estimate *= (before_pivot + staying) / (before_pivot + staying + failing);
        }
    }
}

/// Brings the clamped values of all runs inside `run` up to date, shorter ones first.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn clamp_within(runs: &mut Runs, run: Range<usize>) {
    let Runs { groups, kaplan_meier, clamped, current_from } = runs;
    let stride = LANES + *groups;
    for last in run.clone() {
        let (shorter, line) = clamped.split_at_mut(last * stride);
        // The runs that start just before `top` go together. Lanes before `run` are not used.
        for top in (run.start + 1..=current_from[last]).rev().step_by(LANES) {
            let (mut floors, mut ceilings) = ([0.0; LANES], [1.0; LANES]);
            let splits = shorter[(top - 1) * stride..].chunks_exact(stride);
            for (heads, &tail) in splits.zip(&line[LANES + top..]) {
                tighten(&mut floors, &mut ceilings, &heads[top..], tail);
            }
            for first in (top.saturating_sub(LANES).max(run.start)..top).rev() {
                let lane = first + LANES - top;
                let (mut floor, mut ceiling) = (floors[lane], ceilings[lane]);
                for split in (first..top - 1).rev() {
                    let (head, tail) =
                        (shorter[split * stride + LANES + first], line[LANES + split + 1]);
                    (floor, ceiling) =
                        (larger(floor, smaller(head, tail)), smaller(ceiling, larger(head, tail)));
                }
                line[LANES + first] =
                    smaller(larger(kaplan_meier[first * *groups + last], floor), ceiling);
            }
        }
        current_from[last] = current_from[last].min(run.start);
    }
}

/// Takes in one split of each of some runs, which all have the same second part.
#[inline(always)]
fn tighten(floors: &mut [f64; LANES], ceilings: &mut [f64; LANES], heads: &[f64], tail: f64) {
    for (lane, &head) in heads[..LANES].iter().enumerate() {
        floors[lane] = larger(floors[lane], smaller(head, tail));
        ceilings[lane] = smaller(ceilings[lane], larger(head, tail));
    }
}
