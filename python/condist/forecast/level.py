"""The level of a series, which moves the forecasts of any model. See ``docs/methods.md``.

A model's own forecast serves rows among the fitted times. Away from them, its centre gives way to
a base that does not depend on the time, plus a level that the structural model forecasts.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from condist._typing import Floats, Integers, Table
from condist._warn import warn
from condist.data import Dataset
from condist.data.clock import Clock
from condist.data.find_clock import span_of
from condist.distributions.curves import QuantileDistributions
from condist.forecast.slopes import Slopes
from condist.forecast.structural import SETTINGS
from condist.forecast.tracks import Smoothed, Tracks
from condist.storage import Record


class Places(NamedTuple):
    """Of some rows, and the number of their observations."""

    units: Integers
    times: Floats
    weights: Floats
    size: float


class Latent(NamedTuple):
    """What a model says of some rows, on a scale of its own on which effects add."""

    values: Floats
    #: Its own centres and spreads, from fits that did not see the rows if it has such.
    centres: Floats
    spreads: Floats
    #: Its centres without the effect of time.
    bases: Floats


class Outlook(NamedTuple):
    """A forecast's centre moves by ``shifts``. It keeps ``shares`` of its variance, and gains."""

    shifts: Floats
    variances: Floats
    shares: Floats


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


