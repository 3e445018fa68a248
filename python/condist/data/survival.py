"""Censored times, as the target of a fit or of a score."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from condist._typing import Floats
from condist.data.arguments import as_array, as_vector, check_aligned, titled
from condist.data.cells import UnreadableTextError, check_labels, distinct_cells, is_missing
from condist.data.coding import read_series


def survival_target(
    stop: ArrayLike,
    event: ArrayLike,
    start: ArrayLike | None = None,
    cause: ArrayLike | None = None,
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
    cause : array of shape (n,), optional
        For competing risks, a label of each event. It is ignored in censored rows. The index
        models count an event of any cause.

    Returns
    -------
    array of shape (n,)
        A structured array with the fields "event", "stop" and "start", and perhaps "cause".

    Examples
    --------
    >>> survival_target([5, 8], [True, False])["stop"]
    array([5., 8.])
    """
    check_aligned({"stop": stop, "event": event, "start": start, "cause": cause})
    kind = read_series(stop, titled("stop", stop))[1]
    starts, other = read_series([0] if start is None else start, titled("start", start))
    if ("dates" in kind) != ("dates" in other):
        raise ValueError(
            "Only one of stop and start holds dates. Pass the time at risk as stop, such as the "
            "date of the event less the date of entry."
        )
    if kind != other and starts.any():
        raise ValueError(f"stop holds {kind}, but start holds {other}. Convert them to one kind.")
    rows = SurvivalTimes.checked(stop, event, start)
    return rows.as_target(None if cause is None else _read_causes(cause, rows.event > 0))


def _read_causes(cause: ArrayLike, is_event: NDArray[np.bool_]) -> NDArray[Any]:
    """Text or numbers, which are empty or 0 in censored rows."""
    if (given := as_array(cause, "cause")).shape != is_event.shape:
        raise ValueError(f"cause has shape {given.shape}, but stop has {len(is_event)} rows.")
    distinct, positions = distinct_cells(given[is_event], "cause")
    if any(map(is_missing, distinct)):
        raise ValueError("cause is missing for an event. Give such events a label of their own.")
    check_labels([label for label in distinct if isinstance(label, str)], "cause")
    labels = np.array(distinct)
    causes = np.zeros(len(given), labels.dtype)
    causes[is_event] = labels[positions]
    return causes


def causes_of(y: NDArray[Any]) -> tuple[Any, ...]:
    """The sorted causes of a target's events, if it has any."""
    has_causes = "cause" in (y.dtype.names or ())
    causes = y["cause"][y["event"]] if has_causes else y[:0]
    return tuple(np.unique(causes).tolist())


def is_of_cause(y: ArrayLike, cause: Any) -> NDArray[np.bool_]:
    """Whether each row has an event of this cause."""
    if "cause" not in ((target := as_array(y, "y")).dtype.names or ()):
        raise ValueError("y has no causes. Make it with survival_target(..., cause=).")
    return target["event"] & (target["cause"] == cause)


def read_survival(y: NDArray[Any], name: str) -> NDArray[Any]:
    """The ``read_target`` of `Dataset.read`. `SurvivalTimes.of` unpacks what it returns."""
    return SurvivalTimes.of(y, name).as_target(y["cause"] if causes_of(y) else None)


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

    def as_target(self, causes: NDArray[Any] | None = None) -> NDArray[Any]:
        columns = {"event": self.event > 0, "stop": self.stop, "start": self.start}
        columns |= {} if causes is None else {"cause": causes}
        target = np.empty(len(self.stop), [(name, v.dtype) for name, v in columns.items()])
        for name, values in columns.items():
            target[name] = values
        return target
