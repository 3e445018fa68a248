"""An index model is an index z = g(x), composed with a link from z to the response."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.stats import rankdata

from condist._typing import Floats, Integers, Table
from condist.data import Dataset, Schema
from condist.data.censoring import KaplanMeier, is_survival
from condist.data.clock import Clock
from condist.forecast.gaps import Gaps
from condist.forecast.level import Level
from condist.storage import Record


class Index(Record, ABC):
    @abstractmethod
    def __call__(self, X: Table, matrix: Floats, schema: Schema, threads: int) -> Floats:
        """The index of the rows of X, which ``schema`` has read as ``matrix``."""

    @property
    def reads_matrix(self) -> bool:
        """Whether it reads only the matrix, and not X."""
        return True

    def of_rows(self, X: Table, data: Dataset, threads: int = 1) -> Floats:
        """The index of ``data``, which is some rows of X."""
        return self(None, data.matrix, data.schema, threads)


@dataclass(frozen=True, repr=False, eq=False)
class IndexModel[IndexType: Index, LinkType](Record, kind="index_model"):
    schema: Schema
    index: IndexType
    link: LinkType
    #: If the rows were a series.
    level: Level | None = None
    #: Where the rows had their times. It outlasts a calibration on too few for a level.
    clock: Clock | None = None
    #: Whether the fit was given groups.
    is_grouped: bool = False
    #: What the fit decided by itself, in sentences.
    notes: tuple[str, ...] = ()
    base: Base | None = None
    #: For an uncalibrated model of a series or of groups, the calibrated one.
    intervals: IndexModel[IndexType, LinkType] | None = None
    gaps: Gaps | None = None


@dataclass(frozen=True, repr=False, eq=False)
class Base(Record, kind="base"):
    """An index of the response less its lasting level, and a broken line to the latent scale."""

    index: Index
    knots: Floats
    centres: Floats


@dataclass(frozen=True)
class IndexFit[IndexType: Index]:
    """An index, and the rows on which to fit its link."""

    index: IndexType
    data: Dataset
    #: Each row's index, by a fit that has spent at most `freedom` degrees on these rows.
    held_out: Floats
    folds: Integers | None = None
    freedom: float = 0.0
    notes: tuple[str, ...] = ()

    def take(self, rows: Integers) -> Self:
        folds = None if self.folds is None else np.unique(self.folds[rows], return_inverse=True)[1]
        return replace(self, data=self.data.take(rows), held_out=self.held_out[rows], folds=folds)


@dataclass(frozen=True)
class ColumnIndex(Index, kind="column_index"):
    """One covariate, negated if the response falls with it."""

    sign: float
    #: The index of a missing value, if the fit had any.
    of_missing: float | None = None
    column: int = 0

    @classmethod
    def fit(cls, data: Dataset, sign: float, column: int = 0) -> Self:
        """Rows without a value go where the others' responses have the same mean rank."""
        if not (is_gap := data.schema.marked_gaps(data.matrix)[:, column]).any():
            return cls(sign, None, column)
        z, weights, ranks = sign * data.matrix[:, column], data.row_weights, _ranks(data)
        knots, places = np.unique(z[~is_gap], return_inverse=True)
        totals, sums = (np.bincount(places, w[~is_gap]) for w in (weights, weights * ranks))
        means = isotonic_regression(sums / totals, weights=totals).x
        gaps = np.abs(means - np.average(ranks[is_gap], weights=weights[is_gap]))
        nearest = knots[gaps == gaps.min()]
        return cls(sign, float(nearest[len(nearest) // 2]), column)

    def __call__(self, X: Table, matrix: Floats, schema: Schema, threads: int) -> Floats:
        z, shares = matrix[:, self.column], np.array(schema.typical[self.column])
        if levels := schema.levels[self.column]:
            z = np.where(z == len(levels), np.arange(len(levels)) @ shares, z)
        if self.of_missing is None:
            return self.sign * z
        return np.where(schema.marked_gaps(matrix)[:, self.column], self.of_missing, self.sign * z)


def _ranks(data: Dataset) -> Floats:
    if not is_survival(y := data.target):
        return rankdata(y)
    return KaplanMeier.of(y["stop"], y["event"], data.row_weights).expected_levels(y["event"])
