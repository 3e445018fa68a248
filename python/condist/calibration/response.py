"""The latent scale of a response: nearly normal, with an interval for each atom."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri
from scipy.stats import rankdata

from condist._asinh import AsinhScale
from condist._typing import Floats
from condist.calibration.transform import stabilising
from condist.distributions.curves import QuantileDistributions, ResponseScale

#: A value is an atom if it has this many observations, and this share of all. Rarer values are
#: served as well by a density.
_ATOM_COUNT, _ATOM_SHARE = 5, 0.01
#: The lattices to which people round, in points for each unit.
_LATTICES = (1, 2, 4, 10, 20, 100)
#: With this many knots, a broken line follows the smooth transform to about 1e-4 of its spread.
_KNOTS = 200
#: The step between knots that follow the normal scores. Finer ones would follow their noise.
_SCORE_STEP = 0.3
#: Below a positive response, each knot has this ratio to the next, and is at least this far from it
#: on the latent scale.
_RATIO, _LEAST_STEP, _STEPS_TO_ZERO = 0.8, 0.08, 90


def fit_scale(
    y: Floats, z: Floats, weights: Floats, counts: Floats, time: Floats | None
) -> ResponseScale:
    """``z`` is the index, and ``counts`` says how many independent observations each row is.

    ``time`` is given if the response may drift over it.
    """
    values, places = np.unique(y, return_inverse=True)
    shares, ties = (np.bincount(places, v).astype(float) for v in (weights / weights.sum(), counts))
    is_atom = (ties >= max(_ATOM_COUNT, _ATOM_SHARE * ties.sum()) - 1e-9) | (len(values) == 1)
    lattice = _lattice(values, bool(is_atom[1:].any()))
    half = 0.5 / lattice if lattice else 0.0
    if is_atom.any():
        latent, knots = _normal_scores(values, shares, is_atom, half, ties.sum())
    else:
        latent, knots = _smooth_knots(y, z, half, time)
    return _with_ends(latent, knots, lattice, values[0])


def smooth_scale(y: Floats, z: Floats, time: Floats | None) -> ResponseScale:
    """A scale without atoms or a lattice, for a response that has a density."""
    return _with_ends(*_smooth_knots(y, z, 0.0, time), 0.0, y.min())


def _smooth_knots(y: Floats, z: Floats, half: float, time: Floats | None) -> tuple[Floats, Floats]:
    """The latent values and the responses along the transform that evens the spread around z."""
    transform = stabilising(y, z, time is not None)
    low, high = y.min() - half * bool(y.min()), y.max() + half
    # A rise over time that the transform has made straight may go on, for half as long again.
    rise = 0.0 if time is None else 12 * np.cov(rankdata(time) / len(y), transform(y))[0, 1]
    points = _spaced(low, high, transform, max(rise / 2, 0))
    return (transform(points) - np.median(transform(y))) / (transform(y).std() or 1), points


def _normal_scores(
    values: Floats, shares: Floats, is_atom: NDArray[np.bool_], half: float, size: float
) -> tuple[Floats, Floats]:
    """Each atom gets the interval of its normal scores, and rarer values a smoothed score."""
    unseen = 0.5 / size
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
    inside = slice(int(is_atom[0]), len(knots) - is_atom[-1])
    return latent[inside], knots[inside]


def _lattice(values: Floats, has_atoms: bool) -> float:
    """Whole numbers are always a lattice, and decimals if the rounding is coarse enough to tie."""
    for lattice in _LATTICES[: None if has_atoms else 1]:
        is_small = np.abs(values).max() < 2.0**40
        if is_small and np.array_equal(np.rint(values * lattice) / lattice, values):
            return float(lattice)
    return 0.0


def _spaced(low: float, high: float, transform: AsinhScale, beyond: float) -> Floats:
    """Points that are equally far apart after the transform, and go ``beyond`` that of high."""
    first, last = transform(np.array([low, high]))
    steps = np.linspace(first, last + beyond, _KNOTS)[1:]
    inner = transform.inverse(steps)
    return np.unique(np.r_[low, inner[:-1].clip(low, 1e307 if beyond else high), high])


def _with_ends(latent: Floats, values: Floats, lattice: float, least: float) -> ResponseScale:
    """An atom at an end is a bound, and so is a ``least`` response of 0. Other ends go on straight.

    A positive response approaches 0 geometrically instead, over at least seven units of the scale.
    """
    tangents = np.diff(values)[[0, -1]] / np.diff(latent)[[0, -1]]
    # The two most extreme values may be close by chance, so a longer chord has a say too.
    chords = np.abs(values[[0, -1]] - np.interp(latent[[0, -1]] + [1, -1], latent, values))
    low_slope, high_slope = np.maximum(tangents, chords * (tangents > 0))
    before, below = latent[:1] - 1, values[:1] - low_slope * (least != 0)
    if least > 0 and low_slope > 0:
        below = np.r_[0, 0, values[0] * _RATIO ** np.arange(_STEPS_TO_ZERO, 0, -1)]
        step = max((1 - _RATIO) * values[0] / low_slope, _LEAST_STEP)
        before = latent[0] - step * np.arange(len(below), 0, -1)
    latent = np.r_[before, latent, latent[-1] + 1]
    return ResponseScale(latent, np.r_[below, values, values[-1] + high_slope], lattice)


def latent_residuals(forecast: QuantileDistributions, y: Floats) -> Floats:
    """The latent value less its centre. At an atom, that value is its mean within the interval."""
    latent, cells = forecast.latent, np.array(forecast.scale.intervals(y))
    low, high = latent.cdf(cells)
    levels = low + np.outer((np.arange(8) + 0.5) / 8, high - low)
    return (
        latent.icdf(levels.clip(1e-9, 1 - 1e-9)).clip(*cells).mean(axis=0)
        - forecast.latent_centres()
    )
