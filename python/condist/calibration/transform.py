"""Chooses an asinh scale for a response.

Ranks would be normal exactly, but their roughness is noise to a model that is nearly exact.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, ndtri
from scipy.stats import rankdata

from condist._asinh import AsinhScale
from condist._typing import Floats

#: Enough rows to choose among the few candidates.
_PROBES = 2000
#: Fewer rows cannot choose, and get the first candidate, which is nearly the identity.
_FEWEST = 10
#: In median absolute deviations. Even the widest tames an outlier.
_WIDTHS = 100, 30, 10, 3, 1, 0.3, 0.1, 0.01


class LogitScale(NamedTuple):
    """The logit of the way from ``low`` to ``high``."""

    low: float
    high: float
    #: That of `AsinhScale`, in which the slope is given.
    unit: float

    def __call__(self, x: Floats) -> Floats:
        return logit((x - self.low) / (self.high - self.low))

    def inverse(self, t: Floats) -> Floats:
        return self.low + (self.high - self.low) * expit(t)

    def slope(self, x: Floats) -> Floats:
        return self.unit / (x - self.low) + self.unit / (self.high - x)


type Transform = AsinhScale | LogitScale


def normalising(y: Floats) -> AsinhScale:
    """The candidate whose values correlate best with their normal scores."""
    probes = np.sort(y)[np.linspace(0, len(y) - 1, min(len(y), _PROBES)).astype(int)]
    scores = ndtri(rankdata(probes) / (len(probes) + 1))

    def correlation(scale: AsinhScale) -> float:
        values = scale(probes)
        return round(values @ (scores - scores.mean()) / (values.std() or 1), 8)

    return max(_candidates(probes), key=correlation)


def stabilising(y: Floats, z: Floats, may_drift: bool, bounds: tuple[float, float]) -> Transform:
    """The candidate that best evens the spread of y around the index z.

    As in Box and Cox (1964), it has the greatest likelihood with the Jacobian, here Laplace's.
    The errors are those of each row from the line through its two neighbours in z.
    """
    straight, *others = _candidates(y)
    # The median and the extremes of a drifting response move on, and only 0 and its bounds stay.
    bent = [s for s in others if not (may_drift and s.origin)] + _bounded(straight, *bounds)
    rows = np.argsort(z, kind="stable")[:: 1 + len(z) // _PROBES]
    # An origin at the least or the greatest value would have an unbounded likelihood there.
    rows = np.delete(rows, [y[rows].argmin(), y[rows].argmax()])
    if len(rows) < _FEWEST:
        return straight
    y, steps = y[rows], np.diff(z[rows])
    ways = (steps[:-1] + 1e-12) / (steps[:-1] + steps[1:] + 2e-12)

    def loss(scale: Transform) -> float:
        t = scale(y)
        errors = np.abs(t[1:-1] - t[:-2] - ways * (t[2:] - t[:-2]))
        return round(np.log(errors.mean() + 1e-300) - np.log(scale.slope(y)).mean(), 8)

    return min([straight, *bent], key=loss)


def _bounded(straight: AsinhScale, low: float, high: float) -> list[Transform]:
    """The candidates that stretch the response near its bounds."""
    widths, unit = straight.width * np.array(_WIDTHS) / _WIDTHS[0], straight.unit
    ends = [end for end in (low, high) if np.isfinite(end)]
    found: list[Transform] = [AsinhScale(end / unit, w, unit) for end, w in product(ends, widths)]
    if len(ends) == 2:
        margins = np.maximum(widths * unit, 1e-9 * max(-low, high))
        found += [LogitScale(low - margin, high + margin, unit) for margin in margins]
    return found


def _candidates(y: Floats) -> list[AsinhScale]:
    values = y / (unit := np.abs(y).max() or 1.0)
    deviations = np.abs(values - (median := np.median(values)))
    spread = np.median(deviations[deviations > 0]) if deviations.any() else 1.0
    origins = median, *np.minmax(values), min(values.min(), 0)
    return [AsinhScale(origin, width * spread, unit) for origin, width in product(origins, _WIDTHS)]
