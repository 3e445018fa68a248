"""The latent scale of a response: nearly normal, with an interval for each atom."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri
from scipy.stats import rankdata

from condist._asinh import AsinhScale
from condist._typing import Floats
from condist.calibration.transform import Map, stabilising, unevenness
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


def fit_scale(
    y: Floats, z: Floats, weights: Floats, counts: Floats, time: Floats | None
) -> ResponseScale:
    """``z`` is the index, and ``counts`` says how many independent observations each row is.

    The modes of a response that drifts over ``time`` do not stay, so its scale ignores them.
    """
    values, places = np.unique(y, return_inverse=True)
    shares, ties = (np.bincount(places, v).astype(float) for v in (weights / weights.sum(), counts))
    is_atom = (ties >= max(_ATOM_COUNT, _ATOM_SHARE * ties.sum()) - 1e-9) | (len(values) == 1)
    lattice = _lattice(values, bool(is_atom[1:].any()))
    half = 0.5 / lattice if lattice else 0.0
    latent, knots = _normal_scores(values, shares, is_atom, half, ties.sum())
    if not is_atom.any():
        (smooth, points), loss = _smooth_knots(y, z, half, time), unevenness(y, z)
        # The scores suit several modes, but must pay for their knots, at twice Akaike's price.
        price = np.inf if time is not None else 2 * len(knots) / min(ties.sum(), len(y))
        if loss(*_broken_line(points, smooth)) <= loss(*_broken_line(knots, latent)) + price:
            latent, knots = smooth, points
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


def _broken_line(values: Floats, latent: Floats) -> tuple[Map, Map]:
    """The map to the latent scale, and its slope up to the unit of y."""
    values = values / (size := np.abs(values).max())
    slopes = np.diff(latent) / np.maximum(np.diff(values), 1e-300)
    return (
        lambda y: np.interp(y / size, values, latent),
        lambda y: slopes[values[1:-1].searchsorted(y / size)],
    )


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
    # Steps in the values start new bins too, so that a valley between modes keeps its edges.
    steps = (
        values
        / 2
        // (np.ptp(values[np.abs(middle) <= np.abs(middle).min() + 2] / 2) * _SCORE_STEP / 4 or 1)
    )
    is_first = np.diff(
        [middle // _SCORE_STEP, steps * (np.abs(middle) < 1.5)], prepend=-np.inf
    ).any(axis=0)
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
    """An atom at an end is a wall, and so is an exact zero. Other ends go on straight.

    A positive response approaches 0 geometrically instead, over at least seven units of the scale.
    """
    ends, inner = latent[[0, -1]], np.interp(latent[[0, -1]] + [1, -1], latent, values)
    tangents = np.diff(values)[[0, -1]] / np.diff(latent)[[0, -1]]
    # The two most extreme values may be close by chance, so a longer chord has a say too.
    low, high = np.maximum(tangents, np.abs(values[[0, -1]] - inner) * (tangents > 0))
    before, below = ends[:1] - 1, values[:1] - low * (least != 0)
    if least > 0 and low > 0:
        before = ends[0] - max(0.2 * values[0] / low, 0.08) * np.arange(92, 0, -1)
        below = np.r_[0, 0, values[0] * 0.8 ** np.arange(90, 0, -1)]
    return ResponseScale(
        np.r_[before, latent, ends[1] + 1], np.r_[below, values, values[-1] + high], lattice
    )


def latent_residuals(forecast: QuantileDistributions, y: Floats) -> Floats:
    """The latent value less its centre. At an atom, that value is its mean within the interval."""
    latent, cells = forecast.latent, np.array(forecast.scale.intervals(y))
    low, high = latent.cdf(cells)
    levels = low + np.outer((np.arange(8) + 0.5) / 8, high - low)
    return (
        latent.icdf(levels.clip(1e-9, 1 - 1e-9)).clip(*cells).mean(axis=0)
        - forecast.latent_centres()
    )
