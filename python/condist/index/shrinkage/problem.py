"""The penalised direction: an elastic net on normal scores, then proximal Gauss-Newton steps.

For a direction a whose index has variance 1, let r(a)^2 be the share of the variance that it
explains. The fit maximises ``(r(a) - l1 |a|_1)^2 / (1 + l2 |a|^2)``. For a linear link that is the
elastic net with its scale profiled out. Here r^2 is proportional to the fall of the criterion.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from condist import _core
from condist._typing import Floats
from condist.index.search.losses import Criterion
from condist.index.search.rows import TrainingRows
from condist.index.search.smooth import Linearisation
from condist.weighting import Weighting

#: Steps end at this relative gain, far below the noise of a held-out score.
_LEAST_GAIN = 1e-3
_MAX_STEPS = 10
#: Stands in for no ridge, so that collinear columns share their effect.
_LEAST_RIDGE = 1e-8


class Penalty(NamedTuple):
    """``strength * (l1_ratio |b|_1 + (1 - l1_ratio) |b|^2 / 2)``, as in scikit-learn."""

    strength: float
    l1_ratio: float
    #: For each coefficient +1, -1, or 0 if it is free. None if all are.
    signs: Floats | None

    @property
    def parts(self) -> tuple[float, float]:
        return self.strength * self.l1_ratio, self.strength * (1 - self.l1_ratio) + _LEAST_RIDGE

    @property
    def is_ridge(self) -> bool:
        return self.l1_ratio == 0 and self.signs is None

    def solve(self, gram: Floats, cross: Floats, start: Floats) -> Floats:
        """The minimiser of ``b' gram b / 2 - cross' b`` plus the penalty."""
        if self.is_ridge:
            ridged: Floats = gram + self.parts[1] * np.eye(len(gram))
            return np.linalg.solve(ridged, cross).astype(float, copy=False)
        beta, signs = start.copy(), np.zeros(len(cross)) if self.signs is None else self.signs
        _core.elastic_net(gram.ravel(), cross, self.parts, signs, beta)
        return beta


class Problem:
    """Some rows, in standardised coordinates."""

    def __init__(self, columns: Floats, y: Floats, weights: Floats | None, threads: int) -> None:
        self._arguments = columns, y, weights, threads
        self.rows = rows = TrainingRows(*self._arguments)
        shares = rows.damped_weights / rows.damped_weights.sum()
        scores = ndtri(rows.ranks().clip(1e-9, 1 - 1e-9))
        scores -= shares @ scores
        #: The normal score of each given row.
        self.scores = (scores / (np.sqrt(shares @ scores**2) or 1))[rows.members]
        by_row = np.zeros(len(y))
        by_row[rows.order] = shares
        self.means = by_row @ columns
        roots = (columns - self.means) * np.sqrt(by_row)[:, None]
        self.gram, self.cross = roots.T @ roots, (self.scores * np.sqrt(by_row)) @ roots

    def path(self, penalties: list[Penalty]) -> Iterator[Floats]:
        """The linear fits to the normal scores, for penalties that get weaker."""
        beta = np.zeros(len(self.cross))
        for penalty in penalties:
            if penalty.is_ridge:
                values, vectors = self._spectrum
                yield vectors @ (self.cross @ vectors / (values + penalty.parts[1]))
            else:
                yield (beta := penalty.solve(self.gram, self.cross, beta))

    def standardised(self, beta: Floats) -> Floats:
        """Scaled so that the index has variance 1, unless it is constant."""
        return beta / (np.sqrt(max(float(beta @ self.gram @ beta), 0)) or 1)

    def refined(self, beta: Floats, penalty: Penalty, weighting: Weighting) -> Floats:
        """Follow the nonlinear link from a linear fit. A sparse fit gains no columns."""
        columns, y, weights, threads = self._arguments
        is_free = (beta != 0) | (penalty.l1_ratio == 0 and len(beta) <= len(y))
        if is_free.sum() < 2 or (beta @ self.cross) <= 0:
            return beta
        rows = (
            self.rows if is_free.all() else TrainingRows(columns[:, is_free], y, weights, threads)
        )
        own = penalty._replace(signs=None if penalty.signs is None else penalty.signs[is_free])
        start = self.standardised(beta)
        refined = np.zeros(len(beta))
        refined[is_free] = _descend(
            Criterion(rows, weighting, may_be_empty=True),
            self.gram[np.ix_(is_free, is_free)],
            start[is_free],
            float(start @ self.cross),
            own,
        )
        return refined

    @cached_property
    def _spectrum(self) -> tuple[Floats, Floats]:
        values, vectors = np.linalg.eigh(self.gram)
        return np.maximum(values, 0), vectors


def _descend(
    loss: Criterion, gram: Floats, a: Floats, correlation: float, penalty: Penalty
) -> Floats:
    (l1, l2), factor = penalty.parts, loss.rows.factor
    constant, start = loss(np.array([0 * a, a / factor]))
    if start >= constant:
        return a

    def judged(a: Floats) -> tuple[float, float, Floats]:
        a = a / (np.sqrt(max(float(a @ gram @ a), 0)) or 1)
        r = correlation * np.sqrt(max(constant - loss(a / factor)[0], 0) / (constant - start))
        merit = max(r - l1 * np.abs(a).sum(), 0) ** 2 / (1 + l2 * float(a @ a))
        return round(merit, 10), r, a

    merit, r, a = judged(a)
    for _ in range(_MAX_STEPS):
        smooth = Linearisation(loss, a / factor)
        units, along = 1 / (factor * np.sqrt(smooth.explained)), gram @ a
        # With a linear link, these are the normal equations of the start.
        curvature = np.outer(units, units) * smooth.hessian + np.outer(along, along)
        slope = r * (along + units * smooth.score / np.sqrt(smooth.explained))
        better = judged(penalty.solve(curvature, slope, r * a))
        if better[0] <= merit:
            break
        gain, (merit, r, a) = better[0] - merit, better
        if gain < _LEAST_GAIN * max(1 - r * r, 0.01):
            break
    return a
