"""The losses of a direction: the criterion (3), and the squared error of a monotone mean."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from condist import _core
from condist._threads import thread_count
from condist._typing import Floats, Rows, Table
from condist.data import Dataset, as_floats
from condist.distributions.isotonic_fit import first_rows
from condist.index.search.rows import TrainingRows
from condist.weighting import Weighting, is_named, scale_of

#: How many thresholds stand in for all of them in the smooth version of the criterion.
_SMOOTH_THRESHOLDS = 24


class Loss(ABC):
    """A weighted sum of squared errors of monotone fits, each to one *target* of the response."""

    rows: TrainingRows

    @abstractmethod
    def __call__(self, alphas: Floats) -> Floats:
        """The exact loss of each direction, given in the units of the design."""

    @abstractmethod
    def on(self, rows: TrainingRows) -> Loss:
        """The same loss of other rows."""

    @abstractmethod
    def totals(self, bins: Rows, count: int) -> Floats:
        """The weighted sums of a few rising targets that stand in for all, for each bin of rows."""

    @abstractmethod
    def combine(self, bins: Rows, coefficients: Floats) -> Floats:
        """For each row, the sum of those targets times the coefficients of its bin."""


class Criterion(Loss):
    """Equation (3). Its targets are the indicators that the response exceeds a threshold."""

    def __init__(
        self, rows: TrainingRows, weighting: Weighting, may_be_empty: bool = False
    ) -> None:
        """``may_be_empty`` is for a part of the rows, which the weighting's mass may miss."""
        self.rows, self._weighting = rows, weighting
        firsts = first_rows(rows.y)
        shares = firsts / len(rows)
        if rows.is_weighted:
            shares[1:] = np.cumsum(rows.weights).take(firsts[1:] - 1) / rows.weights.sum()
        is_empirical = is_named(weighting, "empirical")
        scale = shares if is_empirical else scale_of(weighting)(rows.y.take(firsts))
        # Thresholds without mass add nothing, and with few atoms that is nearly all of them.
        has_mass = scale[1:] > scale[:-1]
        if len(firsts) > 1 and not (has_mass.any() or may_be_empty):
            raise ValueError(
                "weighting has no mass between the least and the greatest response, "
                f"{rows.y[0]:g} and {rows.y[-1]:g}, so every direction would fit equally well."
            )
        self._scale, self._cuts, self._share_below = scale, firsts[1:], shares[1:]
        if not has_mass.all():
            self._scale = scale[np.append(has_mass, True)]
            self._cuts, self._share_below = self._cuts[has_mass], self._share_below[has_mass]
        self._sample = _core.Sample(len(rows), rows.unequal_weights, self._cuts)

    def __call__(self, alphas: Floats) -> Floats:
        rows = self.rows
        return rows.design.criterion(self._sample, self._scale, alphas.ravel(), rows.threads)

    def on(self, rows: TrainingRows) -> Loss:
        return Criterion(rows, self._weighting)

    @cached_property
    def _stand_ins(self) -> tuple[Rows, Floats]:
        """How many of a few thresholds each row exceeds, and the roots of their masses."""
        masses = np.diff(self._scale)
        masses /= masses.max()
        variances = np.maximum(self._share_below * (1 - self._share_below), 1e-15)
        if len(masses) > _SMOOTH_THRESHOLDS:
            # A constant fit has the loss sum(mass * F * (1 - F)). Each takes an equal part.
            parts = np.cumsum(np.multiply(masses, variances, out=masses), out=masses)
            levels = (np.arange(_SMOOTH_THRESHOLDS) + 0.5) / _SMOOTH_THRESHOLDS
            chosen, counts = np.unique(parts.searchsorted(levels * parts[-1]), return_counts=True)
            masses = counts / variances[chosen]
        else:
            chosen = np.arange(len(masses))
        sizes = np.diff(self._cuts[chosen], prepend=0, append=len(self.rows))
        exceeded = np.repeat(np.arange(len(sizes), dtype=np.uint32), sizes)
        return exceeded, np.sqrt(masses / masses.sum())

    def totals(self, bins: Rows, count: int) -> Floats:
        exceeded, roots = self._stand_ins
        width = len(roots) + 1
        table = _core.group_totals(bins * width + exceeded, self.rows.damped_weights, count * width)
        return np.cumsum(table.reshape(count, width)[:, :0:-1], axis=1)[:, ::-1] * roots

    def combine(self, bins: Rows, coefficients: Floats) -> Floats:
        exceeded, roots = self._stand_ins
        table = np.zeros((len(coefficients), len(roots) + 1))
        np.cumsum(coefficients * roots, axis=1, out=table[:, 1:])
        return table.ravel()[bins * table.shape[1] + exceeded]


class SquaredError(Loss):
    """The mean squared error of the monotone fit. Its one target is the response."""

    def __init__(self, rows: TrainingRows) -> None:
        self.rows = rows
        self._centre = rows.y[len(rows) // 2]
        self._y = rows.y - self._centre
        self._target = self._y / (np.abs(self._y).max() or 1)
        self._sample = _core.Sample(len(rows), rows.unequal_weights, np.empty(0, np.uint32))

    def __call__(self, alphas: Floats) -> Floats:
        rows = self.rows
        return rows.design.squared_error(self._sample, self._y, alphas.ravel(), rows.threads)

    def totals(self, bins: Rows, count: int) -> Floats:
        return _core.group_totals(bins, self.rows.weighted(self._target), count)[:, None]

    def combine(self, bins: Rows, coefficients: Floats) -> Floats:
        return self._target * coefficients.take(bins)

    def on(self, rows: TrainingRows) -> Loss:
        return SquaredError(rows)

    def blocks(self, order: Rows) -> tuple[Rows, Floats]:
        """The end position and the mean of each block of the fit to the rows in ``order``."""
        ends, means = self._sample.monotone_fit(self._y, order, self.rows.threads)
        return ends, means + self._centre


def criterion(
    X: Table,
    y: ArrayLike,
    alpha: ArrayLike,
    *,
    weighting: Weighting = "empirical",
    sample_weight: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> float | Floats:
    """The weighted least squares criterion of the index ``X @ alpha``, at its best monotone F.

    This is equation (3) of Balabdaoui, Henzi and Looser (2024): the weighted mean over the rows of
    the integral of ``(1{y <= t} - F(alpha'x, t))**2 dQ(t)``, where F is the isotonic distributional
    regression of y on the index.

    Parameters
    ----------
    X : table of shape (n, d)
    y : array of shape (n,)
    alpha : array of shape (d,) or (m, d)
        Directions, of any length. Their entries are those of ``coef_``, then ``missing_coef_``.
    weighting : str or measure, default="empirical"
        The measure Q, as in `DistributionalIndexRegressor`.
    sample_weight : array of shape (n,), optional
    n_jobs : int, optional

    Returns
    -------
    float, or array of shape (m,)

    Examples
    --------
    >>> criterion([[1], [2], [3], [4]], [1, 3, 2, 4], [[1], [-1]], weighting="lebesgue")
    array([0.125, 0.625])
    """
    data = Dataset.read(X, y, sample_weight, allow_vector=True, missing="indicate")
    rows, alphas = TrainingRows.of(data, thread_count(n_jobs)), as_floats(alpha, "alpha")
    if alphas.ndim not in (1, 2) or alphas.shape[-1] != len(rows.shift):
        d = len(rows.shift)
        raise ValueError(f"alpha has shape {alphas.shape}, but X needs ({d},) or (m, {d}).")
    values = Criterion(rows, weighting)(rows.to_design_units(alphas))
    return float(values[0]) if alphas.ndim == 1 else values
