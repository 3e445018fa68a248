"""Fills in a variable's margin from what was asked of it and from its values."""

from dataclasses import dataclass, replace
from math import ceil, isfinite

import numpy as np

from condist._asinh import AsinhScale
from condist.splines.space import bases
from condist.splines.space.knots import (
    early_knots,
    follow_tails,
    quantile_breaks,
    separated,
    warp_of,
)
from condist.splines.space.margin import Margin
from condist.splines.space.variables import Variable
from condist.terms import DIRECTIONS, MarginSpec

#: The limits of the Rust core: its quadrature, and its 16-bit numbers of cells.
_MAX_INTEGRATED_DEGREE = 15
_MAX_CELLS = 50_000
#: Cells that differ by less than this span about one order of magnitude.
_EVEN = 30


@dataclass(frozen=True)
class Resolution:
    """What a selection may vary in a space, beside its terms."""

    #: By a variable's position, how many times the usual number of automatic knots it takes.
    detail: dict[int, float]
    #: Whether very skewed covariates with automatic knots are warped.
    warps: bool = True
    #: Only this many of the commonest levels of a random effect are told apart.
    most_levels: int | None = None
    #: See `Space.is_stated`.
    is_stated: bool = False


def check_spec(spec: MarginSpec, column: Variable) -> None:
    """Raise if a variable cannot take a margin."""
    if column.categories is not None and not spec.has_levels:
        raise ValueError(
            f"{column.label!r} holds categories, so {spec} must be a factor() or random()."
        )
    if column.use == "covariate":
        return
    if spec.has_levels:
        raise ValueError(f"A {column.use} needs a continuous variable, but has {spec}.")
    if spec.degree > _MAX_INTEGRATED_DEGREE or spec.extrapolation != "constant":
        raise ValueError(
            f"The variable of a {column.use} takes a degree up to {_MAX_INTEGRATED_DEGREE} and no "
            f"extrapolation, but has {spec}."
        )
    low, high = spec.support
    least, greatest = column.sample.values[[0, -1]]
    if column.use == "density" and (least < low or greatest > high):
        raise ValueError(
            f"{column.label} holds {least if least < low else greatest:g}, which lies outside the "
            f"support [{low:g}, {high:g}] that {spec} states."
        )


def dimension_of(
    spec: MarginSpec, column: Variable, resolution: Resolution, automatic_knots: int
) -> int:
    """The dimension that `margin_of` will give, apart from a few knots that it may add or drop."""
    if spec.is_automatic:
        return column.sample.count_distinct(automatic_knots + spec.degree + 1)
    if spec.kind == "spline":
        return (
            spec.degree
            + 1
            + (len(spec.knots) if isinstance(spec.knots, tuple) else spec.knots or 0)
        )
    if spec.has_levels:
        count = len(column.categories or column.sample.distinct())
        most = resolution.most_levels if spec.kind == "random" else None
        return min(count, most or count) + (column.position is not None)
    return {"linear": 2, "polynomial": spec.degree + 1}.get(spec.kind, 2 * spec.harmonics + 1)


