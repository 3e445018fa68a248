"""Censored times, as the target of a fit or of a score."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from condist._typing import Floats
from condist.data.arguments import as_vector, check_aligned, titled
from condist.data.cells import UnreadableTextError
from condist.data.coding import read_series


def survival_target(
    stop: ArrayLike, event: ArrayLike, start: ArrayLike | None = None
) -> NDArray[Any]:
    """The ``y`` of a survival model: for each row, an interval (start, stop] at risk.

    In `SplineHazard` and `SplineCox`, a subject may have several rows, for recurrent events or for
    covariates that change. The index models need every start to be 0.

    Parameters
    ----------
    stop : array of shape (n,)
        The time of the event or of censoring. It comes after the start, unless both are 0.
        Durations count in days. Dates need dates as ``start``, and the time scale is then the
        calendar.
    event : array of shape (n,)
        True or 1 if there was an event at ``stop``, and False or 0 if not.
    start : array of shape (n,), optional
        When the row came at risk. The default is 0.

    Returns
    -------
    array of shape (n,)
        A structured array with the fields "event", "stop" and "start".

    Examples
    --------
    >>> survival_target([5, 8], [True, False])["stop"]
    array([5., 8.])
    """
    check_aligned({"stop": stop, "event": event, "start": start})
    kind = read_series(stop, titled("stop", stop))[1]
    starts, other = read_series([0] if start is None else start, titled("start", start))
    if ("dates" in kind) != ("dates" in other):
        raise ValueError(
            "Only one of stop and start holds dates. Pass the time at risk as stop, such as the "
            "date of the event less the date of entry."
        )
    if kind != other and starts.any():
        raise ValueError(f"stop holds {kind}, but start holds {other}. Convert them to one kind.")
    return SurvivalTimes.checked(stop, event, start).as_target()


def read_survival(y: NDArray[Any], name: str) -> NDArray[Any]:
    """The ``read_target`` of `Dataset.read`. `SurvivalTimes.of` unpacks what it returns."""
    return SurvivalTimes.of(y, name).as_target()


class SurvivalTimes(NamedTuple):
    """The rows of a survival target. An event is 1 or 0."""

    start: Floats
    stop: Floats
    event: Floats

    @classmethod
    def checked(cls, stop: ArrayLike, event: ArrayLike, start: ArrayLike | None) -> SurvivalTimes:
        stops = as_vector(stop, "stop")
        advice = "Compare it with the code of the event, as in status == 2 or status == 'dead'."
        try:
            events = as_vector(event, "event", len(stops))
        except UnreadableTextError:
            raise ValueError(f"event must be true or false, but holds text. {advice}") from None
        starts = np.zeros(len(stops)) if start is None else as_vector(start, "start", len(stops))
        if (is_odd := (events != 0) & (events != 1)).any():
            row = int(is_odd.argmax())
            raise ValueError(
                f"event must be true or false, 1 or 0, but is {events[row]:g} in row {row}. "
                + advice
            )
        if (is_empty := (stops <= starts) & ((stops != 0) | (starts != 0))).any():
            row = int(is_empty.argmax())
            raise ValueError(
                f"Each stop must come after its start, but row {row} has stop <= start: "
                f"{stops[row]:g} and {starts[row]:g}."
            )
        return cls(starts, stops, events)

    @classmethod
    def of(cls, y: NDArray[Any], name: str) -> SurvivalTimes:
        """From our target, from scikit-survival's, or from plain times without censoring."""
        names = y.dtype.names or ()
        if not names and y.shape[1:] in ((), (1,)):
            return cls.checked(as_vector(y, name), np.ones(len(y)), None)
        if {"stop", "event"} <= set(names):
            return cls.checked(y["stop"], y["event"], y["start"] if "start" in names else None)
        if len(names) == 2 and y.dtype[0].kind == "b":
            return cls.checked(y[names[1]], y[names[0]], None)
        raise ValueError(
            "y must come from condist.survival_target, be a scikit-survival array (event, time), "
            f"or be a vector of event times, but has shape {y.shape} and type {y.dtype}."
        )

    @property
    def entry(self) -> Floats:
        """A row is at risk after this. If rows end at time 0, all that start then were at risk."""
        return np.where((self.start == 0) & (self.start == self.stop).any(), -1e-300, self.start)

    def as_target(self) -> NDArray[Any]:
        target = np.empty(len(self.stop), [("event", bool), ("stop", float), ("start", float)])
        target["event"], target["stop"], target["start"] = self.event, self.stop, self.start
        return target
