"""The chance of an atom, by an additive logistic regression on held-out scores (Cragg, 1971)."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from condist._typing import Floats, Integers
from condist._workers import Workers
from condist.calibration.shape import SHAPE_LEVELS
from condist.data import Dataset
from condist.distributions.curves import LEVELS
from condist.distributions.interpolation import locate
from condist.sampling.sizes import independent_counts, kish_size
from condist.storage import Record
from condist.trees.boosting import cross_boost
from condist.trees.features import Features
from condist.trees.forest import Forest
from condist.trees.task import Task

#: The prior spread of a score's slope. It is weak, so that a chance can come close to 0 or 1.
#: That of each change in the slope is 1.
_SLOPE = 10


@dataclass(frozen=True, repr=False, eq=False)
class Hurdle(Record, kind="hurdle"):
    atom: float
    #: A broken line from the index to the log odds of the atom.
    knots: Floats
    log_odds: Floats
    #: Trees that predict the atom from the columns, and a broken line to what they add.
    features: Features | None = None
    forest: Forest | None = None
    scores: Floats | None = None
    additions: Floats | None = None

    def chances(self, z: Floats, matrix: Floats) -> Floats:
        log_odds = _along(z, self.knots, self.log_odds)
        if self.features is not None and self.forest is not None:
            scores = self.forest.predict(self.features(matrix))[:, 0]
            log_odds += _along(scores, np.asarray(self.scores), np.asarray(self.additions))
        return _chances(log_odds)


def fit_hurdle(
    data: Dataset,
    atom: float,
    z: Floats,
    folds: Integers,
    rng: np.random.Generator,
    workers: Workers,
    follows_columns: bool,
) -> tuple[Hurdle, Floats]:
    """The hurdle along the standardised index, and each row's held-out chance of the atom."""
    is_atom, weights = data.target == atom, data.row_weights / data.row_weights.mean()
    counts = weights * kish_size(weights, independent_counts(data)) / len(data)
    if not (follows_columns and folds.any()):
        [(knots, log_odds)] = _logistic_lines([z], is_atom, counts)
        if not follows_columns:
            log_odds = isotonic_regression(log_odds, increasing=atom > data.target.min()).x
        return Hurdle(atom, knots, log_odds), _chances(_along(z, knots, log_odds))

    target = (is_atom - data.mean(is_atom)) / is_atom.std()
    task = Task.of(data, target, folds, rng, workers)
    forests, scores = cross_boost(task)
    of_index, of_trees = _logistic_lines([z, scores], is_atom, counts)
    features, forest = task.coding.features, Forest.joined(forests).compact()
    chances = _chances(_along(z, *of_index) + _along(scores, *of_trees))
    return Hurdle(atom, *of_index, features, forest, *of_trees), chances


def _logistic_lines(
    scores: list[Floats], is_atom: Floats, counts: Floats
) -> list[tuple[Floats, Floats]]:
    """For each score, the knots and the values of its broken line in the log odds."""

    def basis(x: Floats, knots: Floats) -> Floats:
        return np.column_stack([_SLOPE * x, np.maximum(x[:, None] - knots[1:-1], 0)])

    knots = [np.unique(np.quantile(x, [0, *SHAPE_LEVELS, 1])) for x in scores]
    blocks = list(map(basis, scores, knots, strict=True))
    model = LogisticRegression(solver="newton-cholesky").fit(np.hstack(blocks), is_atom, counts)
    slopes = np.split(model.coef_[0], np.cumsum([block.shape[1] for block in blocks]))
    share = model.intercept_[0] / len(scores)
    return [(at, share + basis(at, at) @ own) for at, own in zip(knots, slopes, strict=False)]


def _along(x: Floats, knots: Floats, values: Floats) -> Floats:
    positions, shares = locate(knots, x, "linear", 1)
    return (1 - shares) * values[positions] + shares * values.take(positions + 1, mode="clip")


def _chances(log_odds: Floats) -> Floats:
    """Never quite 0 or 1, so that no response has an infinite log score."""
    return expit(log_odds).clip(LEVELS[0], LEVELS[-1])
