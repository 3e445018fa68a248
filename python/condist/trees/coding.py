"""Learns the features of a table, so that none gives a held-out row's target away."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from condist._typing import Floats, Integers
from condist.data import Dataset
from condist.trees.features import Features

#: A column with more categories is coded by their mean targets, and not by indicators.
MOST_INDICATORS = 12
_FEW_ROWS = 10
#: The ranks at a numeric column's knots.
_LEVELS = np.r_[0, 0.01, np.arange(1, 8) / 8, 0.99, 1]


@dataclass(frozen=True)
class Coding:
    """The features of the training rows."""

    features: Features
    #: What each feature is: a "number", an "indicator", a category's "mean" target or the
    #: "evidence" for that, or a "code", which numbers the categories from the most frequent.
    roles: NDArray[np.str_]
    table: Floats
    folds: Integers
    #: By the position of a mean: each row's category, each fold's sums, and the prior's weight.
    tallies: dict[int, tuple[Integers, Floats, float]]

    @classmethod
    def of(
        cls,
        data: Dataset,
        target: Floats,
        weights: Floats,
        folds: Integers,
        of_errors: bool = False,
    ) -> Self:
        """The features ``of_errors`` suit randomised trees: numbers are ranks, and no codes.

        The few rows of a category then get no mean, since their errors give one another away.
        """
        knots, values, roles, tallies = list[Any](), list[Floats](), list[str](), {}
        schema = data.schema
        for column, levels, shares in zip(
            data.matrix.T, schema.levels, schema.typical, strict=True
        ):
            at, value = _evened(column, not of_errors)
            if levels is None:
                knots, values, roles = [*knots, at], [*values, value[:, None]], [*roles, "number"]
                continue
            codes, count = column.astype(np.intp), len(levels)
            sizes = np.bincount(codes, minlength=count + 1)
            if count > MOST_INDICATORS:
                sums, prior = _tally(codes, count + 1, target, weights, folds)
                sums[:, of_errors & (sizes < _FEW_ROWS), 0] = 0
                tallies[len(roles)] = codes, sums, prior
                value, own = _shrunk_means(sums.sum(axis=0), prior), ["mean", "evidence"]
            else:
                value = 2 * np.eye(count) if count > 2 else np.resize(value, (count, 1))
                value = np.vstack([value, np.asarray(shares) @ value])
                own = ["indicator"] * count if count > 2 else ["number"]
            if count > 2 and not of_errors:
                order = np.argsort(-sizes, kind="stable")
                value, own = np.column_stack([value, order.argsort()]), [*own, "code"]
            knots, values, roles = [*knots, None], [*values, value], roles + own
        features = Features(knots, values)
        return cls(features, np.array(roles), features(data.matrix), folds, tallies)

    def having(self, *roles: str) -> Integers:
        return np.flatnonzero(np.isin(self.roles, roles))

    def without(self, fold: int | None, rows: Integers | slice = slice(None)) -> Floats:
        """The features of some rows, which rest neither on their own fold nor on this one."""
        table, folds = self.table[rows].copy(), self.folds[rows]
        for j, (codes, sums, prior) in self.tallies.items():
            others = sums.copy()
            others[[] if fold is None else fold] = 0
            table[:, j : j + 2] = _shrunk_means(others.sum(axis=0) - others, prior)[
                folds, codes[rows]
            ]
        return table


def _evened(column: Floats, own_share: float) -> tuple[Floats, Floats]:
    """A broken line along the column's ranks and a share of itself, which draws in outliers."""
    knots, places = np.unique(np.quantile(column, _LEVELS, method="nearest"), return_inverse=True)
    if len(knots) == 1:
        return knots, np.zeros(1)
    # Exactly rescaled, so that no difference overflows.
    cells, at = (np.ldexp(v, -np.frexp(np.abs(knots).max())[1]) for v in (column, knots))

    def standardised(values: Floats) -> Floats:
        mapped = np.interp(cells, at, values)
        return (values - mapped.mean()) / mapped.std()

    ranks = np.bincount(places, _LEVELS) / np.bincount(places)
    own = standardised(np.tanh(standardised(at) / 4))
    return knots, standardised(standardised(ranks) + own_share * own)


def _tally(
    codes: Integers, count: int, target: Floats, weights: Floats, folds: Integers
) -> tuple[Floats, float]:
    """By fold and category, the sums of the weighted targets and of the weights.

    The prior weighs the variance within categories over that between them (Buhlmann, 1967). So a
    shrunk mean is the expected target, however many rows it rests on.
    """
    cells, size = folds * count + codes, (folds.max() + 1) * count
    flat = np.column_stack([np.bincount(cells, v, size) for v in (weights * target, weights)])
    totals, masses = (sums := flat.reshape(-1, count, 2)).sum(axis=0).T
    explained, seen = np.sum(totals**2 / (masses + 1e-300)), np.count_nonzero(masses)
    # One imagined row of the target's own variance, which is 1, serves where no category repeats.
    within = (weights @ target**2 - explained + 1) / (len(codes) - seen + 1)
    return sums, float(within * len(codes) / max(explained - seen * within, within))


def _shrunk_means(sums: Floats, prior: float) -> Floats:
    """The mean target, and the share of it that the rows and not the prior decide."""
    return sums / (sums[..., 1:] + prior)
