"""The link from an index to a censored response."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from condist._threads import thread_count
from condist._typing import Floats, Integers, Table
from condist.data import Dataset
from condist.distributions import Distributions
from condist.distributions.interpolation import locate
from condist.distributions.survival import SurvivalDistributions
from condist.distributions.survival_fit import SurvivalFit
from condist.index.model import Index, IndexFit
from condist.sampling.copies import equal_rows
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


def rows_for_link[IndexType: Index](
    observed: Dataset,
    data: Dataset,
    X: Table,
    fit: IndexFit[IndexType],
    threads: int,
) -> IndexFit[IndexType]:
    """A ``fit`` to ``data``, with the rows on which to fit its link.

    If ``data`` was made from censored rows, these are the ``observed`` ones, and the rows that it
    left out join them. The index has not seen those either.
    """
    if data is observed:
        return fit
    index, held, held_out = fit.index, fit.data, fit.held_out
    rows = np.arange(len(observed)) if observed.rows is None else observed.rows
    z = index.of_rows(X, observed, threads)
    # The folds merge the copies of a row, and may then share its count among them.
    labels: Integers = np.arange(len(observed))
    if observed.is_frequency:
        stop = np.minimum(observed.target["stop"], data.target.max())
        labels = equal_rows(np.c_[stop, observed.matrix])
    places = np.zeros(rows[-1] + 1, np.intp)
    places[rows] = np.arange(len(rows))
    counts, sums = (
        np.bincount(labels[places[held.rows]], v, len(z))[labels] for v in (None, held_out)
    )
    np.divide(sums, counts, out=z, where=counts > 0)
    # If only a share of the rows was held out, the others must count with that share too.
    seen = places[data.rows]
    if (is_held := counts[seen] > 0).all():
        return IndexFit(index, observed, z)
    shares = np.full(len(z), np.average(is_held, weights=observed.row_weights[seen]))
    shares[seen] = is_held
    kept = np.flatnonzero(shares)
    return IndexFit(index, observed.take(kept, shares[kept]), z[kept])
