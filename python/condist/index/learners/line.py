"""A ridge regression on the columns as they are, which follows them into their tails."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import isotonic_regression

from condist._typing import Floats, Integers
from condist.calibration.centre import CentreSmoother, tabulated
from condist.data.outliers import WILD_SHARE, inner_range
from condist.storage import Record

_MOST_ROWS = 30_000
_PENALTIES = 10.0 ** np.arange(-5, 2)


@dataclass(frozen=True, repr=False, eq=False)
class Line(Record, kind="line"):
    """A linear prediction of y, mapped by a broken line to the scale of the other learners."""

    #: The columns are held to these limits, and scaled by them.
    lows: Floats
    highs: Floats
    coefficients: Floats
    knots: Floats
    values: Floats

    @classmethod
    def cross_fit(
        cls, columns: Floats, y: Floats, target: Floats, weights: Floats, folds: Integers
    ) -> tuple[Self, Floats]:
        """The line, and each row's value on the line of the other folds."""
        some = slice(None, None, 1 + len(y) // _MOST_ROWS)
        table, shares = (
            np.column_stack([columns[some], y[some]]),
            weights[some] / weights[some].sum(),
        )
        lows, highs = np.transpose([inner_range(column, shares, WILD_SHARE) for column in table.T])
        # A trend goes on for a while beyond the training range.
        reach = highs / 2 - lows / 2
        with np.errstate(over="ignore"):
            lows, highs = np.nan_to_num([lows - reach, highs + reach])
        scaled = _scaled(table, lows, highs)
        means = shares @ scaled
        scaled = (scaled - means) * np.sqrt(shares)[:, None]
        slopes = _ridge_on_folds(scaled[:, :-1], scaled[:, -1], folds[some], folds.max() + 1)
        centred = _scaled(columns, lows[:-1], highs[:-1]) - means[:-1]
        z = np.einsum("ij,ij->i", centred, slopes[folds])
        curve = CentreSmoother(z[some], folds[some]).fit(target[some], weights[some]).curve
        knots, values = tabulated(curve, z[some])
        slopes, values = slopes.mean(axis=0), isotonic_regression(values).x
        line = cls(lows[:-1], highs[:-1], slopes, knots + means[:-1] @ slopes, values)
        return line, np.interp(z, knots, values)

    def predict(self, columns: Floats) -> Floats:
        z = np.einsum("ij,j->i", _scaled(columns, self.lows, self.highs), self.coefficients)
        return np.interp(z, self.knots, self.values)


def _ridge_on_folds(design: Floats, y: Floats, folds: Integers, count: int) -> Floats:
    """For each fold, the slopes of the other folds under the penalty that predicts them best."""
    lengths = np.sqrt(np.square(design).sum(axis=0) + 1e-12)
    design, basis = design / lengths, None
    if design.shape[1] > len(design):
        # The slopes lie in the span of the rows.
        basis, coordinates = np.linalg.qr(design.T)
        design = coordinates.T
    table = np.column_stack([design, y])
    own = np.array([(part := table[folds == k]).T @ part for k in range(count)])
    others, identity = own.sum(axis=0) - own, np.eye(design.shape[1])
    fits = (
        np.linalg.solve(others[:, :-1, :-1] + p * identity, others[:, :-1, -1:]) for p in _PENALTIES
    )
    best = min(fits, key=lambda b: np.sum(b * (own[:, :-1, :-1] @ b - 2 * own[:, :-1, -1:])))[
        ..., 0
    ]
    return (best if basis is None else best @ basis.T) / lengths


def _scaled(columns: Floats, lows: Floats, highs: Floats) -> Floats:
    widths = highs / 2 - lows / 2
    return np.ascontiguousarray(
        (columns.clip(lows, highs) / 2 - lows / 2) / np.where(widths > 0, widths, 1)
    )
