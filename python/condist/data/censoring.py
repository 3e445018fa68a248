"""Right-censored responses, and their Kaplan-Meier curves."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from condist import _core
from condist._typing import Floats, Rows
from condist.data.arguments import as_array, as_vector
from condist.data.dataset import Dataset
from condist.data.survival import SurvivalTimes


def is_survival(y: Any) -> bool:
    """Whether y is a survival target, ours or scikit-survival's, and not plain numbers."""
    return bool(getattr(getattr(y, "dtype", None), "names", None))


def read_right_censored(y: Any, name: str) -> SurvivalTimes:
    """Times that are all counted from 0."""
    times = SurvivalTimes.of(as_array(y, name), name)
    if times.start.any():
        row = int(np.flatnonzero(times.start)[0])
        raise ValueError(
            f"{name} has delayed entry: row {row} has start={times.start[row]:g}. Only SplineCox "
            "and SplineHazard, and their score methods, take a start other than 0."
        )
    return times


def read_response(y: NDArray[Any], name: str) -> NDArray[Any]:
    """A ``read_target`` for numbers or right-censored times. `settled` must follow it."""
    return read_right_censored(y, name).as_target() if is_survival(y) else as_vector(y, name)


def settled(data: Dataset) -> Dataset:
    """The data with numbers as their target, unless some of their rows are censored."""
    if not is_survival(data.target):
        return data
    if not (event := data.target["event"]).any():
        raise ValueError("y has no events: every row is censored, so no curve can be estimated.")
    return replace(data, target=data.target["stop"].copy()) if event.all() else data


def ranked(values: Floats) -> tuple[Floats, Rows]:
    """The distinct values in rising order, and the place of each value among them."""
    order = _core.argsort(np.ascontiguousarray(values), 1)
    ordered, places = values.take(order), np.empty(len(values), np.uint32)
    is_new = np.append(True, ordered[1:] > ordered[:-1])
    places[order] = np.cumsum(is_new, dtype=np.uint32) - 1
    return ordered[is_new], places


class KaplanMeier(NamedTuple):
    """The survival curves of the event and of the censoring. At a tie, events come first."""

    times: Floats
    #: Each curve before the first of ``times``, and at each.
    of_event: Floats
    of_censoring: Floats
    #: The place of each row's time in ``times``.
    places: Rows

    @classmethod
    def of(
        cls, stop: Floats, event: NDArray[Any], weights: Floats, entry: Floats | None = None
    ) -> KaplanMeier:
        """A row is at risk only after its ``entry``."""
        times, places = ranked(stop)
        events, censored = (np.bincount(places, weights * (event == k)) for k in (1, 0))
        later = np.append(np.cumsum((events + censored)[:0:-1])[::-1], 0)
        if entry is not None:
            entering = np.bincount(times.searchsorted(entry, "right"), weights, len(times) + 1)
            waiting = np.flip(entering[1:]).cumsum()
            later = (later - np.flip(waiting)).clip(0)
        steps = (later + censored, later + censored + events), (later, later + censored)
        curves = (np.divide(a, b, out=np.ones(len(times)), where=b > 0).cumprod() for a, b in steps)
        return cls(times, np.append(1, next(curves)), np.append(1, next(curves)), places)

    def expected_levels(self, event: NDArray[Any]) -> Floats:
        """For each row, the mean of F(T) given what is known of T, with F halfway up its jumps."""
        return 1 - (self.of_event[self.places + 1] + event * self.of_event[self.places]) / 2
