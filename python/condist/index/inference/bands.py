"""Confidence bands for coefficients and quantile curves, by subsampling."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from joblib.parallel import get_active_backend
from numpy.typing import ArrayLike
from sklearn.base import clone

from condist._threads import thread_count
from condist._typing import Floats, Seed, Table
from condist.data import (
    as_generator,
    as_levels,
    check_share,
)
from condist.index.estimators.distributional import DistributionalIndexRegressor, coefficient_signs
from condist.index.estimators.isotonic import IsotonicDistributionalRegressor
from condist.index.inference.uncertainty import coefficient_intervals
from condist.index.orders import OrderIndex
from condist.sampling.copies import in_canonical_order
from condist.sampling.subsamples import Subsampling

#: A refit need only come much nearer to its minimum than the subsamples' minima are to each other.
_EFFORT = 0.05


@dataclass(frozen=True)
class Band:
    """Estimates, and the ends of a confidence interval for each."""

    estimate: Floats
    lower: Floats
    upper: Floats


@dataclass(frozen=True)
class Bands:
    """The result of `confidence_bands`."""

    #: Arrays in the order of ``coef_`` and then ``missing_coef_``; empty for a model without them.
    coef: Band
    #: Arrays of shape (rows of ``X_new``, levels).
    quantiles: Band


def confidence_bands(
    model: DistributionalIndexRegressor | IsotonicDistributionalRegressor,
    X: Table,
    y: ArrayLike,
    X_new: Table | None = None,
    *,
    levels: ArrayLike = (0.1, 0.5, 0.9),
    confidence: float = 0.95,
    n_resamples: int = 200,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    n_jobs: int | None = None,
    random_state: Seed = 0,
) -> Bands:
    """Pointwise confidence intervals for the coefficients and for conditional quantiles.

    The ordinary bootstrap is not valid for estimators that converge at the cube-root rate. This
    refits on subsamples of n^0.8 rows, drawn without replacement, and shrinks their deviations by
    the rate of convergence. The fits run through joblib, so also on a Dask cluster.

    Parameters
    ----------
    model : DistributionalIndexRegressor or IsotonicDistributionalRegressor
        Already fitted to ``X``, ``y`` and ``sample_weight``.
    X, y : table and array of n rows
        Its training data.
    sample_weight : array of shape (n,), optional
        Frequency weights count as copies of their rows. With relative weights, a row is drawn
        whole.
    groups : array of shape (n,), optional
        Those of the fit. Groups are drawn whole, as are stretches of a series and repeated rows.
    X_new : table, optional
        The rows at which to give quantiles. By default there are none.
    levels : array of shape (k,), default=(0.1, 0.5, 0.9)
    confidence : float, default=0.95
    n_resamples : int, default=200
    n_jobs : int, optional
        The result does not depend on it.
    random_state : int, Generator or None, default=0
    """
    if not isinstance(model, DistributionalIndexRegressor | IsotonicDistributionalRegressor):
        raise TypeError(
            "model must be a DistributionalIndexRegressor or an IsotonicDistributionalRegressor, "
            f"not a {type(model).__name__}."
        )
    if isinstance(model._model.index, OrderIndex):
        raise ValueError("model has a partial order, whose rate of convergence these bands lack.")
    check_share(confidence, "confidence")
    if not isinstance(n_resamples, Integral) or n_resamples < 2:
        raise ValueError(f"n_resamples must be an integer, at least 2, not {n_resamples!r}.")
    if model._model.is_grouped and groups is None:
        raise ValueError("The model was fitted with groups, so its bands need groups= too.")
    data = in_canonical_order(model._dataset(X, y, sample_weight, groups=groups))
    matrix, y, levels = _numbers(model, X)[data.rows], data.target, as_levels(levels, "levels")
    new = matrix[:0] if X_new is None else _numbers(model, X_new)
    scheme = Subsampling(data)
    subsamples = scheme.draw(n_resamples, as_generator(random_state, "random_state"))
    template = _template(model)
    # This machine's cores say nothing of how many fits a cluster can take.
    backend, _ = get_active_backend(prefer="threads")
    is_local = getattr(backend, "uses_threads", False)
    refits = Parallel(thread_count(n_jobs) if is_local else n_jobs, prefer="threads")(
        delayed(_refit)(template, matrix[rows], y[rows], drawn_weights, new, levels)
        for rows, drawn_weights in subsamples
    )

    coefs, quantiles = map(np.array, zip(*refits, strict=True))
    estimate = model.predict_distribution(X if X_new is None else X_new)[: len(new)].quantiles(
        levels
    )
    radius = scheme.shrinkage(1 / 3) * np.quantile(np.abs(quantiles - estimate), confidence, axis=0)
    shrinkage = scheme.shrinkage(1 / 2 if hasattr(model, "coef_se_") else 1 / 3)
    return Bands(
        _coefficient_band(_coefficients(model), coefs, matrix, shrinkage, confidence),
        Band(estimate, estimate - radius, estimate + radius),
    )


def _template(model: Any) -> Any:
    """The estimator of the subsamples, whose columns are coded and have lost their names."""
    template = clone(model).set_params(n_jobs=1, calibrate=False)
    if not isinstance(model, DistributionalIndexRegressor):
        return template
    signs = coefficient_signs(model.signs, model._model.schema)
    return template.set_params(
        verbose=False,
        time=None,
        penalty=model.penalty_,
        effort=_EFFORT * model.effort,
        signs=None if signs is None else {j: int(s) for j, s in enumerate(signs) if s},
    )


def _coefficient_band(
    coef: Floats, resampled: Floats, X: Floats, shrinkage: float, confidence: float
) -> Band:
    """Deviations are shrunk on a scale that is free of the columns' units."""
    if not coef.size:
        return Band(coef, coef, coef)
    directions = np.vstack([coef, resampled])
    lengths = np.linalg.norm(directions * np.ptp(X, axis=0), axis=1, keepdims=True)
    centre, others = np.split(directions / np.where(lengths > 0, lengths, 1), [1])
    moves = shrinkage * (others - centre)
    return Band(coef, *coefficient_intervals(centre + np.vstack([moves, -moves]), confidence))


def _numbers(model: Any, X: Table) -> Floats:
    """Coded once, so that a subsample that lacks a category keeps its column."""
    matrix = model._read_table(X)
    return model._model.schema.with_indicators(matrix)


def _coefficients(model: Any) -> Floats:
    return getattr(model._model.index, "coef", np.empty(0)).copy()


def _refit(
    template: Any, X: Floats, y: Floats, weights: Floats, new: Floats, levels: Floats
) -> tuple[Floats, Floats]:
    model = clone(template).fit(X, y, weights)
    return _coefficients(model), model.predict_distribution(new).quantiles(levels)
