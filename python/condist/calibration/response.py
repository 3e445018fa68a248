"""The latent scale of a response: nearly normal, with an interval for each atom."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from condist._typing import Floats
from condist.calibration.transform import stabilising
from condist.calibration.values import Bounds, Values, find_lattice
from condist.distributions.curves import QuantileDistributions, ResponseScale
from condist.distributions.hurdle import is_informative

#: With this many knots, a broken line follows the smooth transform to about 1e-4 of its spread.
_KNOTS = 200
#: The step between knots that follow the normal scores. Finer ones would follow their noise.
_SCORE_STEP = 0.3
#: Toward a bound, each knot's distance has this ratio to the last one's, and it is at least this
#: much further on the latent scale.
_RATIO, _LEAST_STEP, _STEPS_TO_BOUND = 0.8, 0.08, 90


def fit_scale(
    y: Floats, z: Floats, values: Values, bounds: Bounds, time: Floats | None
) -> ResponseScale:
    """``z`` is the index. ``time`` is given if the response may drift over it."""
    lattice, is_single = find_lattice(values.points, bool(values.is_atom[1:].any()))
    half = 0.5 / lattice if lattice else 0.0
    if values.is_atom.any():
        latent, knots = _normal_scores(values, half, bounds)
    else:
        latent, knots = _smooth_knots(y, z, half, bounds, time)
    scale = ResponseScale(latent, knots, lattice, is_single)
    if lattice:
        low, high = scale.snapped(np.array(bounds)) * lattice
        # Rounding must not cross a bound, so it moves to the last point within.
        bounds = np.ceil(round(low, 6)) / lattice, np.floor(round(high, 6)) / lattice
    return _with_ends(scale, bounds)


def smooth_scale(y: Floats, z: Floats, time: Floats | None) -> ResponseScale:
    """A scale without atoms or a lattice, for a response that has a density."""
    bounds = 0.0 if y.min() >= 0 else -np.inf, np.inf
    return _with_ends(ResponseScale(*_smooth_knots(y, z, 0.0, bounds, time)), bounds)


def rise_over(time: Floats | None, values: Floats) -> float:
    """From the first time to the last, along a straight line in their ranks."""
    return 0.0 if time is None else 12 * np.cov(rankdata(time) / len(values), values)[0, 1]


def _smooth_knots(
    y: Floats, z: Floats, half: float, bounds: Bounds, time: Floats | None
) -> tuple[Floats, Floats]:
    """The latent values and the responses along the transform that evens the spread around z."""
    transform = stabilising(y, z, time is not None, bounds)
    ends = np.clip([y.min() - half, y.max() + half], *bounds)
    # A trend that the transform has made straight may go on, for half as long again.
    rise = rise_over(time, transform(y))
    first, last = transform(ends) + np.sort([0, rise / 2])
    inner = transform.inverse(np.linspace(first, last, _KNOTS)[1:-1]).clip(-1e307, 1e307)
    points = np.union1d(inner[(bounds[0] < inner) & (inner < bounds[1])], ends)
    return (transform(points) - np.median(transform(y))) / (transform(y).std() or 1), points


def _normal_scores(table: Values, half: float, bounds: Bounds) -> tuple[Floats, Floats]:
    """Each atom gets the interval of its normal scores, and rarer values a smoothed score."""
    values, shares, is_atom, unseen = (
        table.points,
        table.shares,
        table.is_atom,
        0.5 / table.ties.sum(),
    )
    # Where some values are rare, half an observation stands for each gap after an atom.
    gaps = unseen * (is_atom & np.append(np.diff(values) > 3 * half, False) & ~is_atom.all())
    below = unseen + np.cumsum(shares + gaps) - shares - gaps
    low, middle, high = ndtri(
        (below + np.outer([0, 0.5, 1], shares)) / (1 + gaps.sum() + 2 * unseen)
    )
    stands_alone = is_atom | np.isin(np.arange(len(values)), [0, len(values) - 1])
    is_first = np.diff(middle // _SCORE_STEP, prepend=-np.inf) > 0
    runs = np.cumsum(is_first | stands_alone | np.roll(stands_alone, 1))[~is_atom]
    bins, own = np.unique(runs, return_inverse=True)[1], shares[~is_atom]
    own = own / np.bincount(bins, own)[bins]
    rare = [np.bincount(bins, own * v[~is_atom]).astype(float) for v in (middle, values)]
    # Beside an atom, the rest of its lattice cell has no mass.
    atoms, sides = values[is_atom], [low[is_atom], high[is_atom]]
    latent = np.concatenate([rare[0], sides[0], sides[0], sides[1], sides[1]])
    knots = np.concatenate([rare[1], atoms - half, atoms, atoms, atoms + half])
    latent, knots = np.sort(latent), np.sort(knots)
    return latent, knots.clip(*bounds)


def _with_ends(scale: ResponseScale, bounds: Bounds) -> ResponseScale:
    values = scale.values.clip(*bounds)
    latent, values = _with_lower_end(-scale.latent[::-1], -values[::-1], -bounds[1])
    latent, values = _with_lower_end(-latent[::-1], 0 - values[::-1], bounds[0])
    return replace(scale, latent=latent, values=values)


def _with_lower_end(latent: Floats, values: Floats, bound: float) -> tuple[Floats, Floats]:
    """The line goes on straight, or toward a bound geometrically, over seven units or more."""
    if values[0] == bound:
        return np.r_[latent[0] - 1, latent], np.r_[bound, values]
    # The two most extreme values may be close by chance, so a longer chord has a say too.
    far = max(latent[0] + 1, latent[values > values[0]].min(initial=latent[-1]))
    slope = (np.interp(far, latent, values) - values[0]) / (far - latent[0])
    if latent[1] > latent[0]:
        slope = max(slope, (values[1] - values[0]) / (latent[1] - latent[0]))
    if np.isinf(bound) or not slope:
        return np.r_[latent[0] - 1, latent], np.r_[values[0] - slope, values]
    room = values[0] - bound
    below = bound + np.r_[0, 0, room * _RATIO ** np.arange(_STEPS_TO_BOUND, 0, -1)]
    step = max((1 - _RATIO) * room / slope, _LEAST_STEP)
    return np.r_[latent[0] - step * np.arange(len(below), 0, -1), latent], np.r_[below, values]


def latent_residuals(forecast: QuantileDistributions, y: Floats) -> Floats:
    """The latent value less its centre. At an atom, that value is its mean within the interval."""
    latent, cells = forecast.latent, np.array(forecast.scale.intervals(y))
    low, high = latent.cdf(cells)
    levels = low + np.outer((np.arange(8) + 0.5) / 8, high - low)
    values = latent.icdf(levels.clip(1e-9, 1 - 1e-9)).clip(*cells).mean(axis=0)
    return np.where(is_informative(forecast, y), values - forecast.latent_centres(), 0)
