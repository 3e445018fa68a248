"""The numbers that go into a paper: contrasts with their errors, and tests of terms."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import reduce
from itertools import product
from typing import Any

import numpy as np
from scipy.special import chdtrc, fdtrc, stdtr, stdtrit

from condist._summary import Summary
from condist._typing import Floats
from condist.data.cells import label_of
from condist.splines.estimators.random_reports import (
    effect_rows,
    effect_variances,
    variance_notes,
)
from condist.splines.likelihoods.fit import Fit, estimated_terms
from condist.splines.space.function import FittedFunction
from condist.splines.space.margin import ROUGH, Margin
from condist.splines.space.tensor import Space, Term, multiply

#: A coefficient with under this part of the largest share of freedom in its term is not tested.
_VANISHED = 0.05


def coefficient_table(
    fit: Fit[Any],
    freedom: float,
    reference: Mapping[Any, Any],
    confidence: float,
    exponentiate: bool,
    ratio: str = "ratio",
) -> Summary:
    """Treatment contrasts, with Student's t on ``freedom`` degrees of freedom."""
    function, found = fit.function, list(_contrasts(fit, reference))
    contrasts = np.reshape([row for *_, row in found], (len(found), function.space.dimension))
    ratios = [
        _ratio_test(fit, term, freedom) if len(function.space.positions([term])) == 1 else np.nan
        for _, term, _ in found
    ]
    values = contrasts @ function.coefficients
    errors = np.sqrt(np.maximum(((contrasts @ function.covariance) * contrasts).sum(axis=1), 0))
    degrees = _satterthwaite(fit, contrasts, freedom)
    columns = wald_columns(values, errors, degrees, confidence, exponentiate)
    columns["p"] = np.where(np.isnan(ratios), columns["p"], ratios)
    notes = [*size_notes(fit), *fit.notes]
    table = Summary("Coefficients", {"column": [name for name, *_ in found]} | columns, notes)
    shown = {"coef": ratio, "std err": "std err of log"}
    return replace(table, headings=shown) if exponentiate else table


def wald_columns(
    values: Floats, errors: Floats, freedom: Any, confidence: float, exponentiate: bool = False
) -> dict[str, Any]:
    reach = stdtrit(freedom, (1 + confidence) / 2) * errors
    with np.errstate(all="ignore"):
        scores, shown = values / errors, np.exp if exponentiate else np.asarray
        return {
            "coef": shown(values),
            "std err": errors,
            **({"df": freedom} if np.ndim(freedom) else {}),
            "z" if np.all(freedom == np.inf) else "t": scores,
            "p": 2 * stdtr(freedom, -np.abs(scores)),
            f"lower {100 * confidence:g}%": shown(values - reach),
            f"upper {100 * confidence:g}%": shown(values + reach),
        }


def size_notes(fit: Fit[Any]) -> list[str]:
    events = "" if fit.events is None else f", with {fit.events:,.0f} events"
    return [] if fit.rows is None else [f"{fit.rows:,.0f} observations{events}."]


def term_table(fit: Fit[Any], terms: Mapping[str, Term], freedom: float) -> dict[str, list[Any]]:
    """The columns of a summary."""
    space, rows = fit.function.space, []
    for label, term in terms.items():
        component, shares = fit.function.components[term], fit.freedom[space.slices[term]]
        is_selected = fit.is_selected and len(space.covariates_of(term)) > 1
        sizes = component.root_mean_squares()
        if np.isnan(p := _ratio_test(fit, term, freedom)):
            p = _term_test(component, shares, _term_freedom(fit, term, freedom))
        # A density's constant follows from its other terms.
        p = p if term or shares.any() else np.nan
        rows.append((label, len(shares), round(shares.sum(), 2) + 0.0, *sizes, p, is_selected))
    rows += effect_rows(fit)
    headings = "term", "parameters", "edf", "rms effect", "rms error", "p", "selected"
    return {heading: [row[k] for row in rows] for k, heading in enumerate(headings)}


def _satterthwaite(fit: Fit[Any], contrasts: Floats, most: float) -> Any:
    """The degrees of freedom of each contrast, which only random effects tell apart."""
    if fit.effect is None or fit.effect.covariances is None:
        return most
    return np.minimum(fit.effect.freedom(contrasts), most if fit.clusters else np.inf)


def _term_freedom(fit: Fit[Any], term: Term, most: float) -> float:
    """Those of an F ratio with the mean of its independent contrasts' (Fai and Cornelius, 1996)."""
    if fit.effect is None or not len(contrasts := fit.function.own_contrasts(term)):
        return most
    axes = np.linalg.eigh(contrasts @ fit.function.covariance @ contrasts.T)[1]
    each = np.atleast_1d(_satterthwaite(fit, axes.T @ contrasts, most))
    with np.errstate(divide="ignore"):
        return float(2 + 1 / np.mean(1 / (each - 2)) if each.min() > 2 else each.min())


