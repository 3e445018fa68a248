"""Tests of spline models against smaller ones that they hold."""

from itertools import pairwise
from typing import Any

import numpy as np

from condist._summary import Summary
from condist.splines.estimators.base import SplineModel
from condist.splines.estimators.reports import f_tail
from condist.splines.likelihoods.fit import Fit
from condist.splines.space.tensor import Space


def anova(*models: SplineModel[Any]) -> Summary:
    """Test each of some nested spline models against the one before it.

    The test is the likelihood ratio's, or the F test if the family has one dispersion. With
    sandwich errors or a ``scale``, it is Wald's test of the terms that the larger model adds to
    eta. It is approximate for penalised terms, and cautious for the variance of a random effect.

    Parameters
    ----------
    *models : fitted spline models
        Of one kind and family, and fitted to the same rows. They may come in any order.
    """
    if len(models) < 2 or not all(isinstance(model, SplineModel) for model in models):
        raise TypeError("anova takes two or more fitted spline models.")
    if len({(type(m), m._eta_name, getattr(m, "family", ""), m._model.rows) for m in models}) > 1:
        raise ValueError("The models must be of one kind and family, and fitted to the same rows.")
    ordered = sorted(models, key=lambda model: _size(model._model))
    tests = [
        (np.nan,) * 3,
        *(_test(a._model, b._model, b._error_freedom) for a, b in pairwise(ordered)),
    ]
    columns: dict[str, Any] = {
        "model": [str(model._model.terms) for model in ordered],
        "edf": [model._model.edf for model in ordered],
        "log-likelihood": [model._model.log_likelihood for model in ordered],
        "AIC": [model._model.aic for model in ordered],
    }
    tested = dict(zip(("chi-square", "df", "p"), zip(*tests, strict=True), strict=True))
    return Summary("Tests of nested models", columns | tested)


def _size(fit: Fit[Any]) -> tuple[int, float]:
    """Terms count first, since automatic knots can make a model with fewer of them the larger."""
    return len(fit.function.space.slices), len(fit.freedom) + fit.extra_parameters


def _test(small: Fit[Any], large: Fit[Any], freedom: float) -> tuple[float, float, float]:
    function, is_added = large.function, _added(small.function.space, large.function.space)
    shares = [np.clip(f, 0, 1) for f in (small.freedom, large.freedom)]
    has_scale = getattr(large.context, "scale", None) is not None
    extra = large.extra_parameters - small.extra_parameters
    if not is_added.any() and (large.clusters or extra <= 0):
        raise ValueError("The larger model adds nothing that can be tested. Compare aic_.")
    if large.clusters or (has_scale and is_added.any()):
        values, covariance = function.coefficients[is_added], function.covariance[is_added]
        unit = np.sqrt(np.maximum(covariance[:, is_added].diagonal(), 1e-300))
        correlation = covariance[:, is_added] / np.outer(unit, unit)
        statistic = values / unit @ np.linalg.lstsq(correlation, values / unit, 1e-10)[0]
        degrees = shares[1][is_added].sum()
    else:
        statistic = 2 * (large.log_likelihood - small.log_likelihood) / large.weight_unit
        if large.effect or has_scale:
            freedom = np.inf
        elif np.isfinite(freedom):
            gain = small.context.deviance - large.context.deviance
            statistic = gain / large.context.dispersion / large.weight_unit
        # A coefficient that keeps the share s of its estimate gains 2 s - s^2 by chance.
        degrees = shares[1] @ (2 - shares[1]) - shares[0] @ (2 - shares[0]) + extra
    statistic, degrees = max(float(statistic), 0), max(float(degrees), 1)
    return statistic, degrees, f_tail(statistic / degrees, degrees, freedom)


def _added(small: Space, large: Space) -> Any:
    """Which coefficients are new. A margin's smoothest functions come first, and are shared."""

    def sizes(space: Space) -> list[dict[str, int]]:
        return [
            {space.margins[j].label: space.margins[j].rank - 1 for j in t} for t in space.slices
        ]

    known, marks = {frozenset(own): own for own in sizes(small)}, []
    if lost := known.keys() - {*map(frozenset, sizes(large))}:
        names = sorted(":".join(sorted(term)) for term in lost)
        raise ValueError(f"The models are not nested: the larger one lacks {names}. Compare aic_.")
    for term in large.slices:
        margins = [large.margins[j] for j in term]
        is_new = np.ones([margin.rank - 1 for margin in margins], bool)
        if (own := known.pop(frozenset(margin.label for margin in margins), None)) is not None:
            is_new[tuple(slice(own[margin.label]) for margin in margins)] = False
        marks.append(is_new.ravel())
    return np.concatenate(marks)
