"""The link from an index to a censored response."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from condist._threads import thread_count
from condist._typing import Floats, Integers, Table
from condist.data import Dataset
from condist.data.clusters import equal_rows
from condist.data.tables import take_rows
from condist.distributions import Distributions
from condist.distributions.interpolation import locate
from condist.distributions.survival import SurvivalDistributions
from condist.distributions.survival_fit import SurvivalFit
from condist.index.model import Index
from condist.storage import Record


@dataclass(frozen=True, repr=False, eq=False)
class SurvivalLink(Record, kind="survival_link"):
    """Survival IDR, and equation (5) between its knots."""

    fit: SurvivalFit

    @classmethod
    def of(cls, data: Dataset, z: Floats, n_jobs: int | None, *, is_smooth: bool) -> Self:
        stop, event = data.target["stop"], data.target["event"]
        return cls(SurvivalFit.of(z, stop, event, data.row_weights, n_jobs, is_smooth=is_smooth))

    def forecast(self, z: Floats, matrix: Floats, rule: str, n_jobs: int | None) -> Distributions:
        return SurvivalDistributions(
            self.fit, *locate(self.fit.knots, z, rule, thread_count(n_jobs))
        )


def index_of_all(
    observed: Dataset, X: Table, index: Index, used: Dataset, held_out: Floats, threads: int
) -> Floats:
    """The index of each observed row: held out if it is in ``used``, and else as a new row."""
    rows = np.arange(len(observed)) if observed.rows is None else observed.rows
    z = index(
        X if observed.rows is None else take_rows(X, rows),
        observed.matrix,
        observed.schema,
        threads,
    )
    places = np.arange(len(used)) if used.rows is None else rows.searchsorted(used.rows)
    # The folds merge the copies of a row, and may then share its count among them.
    labels: Integers = np.arange(len(observed))
    if observed.is_frequency:
        labels = equal_rows(
            np.c_[np.minimum(observed.target["stop"], used.target.max()), observed.matrix]
        )
    counts, sums = (np.bincount(labels[places], v, len(z))[labels] for v in (None, held_out))
    return np.divide(sums, counts, out=z, where=counts > 0)
