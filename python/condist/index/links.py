"""Links: from an index to the distribution of the response."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np

from condist._blas import serial_blas
from condist._threads import thread_count
from condist._typing import Floats, Table
from condist._workers import Workers
from condist.calibration.drift import Drift, sample_of
from condist.calibration.link import CalibratedLink, calibrate
from condist.calibration.response import latent_residuals
from condist.data import Dataset
from condist.distributions import Distributions
from condist.distributions.interpolation import interpolate
from condist.distributions.isotonic_fit import IsotonicFit
from condist.index.model import ColumnIndex, Index, IndexFit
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

    @classmethod
    def of(cls, data: Dataset, z: Floats, n_jobs: int | None) -> Self:
        return cls(IsotonicFit.of(z, data.target, data.weights, n_jobs), data.is_frequency)

    def forecast(self, z: Floats, matrix: Floats, rule: str, n_jobs: int | None) -> Distributions:
        return interpolate(self.fit, z, rule)

    @cached_property
    def calibrated(self) -> CalibratedLink:
        fit = self.fit
        weights = None if fit.weights is None else fit.weights[fit.order]
        kind = "frequency" if self.is_frequency else "relative"
        data = Dataset.read(fit.index[:, None], fit.y[fit.order], weights, weight_type=kind)
        return calibrated_link(IndexFit(ColumnIndex(1), data, fit.index), fit.n_jobs, False)


def calibrated_link(
    fit: IndexFit[Any], n_jobs: int | None, follows_columns: bool
) -> CalibratedLink:
    data, folds, workers = fit.data, fit.folds, Workers(thread_count(n_jobs))
    rng, data = np.random.default_rng(0), thinned(replace(data, rows=np.arange(len(data))))
    if folds is None:
        data, own = make_folds(data, FOLDS, rng)
    else:
        own = np.unique(folds[data.rows], return_inverse=True)[1]
    with serial_blas():
        z = fit.held_out[data.rows]
        return calibrate(data, z, own, workers, rng, fit.freedom, follows_columns=follows_columns)


def drift_of[IndexType: Index](
    X: Table, data: Dataset, fit: IndexFit[IndexType], link: CalibratedLink, n_jobs: int | None
) -> Drift | None:
    """The drift on the link's latent scale, if ``data``, which is some rows of X, is a series."""

    def residuals(rows: Dataset, z: Floats) -> Floats:
        return latent_residuals(link.forecast(z, rows.matrix, "linear", n_jobs), rows.target)

    def of_fit(rows: Dataset) -> Floats:
        return residuals(rows, fit.index.of_rows(X, rows, thread_count(n_jobs)))

    with serial_blas():
        if (drift := Drift.fit(data, of_fit)) is None:
            return None
        held = sample_of(replace(fit.data, rows=np.arange(len(fit.data))))
        is_held = drift.clock.column is None or fit.index.reads_matrix
        return drift.beside(held, residuals(held, fit.held_out[held.rows]), is_held)