def _term_test(component: FittedFunction, shares: Floats, freedom: float) -> float:
    """The p-value of Wald's test that a component is zero.

    If its coefficients keep the ``shares`` s of their unpenalised estimates, the statistic is about
    a sum of s times chi-squares, to which a scaled chi-square is fitted (Satterthwaite, 1946).
    """
    shares, gram = np.clip(shares, 0, 1), component.inner_product
    if shares.sum() < 1e-9:
        return 1.0 if len(shares) else np.nan
    # A coefficient that is shrunk away holds only what higher terms have handed down to it.
    is_kept, lower = shares > _VANISHED * shares.max(), slice(len(gram) - len(shares))
    own = lower.stop + np.flatnonzero(is_kept)
    explained = gram[own, lower] @ np.linalg.lstsq(gram[lower, lower], gram[lower, own], 1e-12)[0]
    values, vectors = np.linalg.eigh(gram[np.ix_(own, own)] - explained)
    is_seen = values > 1e-12 * gram[own, own].max()
    root = vectors[:, is_seen] * np.sqrt(values[is_seen])
    variances, rotation = np.linalg.eigh(root.T @ component.covariance[np.ix_(own, own)] @ root)
    if not (is_seen := variances > 1e-12 * variances.max(initial=0)).any():
        return np.nan
    scores = (component.coefficients[own] @ root @ rotation)[is_seen] / np.sqrt(variances[is_seen])
    is_shrunk = shares.mean() < 0.99
    # A single coefficient has the test that goes with its interval, however it is shrunk.
    shares = np.ones(1) if len(shares) == 1 else shares[is_kept]
    # A product's smoothing parameters compete to fit noise, so all but one are charged a degree.
    parts = product(*(np.unique(margin.parts) for margin in component.space.margins))
    rivals = max(sum(ROUGH in each for each in parts) - 1, 0) * is_shrunk
    shares, most = np.append(shares, np.ones(rivals)), len(scores) + rivals
    degrees = min(shares.sum() ** 2 / (shares @ shares), most)
    return f_tail(float(scores @ scores / min(shares.sum(), most)), float(degrees), freedom)


def _ratio_test(fit: Fit[Any], term: Term, freedom: float) -> float:
    """The p-value of a term whose effect has no maximum, and NaN for any other."""
    own = fit.function.space.slices[term]
    if fit.ratio_statistics is None or own.start == own.stop:
        return np.nan
    degrees = max(round(fit.freedom[own].sum()), 1)
    return f_tail(fit.ratio_statistics[own.start] / degrees, degrees, freedom)


def f_tail(ratio: float, degrees: float, freedom: float) -> float:
    """The upper tail of the F distribution."""
    return float(
        chdtrc(degrees, ratio * degrees) if freedom == np.inf else fdtrc(degrees, freedom, ratio)
    )


def random_variances(fit: Fit[Any]) -> dict[str, float]:
    """The variance of each random intercept and slope, in the units of X."""
    space, found = fit.function.space, effect_variances(fit)
    for term, own in space.slices.items():
        margins = [space.margins[j] for j in term]
        kinds = sorted(margin.kind for margin in margins)
        is_random = kinds in (["random"], ["linear", "random"]) and fit.freedom[own].any()
        if is_random and fit.log_strengths is not None and fit.prior_variances is not None:
            factors = [m.rank if m.kind == "random" else line_of(m)[1] ** 2 for m in margins]
            label = ":".join(margin.label for margin in margins)
            found[label] = float(fit.prior_variances[own.start] * np.prod(factors))
    return found


def random_notes(fit: Fit[Any]) -> list[str]:
    notes = [f"Standard deviation of {k}: {v**0.5:.4g}." for k, v in random_variances(fit).items()]
    return notes + variance_notes(fit)


def _contrasts(fit: Fit[Any], reference: Mapping[Any, Any]) -> Iterator[tuple[str, Term, Floats]]:
    """Each coefficient's name and term, and its combination of ours.

    It is a difference in its own variables, with other lines at 0, other factors at their
    reference levels, and smooth and random terms at their means.
    """
    space, labels = fit.function.space, fit.schema.labels
    chosen = {labels[k] if isinstance(k, int) else k: level for k, level in reference.items()}
    factors = [margin.label for margin in space.margins if margin.kind == "factor"]
    if unknown := [name for name in chosen if name not in factors]:
        raise ValueError(f"reference names {unknown}, but the model's factors are {factors}.")
    bases, steps = [], []
    for j, margin in enumerate(space.margins):
        base, step = fit.function.inner_product[0, space.slices[j,]], {}
        if margin.kind == "factor":
            names, level = list(margin.level_names), chosen.get(margin.label)
            if level is not None and label_of(level) not in names:
                raise ValueError(f"{margin.label!r} has no level {level!r}. It has {names}.")
            base = margin.spectral[0 if level is None else names.index(label_of(level)), 1:]
            rows = zip(names, margin.spectral[:, 1:] - base, strict=False)
            step = {f"{margin.label}={name}": row for name, row in rows if row.any()}
        elif margin.kind == "random":
            base = np.zeros_like(base)
        elif margin.parts.tolist() == [1] and len(margin.breaks) == 2:
            at_zero, slope = line_of(margin)
            base, step = np.array([at_zero]), {margin.label: np.array([slope])}
        bases.append(base)
        steps.append(step)
    for term in estimated_terms(space, fit.cancelled):
        holders = [(other, own) for other, own in space.slices.items() if {*term} <= {*other}]
        for picked in product(*(steps[j] for j in term)):
            taken, row = dict(zip(term, picked, strict=True)), np.zeros(space.dimension)
            for other, own in holders:
                parts = (steps[j][taken[j]] if j in taken else bases[j] for j in other)
                row[own] = reduce(np.multiply.outer, parts, np.ones(())).ravel()
            yield ":".join(picked) or "intercept", term, row


def line_of(margin: Margin) -> tuple[float, float]:
    """The value at 0 and the slope of the one spectral function of a straight line."""
    ends, design = margin.edges, Space((margin,), ((0,),)).design
    low, high = multiply(design([ends], 2, 1), margin.spectral[:, 1:].copy())[:, 0]
    slope = (high - low) / (ends[1] - ends[0])
    return float(low - slope * ends[0]), float(slope)
