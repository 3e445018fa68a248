"""A structural level of some values, in their own units."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from condist._typing import Floats, Integers
from condist.forecast.tracks import Smoothed, Tracks
from condist.storage import Record


class Places(NamedTuple):
    """Of some rows, and the number of their observations."""

    units: Integers
    times: Floats
    weights: Floats
    size: float
    #: How many times each of these stands for.
    merged: float = 1.0


@dataclass(frozen=True, repr=False, eq=False)
class Layer(Record, kind="level_layer"):
    """What to add to some centres, and the share of a forecast's variance that is then left."""

    #: In multiples of ``unit`` from ``origin``.
    tracks: Tracks
    origin: float = 0.0
    unit: float = 1.0
    share: float = 1.0
    #: The coefficients of the calendar's harmonics, if it has any.
    cycles: Floats | None = None

    @classmethod
    def fit(cls, places: Places, values: Floats, harmonics: list[Floats]) -> tuple[Self, Smoothed]:
        """Also what the layer makes of these rows."""
        origin = float(np.average(values, weights=places.weights))
        unit = float(np.sqrt(np.average(np.square(values - origin), weights=places.weights))) or 1.0
        tracks, fitted, smoothed = Tracks.fit(*places, (values - origin) / unit, harmonics)
        explained = fitted.coefficients @ np.vstack([np.empty((0, len(values))), *harmonics])
        smoothed = Smoothed(*(origin + unit * (explained + part) for part in smoothed))
        return cls(tracks, origin, unit, cycles=unit * fitted.coefficients), smoothed

    def at(
        self, times: Floats, units: Integers, harmonics: Floats
    ) -> tuple[Floats, Floats, Floats]:
        mean, variance, distance = self.tracks.at(times, units)
        mean = self.origin + self.unit * mean
        if self.cycles is not None and len(self.cycles):
            mean += np.einsum("j,ji->i", self.cycles, harmonics)
        return mean, self.unit**2 * variance, distance
