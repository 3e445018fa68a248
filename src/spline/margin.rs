//! The basis of one variable, as a table of polynomial pieces.
//!
//! Splines, polynomials, factors and trigonometric bases all take this form. The breaks cut the
//! line into cells, two of them unbounded. In each cell, `width` consecutive basis functions are
//! polynomials in a coordinate that runs from -1 to 1, and the others vanish.

use super::lanes::Lanes;
use super::math::add_lanes;
use crate::error::{Result, ensure};

/// Far enough for any extrapolation, and near enough that zero times it is zero.
const FARTHEST: f64 = 1e100;

/// Up to four adjacent entries of a row. The unused ones are zero.
#[derive(Clone, Copy, Default)]
pub(super) struct Run {
    pub values: [f64; 4],
    pub start: usize,
}

#[derive(Clone, Debug)]
pub struct Margin {
    pub(super) breaks: Vec<f64>,
    /// For each cell, where its coordinate is 0 and how far from there it is 1.
    pub(super) frames: Vec<(f64, f64)>,
    /// For each cell, the log of its radius over the distance between the outer breaks.
    pub(super) log_lengths: Vec<f64>,
    /// For each cell, its first basis function.
    pub(super) first: Vec<usize>,
    /// Indexed by cell, group of four functions, and power.
    table: Vec<[f64; 4]>,
    pub(super) order: usize,
    pub(super) width: usize,
    pub(super) dimension: usize,
}

impl Margin {
    /// `table` is indexed by cell, power and function. An unbounded cell continues its
    /// neighbour's scale, with its coordinate 0 at the break.
    pub fn new(breaks: &[f64], first: &[usize], table: &[f64], width: usize) -> Result<Self> {
        let cells = breaks.len() + 1;
        ensure((3..=1 << 16).contains(&cells), "a margin needs 2 to 65,535 breaks")?;
        ensure(breaks.is_sorted_by(|a, b| a < b), "breaks must increase")?;
        ensure(first.len() == cells && width > 0, "each cell needs basis functions")?;
        let order = table.len() / (cells * width);
        ensure(order > 0 && table.len() == cells * order * width, "the table has a wrong size")?;

        let inner = breaks.array_windows().map(|&[a, b]| (a.midpoint(b), b.midpoint(-a)));
        let mut frames: Vec<_> = inner.collect();
        frames.push((breaks[cells - 2], frames[cells - 3].1));
        frames.insert(0, (breaks[0], frames[0].1));

        let half_range = breaks[cells - 2].midpoint(-breaks[0]);
        let log_lengths = frames.iter().map(|frame| (0.5 * frame.1 / half_range).ln()).collect();

        let quads = width.div_ceil(4);
        let mut packed = vec![[0.0; 4]; cells * quads * order];
        for (at, &value) in table.iter().enumerate() {
            let (cell, power, function) = (at / (order * width), at / width % order, at % width);
            packed[(cell * quads + function / 4) * order + power][function % 4] = value;
        }
        let dimension = first.iter().max().map_or(0, |last| last + width);
        let (breaks, first) = (breaks.to_vec(), first.to_vec());
        Ok(Self { breaks, frames, log_lengths, first, table: packed, order, width, dimension })
    }

    pub fn dimension(&self) -> usize {
        self.dimension
    }

    /// The first and last break.
    pub(super) fn ends(&self) -> (f64, f64) {
        (self.breaks[0], self.breaks[self.breaks.len() - 1])
    }

    /// The cell that holds `x`, and the coordinate of `x` in it.
    #[inline(always)]
    pub(super) fn locate(&self, x: f64) -> (usize, f64) {
        let cell = self.breaks.partition_point(|&b| b <= x);
        (cell, self.coordinate(cell, x))
    }

    #[inline(always)]
    pub(super) fn coordinate(&self, cell: usize, x: f64) -> f64 {
        let (centre, half_width) = self.frames[cell];
        ((x - centre) / half_width).clamp(-FARTHEST, FARTHEST)
    }

