"""CMA-ES, with the default rates of Hansen (2016), on a whole generation at a time.

A direction of a small table is evaluated in 20 microseconds, which a Python call for each would
double.
"""

import numpy as np

from condist._typing import Floats

#: In more dimensions the budget cannot learn a full covariance, whose cost is cubic, so it is
#: diagonal (Ros and Hansen, 2008).
_MOST_CORRELATED = 64
#: Keeps the covariance positive definite under rounding.
_LEAST_VARIANCE = 1e-20


class Evolution:
    """A normal distribution, at first the standard one, that moves toward lower values."""

    def __init__(self, d: int, population: int, rng: np.random.Generator) -> None:
        self._rng, self._shape = rng, (population, d)
        self._is_diagonal = d > _MOST_CORRELATED
        self._mean, self._scale = np.zeros(d), 1.0
        self._covariance = self._root = np.ones(d) if self._is_diagonal else np.eye(d)
        self._path, self._white_path, self._generation = np.zeros(d), np.zeros(d), 0

        scores = np.log((population + 1) / 2 / np.arange(1, population + 1))
        best, worst = np.maximum(scores, 0), np.maximum(-scores, 0)
        self._best, worst = best / best.sum(), worst / worst.sum()
        self._parents = mu = 1 / (self._best @ self._best)
        self._path_rate = (4 + mu / d) / (d + 4 + 2 * mu / d)
        self._white_rate = (mu + 2) / (d + mu + 5)
        self._damping = 1 + 2 * max(0, np.sqrt((mu - 1) / (d + 1)) - 1) + self._white_rate
        self._usual_length = np.sqrt(d) * (1 - 1 / (4 * d) + 1 / (21 * d**2))

        speed = (d + 2) / 3 if self._is_diagonal else 1
        self._rank_one = one = speed * 2 / ((d + 1.3) ** 2 + mu)
        self._rank_mu = many = min(1 - one, speed * 2 * (mu - 2 + 1 / mu) / ((d + 2) ** 2 + mu))
        # The worse half takes variance away, but never so much that none is left.
        bounds = 1 + one / many, 1 + 2 / (worst @ worst) / (mu + 2), (1 - one - many) / (d * many)
        self._worst = worst * min(bounds)

    def ask(self) -> Floats:
        """The points of the next generation, in rows."""
        self._draws = draws = self._rng.standard_normal(self._shape)
        self._steps = draws * self._root if self._is_diagonal else draws @ self._root
        return self._mean + self._scale * self._steps

    def tell(self, values: Floats) -> None:
        """Learn from the values at those points."""
        order, d = np.argsort(values, kind="stable"), len(self._mean)
        draws, steps = self._draws[order], self._steps[order]
        step = self._best @ steps
        self._mean += self._scale * step
        self._generation += 1

        self._white_path = self._smoothed(self._white_path, self._best @ draws, self._white_rate)
        length = np.sqrt(self._white_path @ self._white_path) / self._usual_length
        self._scale *= np.exp(self._white_rate / self._damping * (length - 1))
        # While the scale is still far too small, the path would stretch the covariance instead.
        warmth = np.sqrt(1 - (1 - self._white_rate) ** (2 * self._generation))
        is_steady = length / warmth < 1.4 + 2 / (d + 1)
        self._path = self._smoothed(self._path, is_steady * step, self._path_rate)

        lost = (not is_steady) * self._path_rate * (2 - self._path_rate)
        kept = 1 - self._rank_one * (1 - lost) - self._rank_mu * (1 - self._worst.sum())
        weights = self._best - self._worst * d / np.square(draws).sum(axis=1)
        self._adapt(
            kept, np.vstack([steps, self._path]), np.append(self._rank_mu * weights, self._rank_one)
        )

    def _smoothed(self, path: Floats, step: Floats, rate: float) -> Floats:
        """A moving average that has the variance of one point if the selection is random."""
        return (1 - rate) * path + np.sqrt(rate * (2 - rate) * self._parents) * step

    def _adapt(self, kept: float, steps: Floats, weights: Floats) -> None:
        """Add the weighted outer products of ``steps`` to the share ``kept`` of the covariance."""
        if self._is_diagonal:
            self._covariance = kept * self._covariance + weights @ np.square(steps)
            self._root = np.sqrt(np.maximum(self._covariance, _LEAST_VARIANCE))
        else:
            self._covariance = kept * self._covariance + weights * steps.T @ steps
            values, vectors = np.linalg.eigh(self._covariance)
            self._root = vectors * np.sqrt(np.maximum(values, _LEAST_VARIANCE)) @ vectors.T
