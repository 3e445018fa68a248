"""Gives a calibrated index model the uncertainty of its missing covariates."""

from dataclasses import replace
from typing import Any

import numpy as np

from condist._threads import thread_count
from condist._typing import Floats, Table
from condist.calibration.link import CalibratedLink
from condist.calibration.response import latent_residuals
from condist.data.censoring import is_survival
from condist.distributions import Distributions
from condist.distributions.curves import QuantileDistributions
from condist.distributions.hurdle import HurdleDistributions
from condist.forecast.gaps import Gaps
from condist.index.model import IndexFit, IndexModel


def gaps_of(fit: IndexFit[Any], link: object, n_jobs: int | None) -> Gaps | None:
    data = fit.data
    if is_survival(data.target) or not fit.index.reads_matrix:
        return None
    if not isinstance(link, CalibratedLink):
        return Gaps.fit(data, None)

    def errors() -> Floats:
        own = link.forecast(fit.held_out, data.matrix, "linear", n_jobs)
        return latent_residuals(own, data.target) / np.maximum(own.latent_spreads(), 1e-12)

    return Gaps.fit(data, errors)


def widened(
    forecast: Distributions,
    model: IndexModel[Any, Any],
    X: Table,
    matrix: Floats,
    n_jobs: int | None,
) -> Distributions:
    """The forecasts of X, allowing for its missing values. Step functions stay as they are."""
    if model.gaps is None or not isinstance(forecast, QuantileDistributions):
        return forecast

    def at(rows: Floats) -> Any:
        rows = rows if model.clock is None else model.clock.held(rows)
        z = model.index(None, rows, model.schema, thread_count(n_jobs))
        return model.link.forecast(z, rows, "linear", n_jobs)

    outlook = model.gaps.outlook(model.schema, X, matrix, lambda rows: at(rows).latent_centres())
    if outlook is None:
        return forecast
    if isinstance(forecast, HurdleDistributions) and (
        of_atom := model.gaps.outlook(model.schema, X, matrix, lambda rows: at(rows).chances)
    ):
        forecast = replace(forecast, chances=forecast.chances + of_atom.shifts)
    return forecast.drifted(*outlook)
