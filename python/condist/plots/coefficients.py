"""The coefficients of a linear index, or of a spline model."""

from typing import Any

import numpy as np

from condist._pipelines import final_estimator, unwrap
from condist._typing import Floats, Integers, Table
from condist.data import check_share
from condist.index.estimators.linear import LinearIndexEstimator
from condist.index.inference.bands import Bands
from condist.plots.canvas import REFERENCE, Axes, new_axes
from condist.plots.labels import literal
from condist.splines.estimators.base import SplineModel

_MOST_SHOWN = 30


def plot_coefficients(
    model: Any,
    X: Table | None = None,
    *,
    confidence: float = 0.95,
    bands: Bands | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the coefficients of a linear index, the largest first, with intervals if there are any.

    For a spline model it draws the slopes and levels of ``coef_table()``, as ratios if the link is
    a log or a logit, and takes neither ``X`` nor ``bands``.

    Parameters
    ----------
    model : fitted spline model or model with a linear index, which may be in a pipeline or a search
    X : table, optional
        If given, each coefficient is multiplied by the standard deviation of its column, which
        makes columns in different units comparable. The intervals are then free of the units too,
        and exclude 0 just where the tests of ``summary()`` reject it.
    confidence : float, default=0.95
        For the intervals of a model fitted with ``method="score"``.
    bands : Bands, optional
        The result of `confidence_bands`, whose intervals are then drawn.
    ax : matplotlib axes, optional
    """
    check_share(confidence, "confidence")
    estimator = final_estimator(model)
    if isinstance(estimator, SplineModel):
        if X is not None or bands is not None:
            raise ValueError("The coefficients of a spline model take neither X nor bands.")
        return _plot_table(estimator, confidence, ax)
    if not isinstance(estimator, LinearIndexEstimator):
        raise TypeError(f"model is a {type(estimator).__name__}, which has no linear index.")
    schema, index = estimator._model.schema, estimator._model.index
    coef, errors = index.coef, index.errors
    coded = (
        None if X is None else schema.with_indicators(estimator._read_table(unwrap(model, X)[1]))
    )
    ends = np.full((2, len(coef)), np.nan)
    if bands is not None:
        ends = np.array([bands.coef.lower, bands.coef.upper])
    elif errors is not None and not np.isnan(errors.standard_errors).all():
        if coded is None:
            ends = errors.intervals(confidence) + 0 * errors.standard_errors
        else:
            # Under a ridge the two unit vectors give indexes of different spread.
            spreads = (coded @ np.c_[coef, errors.root()]).std(axis=0)
            ends = errors.wald_intervals(confidence) * (
                spreads[0] / spreads[1] if spreads[1] else 1
            )
    if ends.shape[1:] != coef.shape:
        raise ValueError(f"bands has {ends.shape[1]} coefficients, but model has {len(coef)}.")
    values = np.vstack([coef, ends]) * (1 if coded is None else coded.std(axis=0))
    order = np.argsort(np.abs(values[0]), stable=True, descending=True)
    label = "coefficient" if X is None else "coefficient times standard deviation"
    return _draw(ax, np.array(schema.indicator_labels), values, order, label, 0)


def _plot_table(model: Any, confidence: float, ax: Axes | None) -> Axes:
    ratio = (model.for_cause(model.causes_[0]) if hasattr(model, "causes_") else model)._ratio
    table = model.coef_table(is_ratio := ratio.endswith("ratio"), confidence=confidence)
    names, cuts = table["column"], getattr(model, "ordinal", False) and len(model.classes_) - 1
    if not len(order := np.flatnonzero(names[: len(names) - cuts] != "intercept")):
        raise ValueError("The model has no slopes or levels. plot_components draws its curves.")
    if "cause" in table.columns:
        names = table["cause"].astype(str) + ": " + names
    values = np.array([table[heading] for heading in ("coef", *list(table.columns)[-2:])])
    ax = _draw(ax, names, values, order, ratio if is_ratio else "coefficient", is_ratio)
    if is_ratio:
        from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

        ax.set_xscale("log")
        decades = np.ptp(np.log10(ax.get_xlim()))
        steps = LogLocator(subs=(1, 2, 5) if decades < 3 else (1,))
        ax.xaxis.set_major_locator(steps if decades > 1 else MaxNLocator(5, steps=[1, 2, 5, 10]))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_locator(NullLocator())
    return ax


def _draw(
    ax: Axes | None, names: Any, values: Floats, order: Integers, label: str, null: float
) -> Axes:
    """``values`` has the estimates and both limits as its rows."""
    places = -np.arange(len(shown := order[:_MOST_SHOWN]))
    if ax is None:
        ax = new_axes(1)[0]
        ax.figure.set_size_inches(5, 1 + max(len(shown), 4) / 4)  # type: ignore[union-attr]
    ax.axvline(null, **REFERENCE)
    ax.hlines(places, *values[1:, shown], color="C0")
    ax.plot(values[0, shown], places, "o", color="C0")
    ax.set_yticks(places, [literal(name) for name in names[shown]])
    ax.set(xlabel=label, ylim=(places[-1] - 0.5, 0.5))
    if len(shown) < len(order):
        ax.set_title(f"The first {len(shown)} of {len(order)}")
    return ax