def margin_of(
    spec: MarginSpec, column: Variable, resolution: Resolution, knots: int, tail_knots: int
) -> Margin:
    """If its knots are automatic it takes ``knots``, and an axis up to ``tail_knots`` more."""
    label, sample, is_covariate = column.label, column.sample, column.use == "covariate"
    if spec.has_levels:
        return _levels(spec, column, resolution.most_levels)
    if spec.period is not None:
        return _fourier(spec, column, spec.period)

    low, high = column.span or sample.values[[0, -1]]
    low = spec.boundary[0] if isfinite(spec.boundary[0]) else min(low, spec.boundary[1])
    high = spec.boundary[1] if isfinite(spec.boundary[1]) else max(high, low)
    if not high / 2 - low / 2 > 4 * np.spacing(abs(low)):
        if is_covariate:
            return Margin.constant(label, column.position)
        reach = 1e-6 * (abs(low) or 1)
        low, high = max(low - reach, spec.boundary[0]), min(high + reach, spec.boundary[1])
    if not is_covariate and high / 2 - low / 2 > 1e150:
        raise ValueError(f"{label} spans {low:g} to {high:g}, which is too wide. Rescale it.")
    # A density shrinks toward the normal, and anything else toward a line.
    free_degree, ends = 2 if column.use == "density" else 1, (float(low), float(high))
    if spec.kind != "spline":
        table = bases.legendre_polynomials(1 if spec.kind == "linear" else spec.degree)
        tails = spec.degree if is_covariate else 0
        return Margin.from_pieces(
            label,
            column.position,
            spec.kind,
            np.array(ends),
            table,
            free_degree=free_degree,
            tail_degree=tails,
        )

    degree, warp, is_timed = spec.degree, None, spec.is_automatic and column.use == "hazard"
    if spec.is_automatic and is_covariate:
        degree = sample.count_distinct(degree + 1) - 1
        is_plain = (
            spec == MarginSpec("spline", spec.variable, monotone=spec.monotone)
            and column.span is None
        )
        if is_plain and resolution.warps and (warp := warp_of(sample)):
            sample = sample.mapped(AsinhScale(*warp).__call__)
            ends = float(sample.values[0]), float(sample.values[-1])
    if isinstance(spec.knots, tuple):
        breaks = separated(np.array(spec.knots), ends)
    else:
        breaks = quantile_breaks(sample, knots if spec.knots is None else spec.knots, ends, degree)
        if spec.is_automatic and column.knots:
            breaks = separated(np.union1d(breaks, column.knots), ends)
        # Each knot slows a hazard's fit, and only times of very different sizes need more.
        is_even = column.use == "hazard" and np.diff(breaks).max() < _EVEN * np.diff(breaks).min()
        early = early_knots(breaks, sample, tail_knots) if is_timed else ()
        if spec.is_automatic and not is_covariate and not is_even:
            breaks = follow_tails(breaks, sample, tail_knots)
        if is_timed:
            breaks = separated(np.union1d(breaks, early), ends)
    margin = Margin.from_pieces(
        label,
        column.position,
        "spline",
        breaks,
        bases.b_splines(breaks, degree),
        free_degree=free_degree,
        tail_degree=int(spec.extrapolation == "linear"),
        counts_widths=not column.marks_peaks,
    )
    if is_timed:
        # A hazard shrinks toward those of Weibull and Gompertz.
        margin = margin.sparing(lambda times: np.log(times - min(ends[0], 0)))
    is_response = spec.is_automatic and column.use == "density" and column.position is None
    if is_response and (bend := warp_of(sample)):
        # The same coefficients on warped knots give nearly the same function of the warped value.
        # So a skewed response is shrunk toward a law that is normal on that scale.
        bent = AsinhScale(*bend)(breaks)
        if (np.diff(bent) > 0).all():
            table = bases.b_splines(bent, degree)
            other = Margin.from_pieces(label, None, "spline", bent, table, free_degree=free_degree)
            return replace(margin, spectral=other.spectral, roughness=other.roughness)
    return replace(margin, warp=warp, direction=DIRECTIONS[spec.monotone])


def _levels(spec: MarginSpec, column: Variable, most: int | None) -> Margin:
    levels = column.sample.distinct()
    if most is not None and spec.kind == "random" and len(levels) > most:
        sizes = np.diff(column.sample.below(levels), append=column.sample.size)
        levels = np.sort(levels[np.argsort(sizes, stable=True, descending=True)[:most]])
    known = column.categories
    names = tuple(known[int(level)] if known else f"{level:.15g}" for level in levels)
    return Margin.from_levels(column.label, column.position, spec.kind, levels, names)


def _fourier(spec: MarginSpec, column: Variable, period: float) -> Margin:
    # An integral runs along the line, so a hazard gets pieces for all of its periods.
    low, high = column.span or (0.0, period)
    cells = ceil(bases.CELLS_PER_WAVE * spec.harmonics * (high - low) / period)
    if cells > _MAX_CELLS:
        raise ValueError(f"{column.label} runs through too many periods of {spec}.")
    breaks = np.linspace(low, high, max(cells, 4 * spec.harmonics) + 1)
    table = bases.waves(2 * np.pi * breaks / period, spec.harmonics)
    wraps = period if column.use == "covariate" else None
    return Margin.from_pieces(
        column.label, column.position, "fourier", breaks, table, free_degree=0, period=wraps
    )
