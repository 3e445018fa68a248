"""What the two survival models share: their target and their predictions."""

from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from condist._typing import Floats, Table
from condist.data import KeptRows, as_floats, as_vector, as_weights, check_aligned, titled
from condist.distributions.log_spline import SplineHazardDistributions
from condist.distributions.proportional import ProportionalHazardsDistributions
from condist.splines.intervals import CentralIntervals
from condist.splines.model import SplineModel
from condist.splines.training import Training


def survival_target(
    stop: ArrayLike, event: ArrayLike, start: ArrayLike | None = None
) -> NDArray[Any]:
    """The ``y`` of `SplineHazard` and `SplineCox`: for each row, an interval (start, stop] at risk.

    A subject may have several rows, for recurrent events or for covariates that change.

    Parameters
    ----------
    stop : array of shape (n,)
        The time of the event or of censoring.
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
    rows = Intervals.checked(stop, event, start)
    target = np.empty(len(rows.stop), [("event", bool), ("stop", float), ("start", float)])
    target["event"], target["stop"], target["start"] = rows.event, rows.stop, rows.start
    return target


class Intervals(NamedTuple):
    """The rows of a survival target. An event is 1 or 0."""

    start: Floats
    stop: Floats
    event: Floats

    @classmethod
    def checked(cls, stop: ArrayLike, event: ArrayLike, start: ArrayLike | None) -> "Intervals":
        stops = as_vector(stop, "stop")
        events = as_vector(event, "event", len(stops))
        starts = np.zeros(len(stops)) if start is None else as_vector(start, "start", len(stops))
        if (is_odd := (events != 0) & (events != 1)).any():
            row = int(is_odd.argmax())
            raise ValueError(
                f"event must be true or false, 1 or 0, but is {events[row]:g} in row {row}."
            )
        if (is_empty := stops <= starts).any():
            row = int(is_empty.argmax())
            raise ValueError(
                f"Each stop must come after its start, but row {row} has stop <= start: "
                f"{stops[row]:g} and {starts[row]:g}."
            )
        return cls(starts, stops, events)

    @classmethod
    def of(cls, y: NDArray[Any], name: str) -> "Intervals":
        """From our target, from scikit-survival's, or from plain times without censoring."""
        names = y.dtype.names or ()
        if not names and y.ndim == 1:
            return cls.checked(as_vector(y, name), np.ones(len(y)), None)
        if {"stop", "event"} <= set(names):
            return cls.checked(y["stop"], y["event"], y["start"] if "start" in names else None)
        if len(names) == 2 and y.dtype[0].kind == "b":
            return cls.checked(y[names[1]], y[names[0]], None)
        raise ValueError(
            "y must come from condist.survival_target, be a scikit-survival array (event, time), "
            f"or be a vector of event times, but has shape {y.shape} and type {y.dtype}."
        )

    def kept(self, rows: KeptRows) -> "Intervals":
        return Intervals(*(rows.select(values, "y") for values in self))


class Path(NamedTuple):
    """Predictions for one subject whose covariates change, each of shape ``(times,)``."""

    hazard: Floats
    cumulative_hazard: Floats
    survival: Floats


class SurvivalModel(CentralIntervals, SplineModel):
    """Base of the models of a time to an event."""

    @abstractmethod
    def predict_distribution(
        self, X: Table
    ) -> SplineHazardDistributions | ProportionalHazardsDistributions: ...

    def predict(self, X: Table) -> Floats:
        """The mean time to the event. For `SplineCox` it is ``inf`` if the curve ends above 0."""
        return self.predict_distribution(X).mean()

    def predict_survival(self, X: Table, times: ArrayLike) -> Floats:
        """The chance of no event up to each of k times, of shape ``(n, k)``."""
        return self.predict_distribution(X).ccdf(_times(times)).T

    def predict_hazard(self, X: Table, times: ArrayLike) -> Floats:
        """The hazard at each of k times, of shape ``(n, k)``. For `SplineCox` it is a jump."""
        return self.predict_distribution(X).hazard(_times(times)).T

    def predict_cumulative_hazard(self, X: Table, times: ArrayLike) -> Floats:
        """The integral of the hazard up to each of k times, of shape ``(n, k)``."""
        return self.predict_distribution(X).cumulative_hazard(_times(times)).T

    def predict_path(self, X: Table, start: ArrayLike, times: ArrayLike) -> Path:
        """Predict for one subject along a given path of covariates.

        Parameters
        ----------
        X : table of m rows
            The subject's covariates, in the order in which they hold.
        start : increasing array of shape (m,)
            Each row holds after its start, up to and including the next. The subject comes at risk
            at the first.
        times : array of shape (k,)
        """
        stages = self.predict_distribution(X)
        starts, at = as_vector(start, "start", len(stages)), _times(times)[:, 0]
        if not len(starts) or (np.diff(starts) <= 0).any():
            raise ValueError(f"start must hold one or more increasing times, but is {starts}.")
        entering = stages.cumulative_hazard(starts)
        gathered = np.cumsum(stages[:-1].cumulative_hazard(starts[1:]) - entering[:-1])
        stage, has_begun = np.maximum(starts.searchsorted(at) - 1, 0), at >= starts[0]
        within = stages[stage].cumulative_hazard(at) - entering[stage]
        cumulative = np.where(has_begun, np.append(0, gathered)[stage] + within, 0)
        return Path(stages[stage].hazard(at) * has_begun, cumulative, np.exp(-cumulative))

    def _read_survival(
        self, X: Table, y: ArrayLike, weights: ArrayLike | None
    ) -> tuple[Training, Intervals]:
        data, kept = self._read_training(X, weights)
        rows = Intervals.of(self._target(y), titled("y", y)).kept(kept)
        if not rows.event.any():
            raise ValueError(
                "y has no events: every row is censored, so no hazard can be estimated."
            )
        return data, rows

    def _read_scored(
        self, y: ArrayLike, weights: ArrayLike | None, length: int
    ) -> tuple[Intervals, Floats]:
        """New outcomes for ``length`` rows, and their weights as shares."""
        rows = Intervals.of(self._target(y), titled("y", y)).kept(KeptRows(length, None))
        given = as_weights(weights, length)
        shares = np.ones(length) if given is None else given / given.max()
        return rows, shares / shares.sum()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.positive_only = True
        return tags


def _times(times: ArrayLike) -> Floats:
    return as_vector(np.atleast_1d(as_floats(times, "times")), "times")[:, None]
