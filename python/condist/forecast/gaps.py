"""What a missing covariate does to a forecast. See ``docs/methods.md``.

A column with many gaps at the fit has shown what a gap means. For any other, the value is drawn
several times from a Gaussian copula of the columns, as in multiple imputation (Rubin, 1987).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from condist._typing import Floats, Integers, Table
from condist.data import Dataset, Schema
from condist.forecast.level import Outlook
from condist.storage import Record

#: The draws of a missing value, as normal scores. A column's quantiles are kept at the same ones.
_SCORES = ndtri((np.arange(16) + 0.5) / 16)
_SCORES /= _SCORES.std()
#: So many gaps at the fit are trusted fully. With more columns than this, no correlations are kept.
_MANY = 100
#: These rows fix a correlation to about 0.02.
_PROBES = 2048
#: A difference is clear at this many standard errors.
_CLEAR = 3

type Mask = NDArray[np.bool_]
#: From rows, as a matrix, to the centres of their forecasts.
type Centres = Callable[[Floats], Floats]


@dataclass(frozen=True, repr=False, eq=False)
class Gaps(Record, kind="gaps"):
    #: The numeric columns, the quantiles of each, and the correlations of their normal scores.
    columns: Integers
    quantiles: Floats
    correlations: NDArray[np.float32] | None
    #: For each column of X, how far its gaps at the fit are trusted, from 0 to 1, and the variance
    #: of their rows' errors over that of all rows.
    trust: Floats
    inflations: Floats

    @classmethod
    def fit(
        cls, data: Dataset, centres: Centres | None, errors: Callable[[], tuple[Floats, Floats]]
    ) -> Self | None:
        """``errors`` gives the rows' residuals and spreads, on the scale of the ``centres``.

        A model without such a scale passes None. The result is None if no value may be missing.
        """
        if (schema := data.schema).missing != "indicate":
            return None
        is_gap, ones = schema.marked_gaps(data.matrix), np.ones(schema.width)
        counts = data.counts @ is_gap if is_gap.any() else 0 * ones
        gaps = cls(*cls._copula(data, is_gap), np.minimum(counts / _MANY, 1), ones)
        if centres is None or not counts.any():
            return gaps
        residuals, spreads = errors()
        spreads = np.maximum(spreads, 1e-150)

        # Fewer gaps are trusted too, if their rows clearly differ from what imputing predicts.
        is_few = is_gap & (counts < _MANY)
        drawn = replace(gaps, trust=0 * ones)._of(schema, is_few, data.matrix, centres)
        scores = (residuals - drawn.shifts) / np.hypot(spreads, np.sqrt(drawn.variances))
        squares = np.square((data.counts * scores.clip(-1e100, 1e100)) @ is_few) / counts.clip(1)
        evidence = (1 - _CLEAR**2 / squares.clip(_CLEAR**2)) * (1 - 1 / counts.clip(1))
        inflations = _inflations(data, is_gap, np.abs(residuals) / spreads)
        return replace(gaps, trust=np.maximum(gaps.trust, evidence), inflations=inflations)

    @staticmethod
    def _copula(data: Dataset, is_gap: Mask) -> tuple[Integers, Floats, NDArray[np.float32] | None]:
        schema = data.schema
        columns = np.flatnonzero(_may_be_drawn(schema) & ~_are_categories(schema))
        some = slice(None, None, 1 + len(data) // _PROBES)
        table, weights = data.matrix[some][:, columns], data.row_weights[some]
        masses = weights[:, None] * ~is_gap[some][:, columns] + 1e-300
        levels = ndtr(_SCORES)
        quantiles = np.quantile(table, levels, 0, method="inverted_cdf", weights=masses).T
        correlations = None
        if 1 < len(columns) <= _MANY:
            scores = _scores(table, quantiles) * ~is_gap[some][:, columns]
            # A row for each column, of independent scores, keeps the matrix invertible.
            products = scores.T @ (scores * weights[:, None]) + np.eye(len(columns))
            spreads = np.sqrt(np.diag(products))
            correlations = (products / np.outer(spreads, spreads)).astype(np.float32)
        return columns, quantiles, correlations

    def outlook(self, schema: Schema, X: Table, matrix: Floats, centres: Centres) -> Outlook | None:
        """How the rows' ``centres`` move, and what variance they gain. None without any gap."""
        is_gap = schema.gaps_in(X, matrix)
        return self._of(schema, is_gap, matrix, centres) if is_gap.any() else None

    def _of(self, schema: Schema, is_gap: Mask, matrix: Floats, centres: Centres) -> Outlook:
        rows = np.flatnonzero((is_gap := is_gap & _may_be_drawn(schema)).any(axis=1))
        shifts, variances = np.zeros((2, len(matrix)))
        found, is_gap = Outlook(shifts, variances, np.ones(len(matrix))), is_gap[rows]
        # The rows that lacked one column often lacked others, so their inflations do not add up.
        found.shares[rows] = np.where(is_gap, 1 + self.trust * (self.inflations - 1), 0).max(axis=1)
        is_drawn = is_gap & (self.trust < 1)
        doubts = np.where(is_drawn, 1 - self.trust, 0).max(axis=1)
        rows, is_drawn, doubts = rows[doubts > 0], is_drawn[doubts > 0], doubts[doubts > 0]
        if len(rows):
            step = max(_PROBES * _MANY // matrix.shape[1], 1)
            parts = (slice(first, first + step) for first in range(0, len(rows), step))
            tables = (self._drawn(schema, matrix[rows[part]], is_drawn[part]) for part in parts)
            own, *drawn = np.hstack(
                [centres(t.reshape(-1, t.shape[2])).reshape(t.shape[:2]) for t in tables]
            )
            # With its draws side by side, a row's sums do not depend on the other rows.
            by_row = np.column_stack(drawn)
            found.shifts[rows] = doubts * (by_row.mean(axis=1) - own)
            found.variances[rows] = doubts * by_row.var(axis=1)
        return found

    def _drawn(self, schema: Schema, matrix: Floats, is_drawn: Mask) -> Floats:
        """The matrix as it is, and then once for each draw."""
        tables, rng = np.repeat(matrix[None], 1 + len(_SCORES), axis=0), np.random.default_rng(0)
        # A Latin hypercube, which is the same for every row.
        draws = rng.permuted(np.tile(_SCORES, (schema.width, 1)), axis=1).T
        for j in np.flatnonzero(is_drawn.any(axis=0) & _are_categories(schema)):
            shares = np.array(schema.typical[j])
            shares[matrix[is_drawn[:, j], j].astype(np.intp)[0] :] = 0
            codes = np.cumsum(shares / (shares.sum() or 1)).searchsorted(ndtr(draws[:, j]))
            tables[1:, is_drawn[:, j], j] = codes[:, None]

        is_known = ~(is_drawn | schema.marked_gaps(matrix))[:, self.columns]
        scores = _scores(matrix[:, self.columns], self.quantiles)
        patterns, owners = np.unique(
            np.c_[is_known, is_drawn[:, self.columns]], axis=0, return_inverse=True
        )
        for k, pattern in enumerate(patterns):
            rows, (known, wanted) = (
                np.flatnonzero(owners == k),
                map(np.flatnonzero, np.split(pattern, 2)),
            )
            own = draws[:, None, self.columns[wanted]]
            if self.correlations is not None and len(wanted):
                table = self.correlations.astype(float)
                slopes = np.linalg.solve(table[np.ix_(known, known)], table[np.ix_(known, wanted)])
                left = table[np.ix_(wanted, wanted)] - table[np.ix_(wanted, known)] @ slopes
                root = np.linalg.cholesky(left + 1e-5 * np.eye(len(left)))
                own = np.einsum("ij,jk->ik", scores[np.ix_(rows, known)], slopes) + own @ root.T
            for place, j in enumerate(wanted):
                tables[1:, rows, self.columns[j]] = np.interp(
                    own[..., place], _SCORES, self.quantiles[j]
                )
        tables[1:, :, schema.width : schema.width + len(schema.gaps)] *= ~is_drawn[
            :, list(schema.gaps)
        ]
        return tables


def _inflations(data: Dataset, is_gap: Mask, sizes: Floats) -> Floats:
    """The largest errors are drawn in, so that no outlier decides."""
    found, weights, is_seen = np.ones(is_gap.shape[1]), data.row_weights, is_gap.any(axis=0)
    limit = np.quantile(sizes, ndtr(_SCORES[-1]), method="inverted_cdf", weights=weights)
    if limit > 0:
        squares, own = np.square(np.minimum(sizes, 2 * limit) / limit), is_gap[:, is_seen]
        found[is_seen] = weights * squares @ own / (weights @ own) / data.mean(squares)
    return found


def _scores(table: Floats, quantiles: Floats) -> Floats:
    """Normal scores. A tie gets the middle of its range."""
    scores = np.empty(table.shape)
    for j, knots in enumerate(quantiles / 2):
        x = table[:, j] / 2
        scores[:, j] = (
            np.interp(x, knots, _SCORES) + np.interp(-x, -knots[::-1], _SCORES[::-1])
        ) / 2
    return np.nan_to_num(scores).clip(_SCORES[0], _SCORES[-1])


def _are_categories(schema: Schema) -> Mask:
    return np.array([known is not None for known in schema.levels[: schema.width]], bool)


def _may_be_drawn(schema: Schema) -> Mask:
    """The time and the units of a panel have a model of their own."""
    found, clock = np.array(schema.kinds[: schema.width]) != "unused", schema.clock
    kept = (*schema.complete, *((clock.column, *clock.series) if clock else ()))
    found[[j for j in kept if j is not None]] = False
    return found
