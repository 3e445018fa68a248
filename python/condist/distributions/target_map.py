"""The inverse transform of a scikit-learn transformer, made to rise along the whole line.

A model of the transformed response also gives mass to values that no response maps to, such as
negative square roots. Those stand for the nearest end of the response's range.
"""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from condist._typing import Floats
from condist.distributions.tabulated import least_where

#: Where the inverse transform is tried. The points crowd at 0 and are sparse far away.
_PROBES = 1e-8 * np.sinh(np.arange(-240, 241) / 4)
#: Its square is still finite. Further out, a transformer that gives NaN has overflowed.
_FARTHEST = 1e150
#: What rounding may change in a transformer's answer, as a share of it.
_ROUNDING = 1e-13


class TargetMap(NamedTuple):
    transformer: Any
    #: The ends of the stretch on which the inverse transform rises, and the responses beyond them.
    domain: Floats
    limits: Floats

    @classmethod
    def around(cls, transformer: Any, values: Floats) -> Self:
        """The longest rising stretch. Between equal ones, as for -1 / y, ``values`` decide."""
        inverse = transformer.inverse_transform
        responses = _applied(inverse, _PROBES)
        stretches = np.cumsum(~(rises := _rises(responses)))
        is_strict = rises & (responses[:-1] < responses[1:]) & np.isfinite(responses[:-1])
        lengths = np.bincount(stretches, is_strict & np.isfinite(responses[1:]))
        if not lengths.any():
            raise ValueError("The transformer of the target must be increasing, and invertible.")
        owners = stretches[_PROBES[1:-1].searchsorted(values.ravel())]
        lengths += np.bincount(owners, minlength=len(lengths)) / (values.size + 1)
        steps = np.flatnonzero((stretches == lengths.argmax()) & rises).tolist()
        low = _end(lambda x: -_applied(inverse, -x), len(_PROBES) - 1 - steps[0])
        high = _end(lambda x: _applied(inverse, x), steps[-1] + 1)
        return cls(transformer, np.array([-low[0], high[0]]), np.array([0 - low[1], high[1]]))

    def forward(self, x: Floats) -> Floats:
        (low, high), inverse = self.domain, self.transformer.inverse_transform
        y = _applied(inverse, x.clip(-_FARTHEST, _FARTHEST).clip(low, high))
        is_lost = np.isnan(y)
        return np.select(
            [(x <= low) | (is_lost & (x < 0)), (x >= high) | is_lost], [*self.limits], y
        )

    def inverse(self, y: Floats) -> Floats:
        """The transform, which is infinite at and beyond the ends of the range."""
        x = np.where(y <= self.limits[0], -np.inf, np.inf)
        is_inside = (self.limits[0] < y) & (y < self.limits[1])
        x[is_inside] = _applied(self.transformer.transform, y[is_inside])
        return x

    def intervals(self, y: Floats, spreads: Floats) -> tuple[Floats, Floats]:
        """The ends of what gives y, but for rounding. Where the map is flat, they are far apart."""
        x, slack = self.inverse(y), _ROUNDING * np.abs(np.nan_to_num(y, posinf=0, neginf=0))
        margins = _ROUNDING * (np.abs(np.nan_to_num(x, posinf=0, neginf=0)) + spreads)
        low, high, ends = x - margins, x + margins, np.nan_to_num(self.domain)
        is_close = np.isfinite(x) & (self.forward(low) < y) & (y < self.forward(high))
        is_open = ~is_close & (self.limits[0] <= y) & (y <= self.limits[1]) & np.isfinite(y)
        wanted, places = np.unique(
            [(y - slack)[is_open], (y + slack)[is_open]], return_inverse=True
        )
        if len(wanted):
            sides = np.array([wanted, np.nextafter(wanted, np.inf)])
            found = least_where(
                lambda t: self.forward(t) >= sides, *np.multiply.outer(ends, np.ones(sides.shape))
            )
            found = np.select(
                [sides <= self.limits[0], sides > self.limits[1]], [-np.inf, np.inf], found
            )
            low[is_open], high[is_open] = found[0, places[0]], found[1, places[1]]
        return low, high


def _applied(method: Callable[[Floats], Any], values: Floats) -> Floats:
    """A method of a transformer, with NaN where it has no answer."""
    if not values.size:
        return np.zeros(values.shape)
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            return np.array(method(values.reshape(-1, 1).copy()), float).reshape(values.shape)
    except ValueError:
        # In a pipeline, one step refuses all rows if the step before gave any an infinite value.
        if values.size == 1:
            return np.full(values.shape, np.nan)
        halves = np.array_split(values.ravel(), 2)
        return np.concatenate([_applied(method, half) for half in halves]).reshape(values.shape)


def _rises(y: Floats) -> NDArray[np.bool_]:
    return (y[:-1] <= y[1:]) | np.isclose(y[:-1], y[1:], rtol=_ROUNDING, atol=0)


def _end(function: Callable[[Floats], Floats], last: int) -> tuple[float, float]:
    """Where a function stops rising, near the probe ``last``, and its value there."""
    if last == len(_PROBES) - 1:
        return np.inf, np.nan_to_num(function(np.array([_FARTHEST]))[0], nan=np.inf, posinf=np.inf)
    x, values = _PROBES, [0.0]
    for _ in range(6):
        x = np.linspace(x[max(last - 1, 0)], x[min(last + 1, len(x) - 1)], 257)
        last = int(np.append(_rises(y := function(x)), False).argmin())
        values.append(y[last])
    # At a pole the value grows for as long as the search goes on.
    is_pole = values[-1] > 2 * abs(values[2])
    return x[last], np.inf if is_pole else values[-1]
