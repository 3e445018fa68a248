"""The effect of a column on the response's own scale, averaged over some rows."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from condist._summary import Summary
from condist._typing import Floats, Table
from condist.data import as_floats, as_weights, check_share
from condist.data.cells import label_of
from condist.data.schema import position_of
from condist.splines.estimators.classification import SplineClassifier
from condist.splines.estimators.regression import SplineRegressor
from condist.splines.estimators.reports import wald_columns
from condist.splines.estimators.survival import SurvivalModel
from condist.splines.likelihoods.fit import Fit

#: The step of a central difference, relative to the size of its variable.
_STEP = 1e-5


def average_effect(
    model: Any,
    X: Table,
    column: str | int,
    values: ArrayLike | None = None,
    *,
    horizon: float | None = None,
    sample_weight: ArrayLike | None = None,
    confidence: float = 0.95,
) -> Summary:
    """The mean change in a spline model's response, if a column changed in every row of X.

    The errors are by the delta method, and take the rows of X as given. The effect is causal only
    if the model holds all confounders.

    Parameters
    ----------
    model : fitted SplineRegressor, SplineClassifier, SplineCox or SplineHazard
        The response is the mean, the probability of each class, or the restricted mean survival
        time. Of two classes, only the second is shown.
    X : table
    column : name or position
    values : sequence, optional
        The first is compared with each other one. The default is the levels of a factor, or the
        two values that X holds. Other columns get their mean slope.
    horizon : float, optional
        For a survival model, the time to which the mean is restricted.
    sample_weight : array of shape (n,), optional
    confidence : float, default=0.95

    Examples
    --------
    >>> from condist.terms import linear
    >>> X = {"dose": [0, 1, 2, 3]}
    >>> model = SplineRegressor(linear("dose")).fit(X, [1, 4, 6, 7])
    >>> average_effect(model, X, "dose", [0, 2])["effect"].round(2)
    array([4.])
    """
    check_share(confidence, "confidence")
    if not isinstance(model, SplineRegressor | SplineClassifier | SurvivalModel):
        raise TypeError(f"model must be a spline model of a response, not {type(model).__name__}.")
    if isinstance(model, SurvivalModel) == (horizon is None):
        raise ValueError("A survival model needs a horizon for its mean, and no other takes one.")
    if not len(matrix := model._read_table(X)):
        raise ValueError("X has no rows.")
    parts = model._by_cause() if isinstance(model, SurvivalModel) else [model]
    weights = as_weights(sample_weight, len(matrix))
    shares = np.ones(len(matrix)) if weights is None else weights
    schema, found = parts[0]._model.schema, {}
    j = position_of(column, schema.labels, "column")
    for name, (before, after, width) in _changes(parts[0]._model, matrix, j, values).items():
        both = np.vstack([matrix, matrix])
        both[:, j] = np.r_[
            np.broadcast_to(before, len(matrix)), np.broadcast_to(after, len(matrix))
        ]
        if j in schema.gaps:
            both[:, schema.labels.index(f"{schema.labels[j]} is missing")] = 0
        signed = np.outer([-1, 1], shares / shares.sum() / width).ravel()
        if isinstance(model, SurvivalModel):
            found[name] = model._restricted_mean(
                both, signed, float(as_floats(np.asarray(horizon), "horizon"))
            )
            continue
        sums, classes = _weighted_sums(model, both, signed), getattr(model, "classes_", ())
        if len(classes) > 2:
            found |= {f"{name}: class {k}": own for k, own in zip(classes, sums, strict=True)}
        else:
            found[name] = sums[-1]
    effects, errors = np.transpose(list(found.values()))
    columns = wald_columns(effects, errors, parts[0]._error_freedom, confidence)
    response = "probability" if isinstance(model, SplineClassifier) else "mean"
    return Summary(
        f"Average effect on the {response}" + ("" if horizon is None else f" up to {horizon:g}"),
        {"change": list(found), "effect": columns.pop("coef")} | columns,
    )


def _changes(
    fit: Fit[Any], matrix: Floats, j: int, values: ArrayLike | None
) -> dict[str, tuple[Any, Any, Any]]:
    """For each comparison, the column's codes before and after, and what divides the change."""
    label, names, own = fit.schema.labels[j], fit.schema.levels[j], matrix[:, j]
    if not (margins := [m for m in fit.function.space.margins if m.column == j]):
        raise ValueError(f"The model has no fixed effect of {label!r}.")
    levels = margins[0].levels
    if values is None and levels is None and len(levels := np.unique(own)) != 2:
        # A spline may be level beyond its boundary, so a row on it looks inward only.
        low, high = margins[0].edges[[0, -1]]
        step, is_inside = _STEP * (high - low), (low <= own) & (own <= high)
        ends = np.add.outer([-step, step], own)
        ends = np.where(is_inside, ends.clip(low, high), ends)
        return {f"{label}: slope": (*ends, ends[1] - ends[0])}
    if values is None:
        codes = np.asarray(levels)
        texts = [names[int(code)] if names else label_of(code) for code in codes]
    else:
        texts = list(map(label_of, np.ravel(np.array(values, object))))
        if names and not {*texts} <= {*names}:
            raise ValueError(f"values holds {texts}, but {label!r} has the levels {list(names)}.")
        codes = np.array([*map(names.index, texts)]) if names else as_floats(values, "values")
        if levels is not None and not np.isin(codes, levels).all():
            raise ValueError(f"values holds {texts}, but not all are levels of {label!r}.")
    if len({*texts}) < 2:
        raise ValueError(f"An effect needs two or more values of {label!r}, but has {texts}.")
    pairs = zip(texts[1:], codes[1:], strict=True)
    return {f"{label}: {texts[0]} to {text}": (codes[0], code, 1) for text, code in pairs}


def _weighted_sums(model: Any, matrix: Floats, shares: Floats) -> list[tuple[float, float]]:
    """Those of the mean, or of each class's probability, with their standard errors."""
    if isinstance(model, SplineClassifier):
        function, eta = model._outcomes.cuts or model._function, model._predictors(matrix)
    else:
        function, eta = model._function, model._model.eta(matrix, model._threads)
        if model._model.context.has_offset and not model._model.schema.complete:
            raise ValueError("The offset must be in X. Use SplineRegressor(offset=column).")

    def response(eta: Floats) -> Floats:
        if isinstance(model, SplineClassifier):
            return np.exp(model._log_chances(eta))
        return model._mean(eta[:, 0].copy(), matrix, None)[:, None]

    space, step = function.space, _STEP * max(np.abs(eta).mean(), 1)
    design = space.design(space.columns(matrix), len(matrix), model._threads)
    moves, found = step * np.eye(eta.shape[1]), []
    slopes = np.array([response(eta + move) - response(eta - move) for move in moves]) / (2 * step)
    for value, own in zip(shares @ response(eta), slopes.transpose(2, 0, 1), strict=True):
        sums = np.column_stack([design.sums(shares * each, None)[1] for each in own])
        gradient = space.from_local_sums(sums)
        found.append((value, np.sqrt(max(gradient @ function.covariance @ gradient, 0))))
    return found
