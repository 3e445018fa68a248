"""Forecasts of held-out rows."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn import clone, get_config
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import GroupKFold, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import check_consistent_length

from condist._pipelines import predict_distribution
from condist._typing import Integers, Table
from condist.data.tables import count_rows, take_rows
from condist.distributions import Distributions


def cross_val_forecast(
    model: Any,
    X: Table,
    y: ArrayLike,
    *,
    cv: Any = 5,
    groups: ArrayLike | None = None,
    params: Mapping[str, Any] | None = None,
) -> tuple[Integers, Distributions]:
    """The positions of the held-out rows, split after split, and their forecasts.

    Parameters
    ----------
    model : estimator that predicts distributions
        It may be in a pipeline, a search or a ``TransformedTargetRegressor``. Each split fits a
        copy.
    X : table
    y : array of shape (n,)
    cv : int, splitter or list of splits, default=5
        A number gives ``KFold``, or with groups ``GroupKFold``. ``TimeSeriesSplit`` gives a
        backtest, if the rows are in order of time.
    groups : array of shape (n,), optional
        For the splitter, and for ``fit``.
    params : dict, optional
        Arguments of ``fit``, such as ``sample_weight``. Those with a value for each row are cut to
        the split, and ``offset`` and ``trials`` reach the forecast too. In a pipeline, a plain name
        goes to the last step.
    """
    check_consistent_length(positions := np.arange(count_rows(X)), y, groups)
    is_grouped = isinstance(cv, Integral) and groups is not None
    splitter = GroupKFold(cv) if is_grouped else check_cv(cv)
    given = {k: v for k, v in {"groups": groups, **(params or {})}.items() if v is not None}
    for_fit = {key: v for name, v in given.items() for key in _keys(model, name)}
    known = {key: v for k, v in given.items() if (key := k.split("__")[-1]) in ("offset", "trials")}

    def cut(values: Mapping[str, Any], rows: Integers) -> dict[str, Any]:
        long = [name for name, v in values.items() if np.shape(v)[:1] == positions.shape]
        return {name: take_rows(v, rows) if name in long else v for name, v in values.items()}

    held_out, forecasts = [], []
    for split in splitter.split(X, y, groups):
        train, test = (positions[rows] for rows in split)
        fitted = clone(model).fit(take_rows(X, train), take_rows(y, train), **cut(for_fit, train))
        forecasts.append(predict_distribution(fitted, take_rows(X, test), **cut(known, test)))
        held_out.append(test)
    if not held_out:
        raise ValueError("cv gave no splits. A generator of splits can be used only once.")
    return np.concatenate(held_out), Distributions.concatenate(forecasts)


def _keys(model: Any, name: str) -> set[str]:
    """Under which keys ``fit`` takes an argument, so that it reaches the final estimator."""
    if "__" in name or get_config()["enable_metadata_routing"]:
        return {name}
    if isinstance(model, Pipeline):
        return {f"{model.steps[-1][0]}__{key}" for key in _keys(model[-1], name)}
    if isinstance(model, TransformedTargetRegressor):
        return _keys(model.regressor, name)
    if hasattr(model, "refit"):
        # A search keeps the plain groups for its own splitter.
        return _keys(model.estimator, name) | {name} & {"groups"}
    return {name}