    /// The coordinates of the points of `cell` that are nearest to `x`.
    #[inline(always)]
    pub(super) fn within<const L: usize>(&self, cell: usize, x: Lanes<L>) -> Lanes<L> {
        let low = self.breaks.get(cell.wrapping_sub(1)).map_or(f64::NEG_INFINITY, |&low| low);
        let high = self.breaks.get(cell).map_or(f64::INFINITY, |&high| high);
        x.map(|x| self.coordinate(cell, x.max(low).min(high)))
    }

    /// The cells that meet `from..to`, each with its share of that interval.
    #[inline(always)]
    pub(super) fn cells(&self, from: f64, to: f64) -> impl Iterator<Item = (usize, f64, f64)> {
        let first = self.breaks.partition_point(|&b| b <= from);
        let last = self.breaks.partition_point(|&b| b < to);
        (first..last + 1).map(move |cell| {
            let lower = if cell == first { from } else { self.breaks[cell - 1] };
            (cell, lower, if cell == last { to } else { self.breaks[cell] })
        })
    }

    pub(super) fn quads(&self) -> usize {
        self.width.div_ceil(4)
    }

    /// The coefficients, by power, of four of a cell's functions.
    #[inline(always)]
    pub(super) fn powers(&self, cell: usize, quad: usize) -> &[[f64; 4]] {
        &self.table[(cell * self.quads() + quad) * self.order..][..self.order]
    }

    /// Writes four of the functions of each place's cell, and the first function of that cell.
    #[inline(always)]
    pub(super) fn fill(&self, quad: usize, cells: &[u16], coordinates: &[f64], out: &mut [Run]) {
        let horner = |t: f64, sum: [f64; 4], mut coefficients: [f64; 4]| {
            add_lanes(&mut coefficients, t, sum);
            coefficients
        };
        let places = out.iter_mut().zip(cells).zip(coordinates);
        if (self.order, self.quads()) == (4, 1) {
            let (first, cubics) = (&self.first[..], &self.table.as_chunks().0[..self.first.len()]);
            for ((out, &cell), &t) in places {
                let (start, [a, b, c, d]) = (first[usize::from(cell)], cubics[usize::from(cell)]);
                *out = Run { values: horner(t, horner(t, horner(t, d, c), b), a), start };
            }
        } else {
            for ((out, &cell), &t) in places {
                let powers = self.powers(cell.into(), quad).iter().rev();
                let values = powers.fold([0.0; 4], |sum, &next| horner(t, sum, next));
                *out = Run { values, start: self.first[usize::from(cell)] };
            }
        }
    }

    /// The coefficient of each power, for the function at `place` among those of `cell`.
    #[inline(always)]
    pub(super) fn function<const N: usize>(&self, cell: usize, place: usize) -> [f64; N] {
        let powers = self.powers(cell, place / 4);
        std::array::from_fn(|k| powers.get(k).map_or(0.0, |power| power[place % 4]))
    }

    /// The polynomial that the combination `theta` of the basis is in `cell`.
    #[inline(always)]
    pub(super) fn piece<const N: usize, const L: usize>(
        &self,
        cell: usize,
        theta: &[Lanes<L>],
    ) -> [Lanes<L>; N] {
        let mut piece = [Lanes::ZERO; N];
        for (place, &factor) in theta[self.first[cell]..][..self.width].iter().enumerate() {
            for (sum, coefficient) in piece.iter_mut().zip(self.function::<N>(cell, place)) {
                *sum += factor * coefficient;
            }
        }
        piece
    }

    /// For every cell, `piece` plus the log of the cell's length.
    #[inline(always)]
    pub(super) fn log_masses<const N: usize, const L: usize>(
        &self,
        theta: &[Lanes<L>],
        pieces: &mut Vec<[Lanes<L>; N]>,
    ) {
        pieces.clear();
        for (cell, &log_length) in self.log_lengths.iter().enumerate() {
            let mut piece = self.piece(cell, theta);
            piece[0] += log_length;
            pieces.push(piece);
        }
    }
}
