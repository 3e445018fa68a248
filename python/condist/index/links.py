"""Links: from an index to the distribution of the response."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from condist._blas import serial_blas
from condist._threads import thread_count
from condist._typing import Floats, Integers
from condist._workers import Workers
from condist.calibration.link import CalibratedLink, calibrate
from condist.calibration.values import UNBOUNDED, Bounds
from condist.data import Dataset
from condist.distributions import Distributions
from condist.distributions.interpolation import interpolate
from condist.distributions.isotonic_fit import IsotonicFit
from condist.distributions.partial import PartialOrderLink
from condist.index.model import ColumnIndex, IndexFit
from condist.sampling.folds import FOLDS, make_folds
from condist.sampling.subsamples import thinned
from condist.storage import Record


class Link(Protocol):
    def forecast(self, z: Floats, matrix: Floats, rule: str, n_jobs: int | None) -> Distributions:
        """The distributions of rows with the index ``z``. ``rule`` is the interpolation."""


@dataclass(frozen=True, repr=False, eq=False)
class IsotonicLink(Record, kind="isotonic_link"):
    """Equations (4) and (5)."""

    fit: IsotonicFit
    #: Whether the weights count copies of rows.
    is_frequency: bool = False
    #: The degrees of freedom that the index has spent on these rows.
    freedom: float = 0.0

    @classmethod
    def of(cls, fit: IndexFit[Any], n_jobs: int | None) -> Self:
        data = fit.data
        isotonic = IsotonicFit.of(fit.held_out, data.target, data.weights, n_jobs)
        return cls(isotonic, data.is_frequency, fit.freedom)

    def forecast(self, z: Floats, matrix: Floats, rule: str, n_jobs: int | None) -> Distributions:
        return interpolate(self.fit, z, rule)

    @cached_property
    def calibrated(self) -> CalibratedLink:
        fit = self.fit
        weights = None if fit.weights is None else fit.weights[fit.order]
        kind = "frequency" if self.is_frequency else "relative"
        data = Dataset.read(fit.index[:, None], fit.y[fit.order], weights, weight_type=kind)
        return calibrated_link(
            IndexFit(ColumnIndex(1), data, fit.index, None, self.freedom), fit.n_jobs, False
        )


@dataclass(frozen=True, repr=False, eq=False)
class OrderLink(Record, kind="order_link"):
    """The isotonic fit under a partial order."""

    fit: PartialOrderLink
    #: The group of each of the fit's responses.
    groups: Integers | None = None

    @classmethod
    def of(cls, fit: IndexFit[Any], n_jobs: int | None) -> Self:
        data = fit.data.take(order := np.argsort(fit.data.target, stable=True))
        own = PartialOrderLink.of(fit.held_out[order], data.target, data.row_weights, n_jobs)
        return cls(own, data.groups)

    def forecast(self, z: Floats, matrix: Floats, rule: str, n_jobs: int | None) -> Distributions:
        return self.fit.forecast(z, matrix, rule, n_jobs)

    @cached_property
    def calibrated(self) -> Link:
        """The fit's mean is an index, whose held-out values can be calibrated like any other."""
        fit = self.fit
        data = Dataset.read(fit.points[fit.owners], fit.y, fit.weights, groups=self.groups)
        data, folds = make_folds(data, FOLDS, np.random.default_rng(0))

        def means(k: int) -> tuple[None, Floats]:
            seen, new = (
                data.take(np.flatnonzero((folds != k) | ~folds.any())),
                data.matrix[folds == k],
            )
            part = PartialOrderLink.of(seen.matrix, seen.target, seen.row_weights, 1)
            return None, part.forecast(new, new, "linear", 1).mean()

        held_out = Workers(1).cross_fit(means, folds, "")[1]
        return _OfMeans(
            self, calibrated_link(IndexFit(ColumnIndex(1), data, held_out, folds), 1, False)
        )


class _OfMeans(NamedTuple):
    first: Link
    second: Link

    def forecast(self, z: Floats, matrix: Floats, rule: str, n_jobs: int | None) -> Distributions:
        means = self.first.forecast(z, matrix, rule, n_jobs).mean()
        return self.second.forecast(means, matrix, rule, n_jobs)


def calibrated_link(
    fit: IndexFit[Any], n_jobs: int | None, follows_columns: bool, support: Bounds = UNBOUNDED
) -> CalibratedLink:
    data, folds, workers = fit.data, fit.folds, Workers(thread_count(n_jobs))
    rng, data = np.random.default_rng(0), thinned(replace(data, rows=np.arange(len(data))))
    if folds is None:
        data, own = make_folds(data, FOLDS, rng)
    else:
        own = np.unique(folds[data.rows], return_inverse=True)[1]
    with serial_blas():
        z = fit.held_out[data.rows]
        return calibrate(
            data,
            z,
            own,
            workers,
            rng,
            fit.freedom,
            follows_columns=follows_columns,
            support=support,
        )
