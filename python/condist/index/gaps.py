"""Gives a calibrated index model the uncertainty of its missing covariates."""

from dataclasses import replace
from functools import partial
from typing import Any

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


def gaps_of(model: IndexModel[Any, Any], fit: IndexFit[Any], n_jobs: int | None) -> Gaps | None:
    data, link = fit.data, model.link
    if is_survival(data.target) or not fit.index.reads_matrix:
        return None

    def errors() -> tuple[Floats, Floats]:
        own = link.forecast(fit.held_out, data.matrix, "linear", n_jobs)
        return latent_residuals(own, data.target), own.latent_spreads()

    centres = partial(_centres, model, n_jobs) if isinstance(link, CalibratedLink) else None
    return Gaps.fit(data, centres, errors)


def _at(model: IndexModel[Any, Any], n_jobs: int | None, rows: Floats) -> Any:
    rows = rows if model.clock is None else model.clock.held(rows)
    z = model.index(None, rows, model.schema, thread_count(n_jobs))
    return model.link.forecast(z, rows, "linear", n_jobs)


def _centres(model: IndexModel[Any, Any], n_jobs: int | None, rows: Floats) -> Floats:
    return _at(model, n_jobs, rows).latent_centres()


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
    at = partial(_at, model, n_jobs)
    outlook = model.gaps.outlook(model.schema, X, matrix, partial(_centres, model, n_jobs))
    if outlook is None:
        return forecast
    if isinstance(forecast, HurdleDistributions) and (
        of_atom := model.gaps.outlook(model.schema, X, matrix, lambda rows: at(rows).chances)
    ):
        forecast = replace(forecast, chances=forecast.chances + of_atom.shifts)
    return forecast.drifted(*outlook)
