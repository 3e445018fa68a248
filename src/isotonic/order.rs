//! Sorts rows by index, with equal indexes by falling row number, and searches sorted values.
//!
//! Values are quantised to 32 bits and radix sorted; the few that collide are then compared.

use std::hint::select_unpredictable;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::lanes::whole;
use crate::error::Result;
use crate::parallel::{Workers, chunks};

/// Up to this many rows sort within the cache. More are first dealt into buckets.
const CACHED_ROWS: usize = 1 << 16;
const BUCKET_BITS: u32 = 8;
const MAX_DIGIT_BITS: u32 = 12;

/// The rows in order of position. `index` must have fewer than 2^32 entries.
pub fn argsort(index: &[f64], workers: Workers) -> Result<Vec<u32>> {
    let quantise = quantiser(index);
    // An item is a row's key in the high half and its number in the low half.
    let items = |rows: std::ops::Range<usize>| -> Vec<u64> {
        let keyed = index[rows.clone()].iter().zip(rows);
        keyed.rev().map(|(&value, row)| quantise(value) << 32 | row as u64).collect()
    };
    let mut order = vec![0; index.len()];
    if index.len() <= CACHED_ROWS {
        sort_items(&mut items(0..index.len()), 0, index, &mut order);
        return Ok(order);
    }
    let dealt = workers.map(chunks(index.len(), CACHED_ROWS), |rows| {
        let mut buckets = vec![0; rows.len()];
        let ends = deal(&items(rows), &mut buckets, 64 - BUCKET_BITS, BUCKET_BITS);
        (buckets, ends)
    })?;
    let pieces = |bucket: usize| {
        dealt.iter().rev().map(move |(items, ends)| {
            let start = bucket.checked_sub(1).map_or(0, |before| ends[before]);
            &items[start as usize..ends[bucket] as usize]
        })
    };
    let mut rest = &mut order[..];
    let shares: Vec<_> = (0..1 << BUCKET_BITS)
        .filter_map(|bucket| rest.split_off_mut(..pieces(bucket).map(<[u64]>::len).sum()))
        .collect();
    workers.map_with(shares.into_iter().enumerate(), Vec::new, |items, (bucket, share)| {
        items.clear();
        pieces(bucket).for_each(|piece| items.extend_from_slice(piece));
        sort_items(items, BUCKET_BITS, index, share);
    })?;
    Ok(order)
}

/// A non-decreasing map to 32 bits that spreads the bulk of `values`.
fn quantiser(values: &[f64]) -> impl Fn(f64) -> u64 {
    let probes = values.iter().step_by((values.len() / 128).max(1) | 1);
    let (least, greatest) = probes.fold((f64::MAX, f64::MIN), |(least, greatest), &value| {
        (if value < least { value } else { least }, if value > greatest { value } else { greatest })
    });
    let margin = (greatest - least) / 4.0;
    let (origin, top) = (least - margin, f64::from(u32::MAX));
    let scale = top / (6.0 * margin);
    move |value| {
        let key = (value - origin) * scale;
        let key = if key > 0.0 { key } else { 0.0 };
        let key = if key < top { key } else { top };
        whole(key).into()
    }
}

/// Sorts items that agree in their top `known` bits, and writes their rows to `order`.
fn sort_items(items: &mut [u64], known: u32, index: &[f64], order: &mut [u32]) {
    // About 64 slots for each item keep collisions rare.
    let bits = (items.len().max(1).ilog2() / 2 + 4).min(MAX_DIGIT_BITS);
    let shift = 64 - known - 2 * bits;
    let mut halfway = vec![0; items.len()];
    deal(items, &mut halfway, shift, bits);
    deal(&halfway, items, shift + bits, bits);
    for (row, &item) in order.iter_mut().zip(&*items) {
        *row = item as u32;
    }
    // Adding zero makes -0 equal to 0.
    let value = |row: &u32| index[*row as usize] + 0.0;
    let collide = |&[a, b]: &[u64; 2]| (a ^ b) >> shift == 0;
    let mut start = 0;
    while let Some(offset) = items[start..].array_windows().position(collide) {
        start += offset;
        let end = start + 1 + items[start..].array_windows().take_while(|p| collide(p)).count();
        order[start..end].sort_unstable_by(|a, b| value(a).total_cmp(&value(b)).then(b.cmp(a)));
        start = end;
    }
}

/// A stable counting sort on one digit. Returns where each digit's items end.
#[inline(always)]
fn deal(items: &[u64], out: &mut [u64], shift: u32, bits: u32) -> Vec<u32> {
    let mut slots = vec![0u32; 1 << bits];
    let mask = slots.len() - 1;
    let digit = |item: u64| (item >> shift) as usize & mask;
    for &item in items {
        slots[digit(item)] += 1;
    }
    slots.iter_mut().fold(0, |start, slot| start + std::mem::replace(slot, start));
    for &item in items {
        let slot = &mut slots[digit(item)];
        out[*slot as usize] = item;
        *slot += 1;
    }
    slots
}

/// `values` taken in `order`.
pub fn gather(values: &[f64], order: &[u32], workers: Workers) -> Result<Vec<f64>> {
    let mut taken = vec![0.0; order.len()];
    workers.map(taken.chunks_mut(CACHED_ROWS).zip(order.chunks(CACHED_ROWS)), |(out, rows)| {
        out.iter_mut().zip(rows).for_each(|(value, &row)| *value = values[row as usize]);
    })?;
    Ok(taken)
}

/// The position of each row.
pub fn invert(order: &[u32], workers: Workers) -> Result<Vec<u32>> {
    let positions: Vec<AtomicU32> = order.iter().map(|_| AtomicU32::new(0)).collect();
    // Threads that scatter into one array fight over its cache lines, so the tasks are long.
    workers.map(chunks(order.len(), 4 * CACHED_ROWS), |span| {
        for (&row, position) in order[span.clone()].iter().zip(span) {
            positions[row as usize].store(position as u32, Relaxed);
        }
    })?;
    Ok(positions.into_iter().map(AtomicU32::into_inner).collect())
}

/// For each query, how many of the `sorted` values are at or below it.
pub fn count_up_to(sorted: &[f64], queries: &[f64], counts: &mut [u32]) {
    // Bisecting many queries in step lets their loads overlap.
    for (queries, counts) in queries.chunks(64).zip(counts.chunks_mut(64)) {
        counts.fill(0);
        let mut width = sorted.len();
        while width > 0 {
            let step = width.div_ceil(2);
            for (count, &query) in counts.iter_mut().zip(queries) {
                let is_above = sorted[*count as usize + step - 1] <= query;
                *count = select_unpredictable(is_above, *count + step as u32, *count);
            }
            width -= step;
        }
    }
}
