"""The level of a series, which moves the forecasts of any model. See ``docs/methods.md``.

A model's own forecast serves rows among the fitted times. Away from them, its centre gives way to
a base that does not depend on the time, plus a level that the structural model forecasts.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from condist._typing import Floats, Integers, Table
from condist._warn import warn
from condist.data import Dataset
from condist.data.clock import Clock
from condist.data.find_clock import span_of
from condist.distributions.curves import QuantileDistributions
from condist.forecast.dependence import Dependence, level_source
from condist.forecast.layers import Layer, Places
from condist.forecast.slopes import Slopes
from condist.forecast.structural import SETTINGS
from condist.forecast.totals import Source
from condist.forecast.tracks import Smoothed
from condist.storage import Record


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
    dependence: Dependence | None = None
    #: The column that marks a missing time.
    gap: int | None = None

    @classmethod
    def of(cls, data: Dataset) -> Self:
        """Without layers, but it can give the rows at which to evaluate a base."""
        clock, labels = data.timed_clock, data.schema.labels
        units = np.unique(data.matrix[:, clock.series], axis=0) if clock.series else None
        # Over a few years, a curve of the season can fit a wandering level. The far layer cannot.
        zeroed = tuple(j for j, label in enumerate(labels) if label.endswith(": season"))
        marker = f"{data.schema.time_label} is missing"
        gap = labels.index(marker) if marker in labels else None
        reference = clock.span and clock.span[1]
        return cls(clock, span_of(data.times), units, reference, zeroed=zeroed, gap=gap)

    def fitted(self, data: Dataset, latent: Latent, *, is_mixed: bool = True) -> Self:
        """Unless ``is_mixed``, rows among the fitted times keep the model's own forecast."""
        errors, fine = latent.values - latent.centres, self._places(data, SETTINGS.near_times)
        coarse, size = self._places(data, SETTINGS.far_times), data.mean(np.abs(errors)) + 1e-300

        def with_share(layer: Layer, left: Floats) -> Layer:
            return replace(layer, share=(data.mean(np.abs(left)) / size) ** 2)

        far, slopes, smoothed = self._far_layer(data, coarse, latent.values, latent.bases)
        left, spreads = latent.values - smoothed.held_out, np.maximum(latent.spreads, 1e-300)
        level = replace(
            self,
            far=with_share(far, left),
            slopes=slopes,
            handover=1 / len(np.unique_values(coarse.times)),
            dependence=Dependence.of(fine.units, fine.times, left / spreads, data.mean(left**2)),
        )
        harmonics = self.clock.calendar.harmonics(data.times)
        near, smoothed = Layer.fit(
            fine, errors, [] if data.schema.derived or not is_mixed else harmonics
        )
        if not is_mixed:
            # All that stays of the layer is the distance from the fitted times.
            return replace(level, near=Layer(near.tracks, unit=0.0))
        roots = _relative_roots(data, left := errors - smoothed.held_out, spreads)
        spread = Layer.fit(coarse, roots, harmonics)[0]
        return replace(level, near=with_share(near, left), spread=spread)

    def lasting(self, data: Dataset, values: Floats) -> Floats:
        """The part of some values that is a lasting level, or a linear effect beside one."""
        places = self._places(data, SETTINGS.far_times)
        return self._far_layer(data, places, values, 0 * values)[2].lasting - data.mean(values)

    def _far_layer(
        self, data: Dataset, places: Places, values: Floats, bases: Floats
    ) -> tuple[Layer, Slopes, Smoothed]:
        held = replace(data, time=data.times.clip(*self.ends))
        slopes = Slopes.fit(held, places.units, values - bases, bases)
        bases = bases + slopes(data.matrix, bases)[0]
        far, smoothed = Layer.fit(places, values - bases, self.clock.calendar.harmonics(data.times))
        return far, slopes, Smoothed(*(bases + part for part in smoothed))

    def _places(self, data: Dataset, most: int) -> Places:
        """Neighbouring times are merged, until there are at most so many."""
        scaled = self._scaled(data.times)
        times, ranks = np.unique(scaled.clip(0, 1), return_inverse=True)
        # A missing time says nothing of the level, and nor does a stray one such as the year 9999.
        is_known = (scaled >= 0) & (scaled <= 1) & ~self._lacks_time(data.matrix)
        weights = data.row_weights * np.where(is_known, 1, 1e-9)
        if (count := len(times)) > most:
            bins = np.unique_inverse(np.floor((1 - times) * (most - 1e-6))).inverse_indices
            times = (np.bincount(bins, times) / np.bincount(bins))[bins]
        size, merged = float(data.counts.sum()), max(count / most, 1)
        return Places(self._units(data.matrix), times[ranks], weights, size, merged)

    def _lacks_time(self, matrix: Floats) -> NDArray[np.bool_]:
        return np.zeros(len(matrix), bool) if self.gap is None else matrix[:, self.gap] > 0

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
        is_skipped = ((self.clock.span or self.ends)[0] <= times) & (times < self.ends[0])
        is_known = ~(
            np.isnan(times) | self._lacks_time(matrix) | (is_skipped & (self.near is not None))
        )
        times, ones = np.where(is_known, times, np.mean(self.ends)), np.ones(len(times))
        harmonics = np.vstack([np.empty((0, len(times))), *self.clock.calendar.harmonics(times)])
        place = self._scaled(times), self._units(matrix), harmonics
        own = np.array([centres, 0 * ones, ones])
        assert self.far is not None
        mean, variance, distance = self.far.at(*place)
        effects, doubts = self.slopes(matrix, bases) if self.slopes else (0, 0)
        mean, variance = mean + bases + effects, variance + doubts
        far, near = np.array([mean, variance, self.far.share * ones]), own
        if self.near is not None:
            mean, variance, distance = self.near.at(*place)
            near = np.array([centres + mean, variance, self.near.share * ones])
        found = near + np.minimum(distance / (self.handover or 1e-300), 1) * (far - near)
        if self.spread is not None:
            found[2] *= np.maximum(self.spread.at(*place)[0], 0.25) ** 4
        found = np.where(is_known, found, own)
        return Outlook(found[0] - centres, *found[1:])

    def sources(self, times: Floats, matrix: Floats) -> list[Source]:
        """What the errors of these rows share: the level's, and then those of neighbours."""
        if self.far is None or self.dependence is None:
            return []
        times, units = self._scaled(np.nan_to_num(times, nan=self.ends[1])), self._units(matrix)
        left: Floats = np.full(len(times), self.dependence.variance / self.far.unit**2 + 1e-300)
        found: list[Source] = []
        for track, owners in (self.far.tracks.own, units), (self.far.tracks.shared, 0 * units):
            if track is not None and track.model is not None:
                variances = track.at(times, owners)[1]
                left, distances = left + variances, self.far.tracks.shared.at(times)[2]
                found.insert(0, level_source(track.model, variances / left, owners, distances))
        return found + self.dependence.sources(units, times)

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
        rows = {
            name: getattr(curves, name) for name in ("places", "anchors", "positions", "shares")
        }
        return replace(own, **rows, moves=None, is_ordered=False)


def _relative_roots(data: Dataset, errors: Floats, spreads: Floats) -> Floats:
    """The roots of the standardised errors, which are nearly normal, with a mean of 1.

    What follows the model's own spread is left out, since that is no effect of time.
    """
    roots, logs = np.sqrt(np.abs(errors) / spreads), np.log(spreads) - data.mean(np.log(spreads))
    roots /= data.mean(roots) or 1
    return roots - logs * data.mean(logs * roots) / (data.mean(logs**2) + 1e-6)
