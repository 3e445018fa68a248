"""Gives a calibrated index model the level of its series."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from condist._blas import serial_blas
from condist._threads import thread_count
from condist._typing import Floats, Integers, Table
from condist.calibration.centre import fit_centre
from condist.calibration.link import CalibratedLink
from condist.calibration.response import latent_residuals
from condist.data import Dataset
from condist.distributions.curves import QuantileDistributions
from condist.forecast.level import Latent, Level
from condist.index.model import Base, Index, IndexFit, IndexModel
from condist.sampling.folds import stretch_folds
from condist.sampling.times import has_level

#: From rows, their responses on the latent scale, and folds, to an index and its held-out values.
type Learn = Callable[[Dataset, Floats, Integers], tuple[Index, Floats]]


def with_level(
    model: IndexModel[Any, Any],
    X: Table,
    fit: IndexFit[Any],
    n_jobs: int | None,
    learn: Learn | None,
) -> IndexModel[Any, Any]:
    """A learner would take the date for the season, so ``learn`` gives it a base of its own.

    Any other index is its own base, with the time held at its end.
    """
    link, threads = model.link, thread_count(n_jobs)
    if not (isinstance(link, CalibratedLink) and has_level(fit.data)):
        return model
    if link.hurdle is not None:
        # Its atom, such as a closed day, says nothing of the level.
        fit = fit.take(np.flatnonzero(fit.data.target != link.hurdle.atom))
    if not has_level(data := fit.data):
        return model
    level = Level.of(data)
    with serial_blas():
        own = link.forecast(fit.held_out, data.matrix, "linear", n_jobs)
        centres, base = own.latent_centres(), None
        values, at_end = centres + latent_residuals(own, data.target), level.for_base(data.matrix)
        if learn is None:
            z = fit.index.of_rows(X, replace(data, matrix=at_end), threads)
            z += fit.held_out - fit.index.of_rows(X, data, threads)
            bases = link.forecast(z, at_end, "linear", n_jobs).latent_centres()
        else:
            steady, folds = (
                values - level.lasting(data, values),
                stretch_folds(data, fit.folds),
            )
            rows = replace(data, matrix=at_end, target=link.scale.at(steady))
            index, z = learn(rows, steady, folds)
            curve = fit_centre(
                (z - z.mean()) / (z.std() or 1), (steady, steady), data.row_weights, folds
            )
            base = Base(index, z.mean() + (z.std() or 1) * curve.knots, curve.centres)
            bases = steady - curve.values
        level = level.fitted(data, Latent(values, centres, own.latent_spreads(), bases))
    return replace(model, level=level, base=base, clock=level.clock)


def followed(
    model: IndexModel[Any, Any], level: Level, X: Table, matrix: Floats, n_jobs: int | None
) -> QuantileDistributions:
    """The forecasts of some rows of X, which the schema has read as ``matrix``."""
    own = _own(model, X, level.clock.held(matrix), n_jobs)
    bases = bases_of(model, X, level.for_base(matrix), n_jobs)
    return level.moved(
        own, level.outlook(level.times(X, matrix), matrix, own.latent_centres(), bases)
    )


def bases_of(model: IndexModel[Any, Any], X: Table, rows: Floats, n_jobs: int | None) -> Floats:
    """The centres without the effect of time, of ``rows`` from `Level.for_base`."""
    if (base := model.base) is None:
        return _own(model, X, rows, n_jobs).latent_centres()
    z = base.index(X, rows, model.schema, thread_count(n_jobs))
    return np.interp(z, base.knots, base.centres)


def _own(
    model: IndexModel[Any, Any], X: Table, rows: Floats, n_jobs: int | None
) -> QuantileDistributions:
    z = model.index(X, rows, model.schema, thread_count(n_jobs))
    return model.link.forecast(z, rows, "linear", n_jobs)