@dataclass(frozen=True, repr=False, eq=False)
class Level(Record, kind="level"):
    #: Where rows have their time and their unit. Its span is that of the fitted model.
    clock: Clock
    #: The times that count as 0 and 1.
    ends: tuple[float, float]
    #: For each unit of a panel, its values in the clock's series.
    labels: Floats | None = None
    #: The time at which a model is evaluated for its base. If None, the nearest in its span.
    reference: float | None = None
    #: What the model's own centres miss, what its bases do, and the root of the errors' size.
    near: Layer | None = None
    far: Layer | None = None
    spread: Layer | None = None
    #: The linear effects beside the far layer.
    slopes: Slopes | None = None
    #: At this distance from the fitted times, the near layer has given way to the far one.
    handover: float = 0.0
    #: Columns that are 0 in the base.
    zeroed: tuple[int, ...] = ()
    #: Whether the level's error has the shape of each forecast, and is not normal.
    keeps_shape: bool = False

    @classmethod
    def of(cls, data: Dataset) -> Self:
        """Without layers, but it can give the rows at which to evaluate a base."""
        clock, labels = data.timed_clock, data.schema.labels
        units = np.unique(data.matrix[:, clock.series], axis=0) if clock.series else None
        # Over a few years, a curve of the season can fit a wandering level. The far layer cannot.
        zeroed = tuple(j for j, label in enumerate(labels) if label.endswith(": season"))
        return cls(clock, span_of(data.times), units, clock.span and clock.span[1], zeroed=zeroed)

    def fitted(self, data: Dataset, latent: Latent, *, is_mixed: bool = True) -> Self:
        """Unless ``is_mixed``, rows among the fitted times keep the model's own forecast."""
        level, errors = self, latent.values - latent.centres
        coarse, size = level._places(data, SETTINGS.far_times), data.mean(np.abs(errors)) + 1e-300

        def with_share(layer: Layer, left: Floats) -> Layer:
            return replace(layer, share=(data.mean(np.abs(left)) / size) ** 2)

        level, smoothed = level._with_far_layer(data, coarse, latent.values, latent.bases)
        assert level.far is not None
        level = replace(level, far=with_share(level.far, latent.values - smoothed.held_out))
        near, smoothed = Layer.fit(level._places(data, SETTINGS.near_times), errors, [])
        if not is_mixed:
            # All that stays of the layer is the distance from the fitted times.
            return replace(level, near=Layer(near.tracks, unit=0.0))
        errors = errors - smoothed.held_out
        spread = Layer.fit(
            coarse, _relative_roots(data, errors, latent.spreads), level._harmonics(data)
        )[0]
        return replace(level, near=with_share(near, errors), spread=spread)

    def lasting(self, data: Dataset, values: Floats) -> Floats:
        """The part of some values that is a lasting level, or a linear effect beside one."""
        places = self._places(data, SETTINGS.far_times)
        return self._with_far_layer(data, places, values, 0 * values)[1].lasting - data.mean(values)

    def _with_far_layer(
        self, data: Dataset, places: Places, values: Floats, bases: Floats
    ) -> tuple[Self, Smoothed]:
        harmonics = self._harmonics(data)
        held = replace(data, time=data.times.clip(*self.ends))
        slopes = Slopes.fit(held, places.units, values - bases, bases)
        bases = bases + slopes(data.matrix, bases)[0]
        far, smoothed = Layer.fit(places, values - bases, harmonics)
        handover = SETTINGS.handover / len(np.unique_values(places.times))
        level = replace(self, far=far, slopes=slopes, handover=handover)
        return level, Smoothed(*(bases + part for part in smoothed))

    def _places(self, data: Dataset, most: int) -> Places:
        """Neighbouring times are merged, until there are at most so many."""
        times, ranks = np.unique(self._scaled(data.times).clip(0, 1), return_inverse=True)
        if len(times) > most:
            bins = np.unique_inverse(np.floor((1 - times) * (most - 1e-6))).inverse_indices
            times = (np.bincount(bins, times) / np.bincount(bins))[bins]
        return Places(
            self._units(data.matrix), times[ranks], data.row_weights, float(data.counts.sum())
        )

    def _harmonics(self, data: Dataset) -> list[Floats]:
        return self.clock.calendar.harmonics(data.times)

    def _scaled(self, times: Floats) -> Floats:
        return (times - self.ends[0]) / (self.ends[1] - self.ends[0])

    @cached_property
    def _codes(self) -> dict[tuple[float, ...], int]:
        return {tuple(row): k for k, row in enumerate(np.asarray(self.labels).tolist())}

    def _units(self, matrix: Floats) -> Integers:
        if self.labels is None:
            return np.zeros(len(matrix), np.intp)
        codes, rows = self._codes, map(tuple, matrix[:, self.clock.series].tolist())
        return np.array([codes.get(row, len(codes)) for row in rows], np.intp)

    def for_base(self, matrix: Floats) -> Floats:
        if self.reference is None:
            return self.clock.held(matrix)
        matrix = self.clock.set(matrix.copy(order="K"), self.reference)
        matrix[:, self.zeroed] = 0
        return matrix

    def times(self, X: Table, matrix: Floats) -> Floats:
        if np.isnan(times := self.clock.read(X, matrix)).any():
            warn(
                "The model took its times from the index of X, but these rows have none there. "
                "Their forecasts are those of an average fitted time."
            )
        return times

    def outlook(self, times: Floats, matrix: Floats, centres: Floats, bases: Floats) -> Outlook:
        """For rows with these centres of the model's own. Those without a time stay as they are."""
        # The level may have been fitted to later rows than the model, which knows the earlier ones.
        is_earlier = (self.clock.span or self.ends)[0] <= times
        is_known = ~np.isnan(times) & ~(
            is_earlier & (times < self.ends[0]) & (self.near is not None)
        )
        times, units = np.where(is_known, times, np.mean(self.ends)), self._units(matrix)
        harmonics = np.vstack([np.empty((0, len(times))), *self.clock.calendar.harmonics(times)])
        place, own = (
            (self._scaled(times), units, harmonics),
            np.array([centres, 0 * centres, 1 + 0 * centres]),
        )
        assert self.far is not None
        mean, variance, distance = self.far.at(*place)
        effects, doubts = self.slopes(matrix, bases) if self.slopes else (0, 0)
        mean, variance = mean + bases + effects, variance + doubts
        far, near = np.array([mean, variance, self.far.share * own[2]]), own
        if self.near is not None:
            mean, variance, distance = self.near.at(*place)
            near = np.array([centres + mean, variance, self.near.share * own[2]])
        found = near + np.minimum(distance / (self.handover or 1e-300), 1) * (far - near)
        if self.spread is not None:
            found[2] *= np.maximum(self.spread.at(*place)[0], 0.25) ** 4
        found = np.where(is_known, found, own)
        return Outlook(found[0] - centres, *found[1:])

    def moved(self, own: QuantileDistributions, outlook: Outlook) -> QuantileDistributions:
        """At each level, the distances from the median add in squares, as normal ones do."""
        shifts, variances, shares = outlook
        if self.keeps_shape or not variances.any():
            return own.drifted(*outlook)
        scaled = own.drifted(shifts, 0 * variances, shares).latent
        medians, scores = scaled.median()[:, None], ndtri(own.levels)
        distances = np.hypot(
            scaled.quantiles(own.levels) - medians, np.outer(np.sqrt(variances), scores)
        )
        curves = QuantileDistributions.through(own.levels, medians + np.sign(scores) * distances)
        return replace(curves, scale=own.scale, n_jobs=own.n_jobs)


def _relative_roots(data: Dataset, errors: Floats, spreads: Floats) -> Floats:
    """The roots of the standardised errors, which are nearly normal, with a mean of 1.

    What follows the model's own spread is left out, since that is no effect of time.
    """
    spreads = np.maximum(spreads, 1e-300)
    roots, logs = np.sqrt(np.abs(errors) / spreads), np.log(spreads) - data.mean(np.log(spreads))
    roots /= data.mean(roots) or 1
    return roots - logs * data.mean(logs * roots) / (data.mean(logs**2) + 1e-6)
