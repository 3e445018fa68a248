"""Turns what format 1 saved, a class name and its attributes, into the states of format 2."""

from collections.abc import Callable
from typing import Any

import numpy as np

from condist.storage.states import KIND, State, mapped, state

#: By class name, from the attributes to a state. Attributes that were objects come as states.
_FORMAT_1: dict[str, Callable[[State], State]] = {}
#: The classes that users held. They become objects, and all others stay states inside them.
_HELD_BY_USERS: set[str] = set()


def _format_1(*names: str, held: bool = False) -> Callable[[Callable[[State], State]], None]:
    def register(migrate: Callable[[State], State]) -> None:
        _FORMAT_1.update(dict.fromkeys(names, migrate))
        _HELD_BY_USERS.update(names * held)

    return register


class Format1:
    """Stands in for an object until pickle hands over its attributes, and then becomes it."""

    def __init__(self, name_or_class: str | type, build: Callable[[State], Any]) -> None:
        self.saved, self.build = name_or_class, build

    def __setstate__(self, attributes: State) -> None:
        saved = self.saved
        names = [saved] if isinstance(saved, str) else [cls.__name__ for cls in saved.__mro__]
        name = next(name for name in names if name in _FORMAT_1)
        self.state = _FORMAT_1[name](_states(attributes) | {KIND: name})
        if name in _HELD_BY_USERS:
            value = self.build(self.state if saved == name else self.state | {KIND: saved})
            self.__dict__, self.__class__ = vars(value), type(value)


def _states(value: Any) -> Any:
    return value.state if isinstance(value, Format1) else mapped(_states, value)


def _estimator(old: State, model: Callable[[State], State]) -> State:
    """Parameters keep their names, and ``model`` collects what was fitted, if anything was."""
    is_fitted = "_schema_" in old or "_fit_" in old
    # What a user's subclass fitted stays too; our own public attributes follow from the model.
    kept = {name: value for name, value in old.items() if name[0] + name[-1] != "__"}
    return kept | {"model_": model(old) if is_fitted else None}


# Shared values


@_format_1("Atoms", held=True)
def _(old: State) -> State:
    return state("atoms", points=old["points"], masses=old["masses"])


@_format_1("Schema")
def _(old: State) -> State:
    """It kept no typical values, so such a model refuses gaps and new categories, as it did."""
    pairs = list(zip(old["kinds"], old["levels"], strict=True))
    kinds = tuple("text" if levels else kind for kind, levels in pairs)
    typical = tuple(np.full(len(levels), 1 / len(levels)) if levels else 0.0 for _, levels in pairs)
    return old | {KIND: "schema", "kinds": kinds, "typical": typical, "missing": "error"}


# Index models


@_format_1("IsotonicFit")
def _(old: State) -> State:
    return old | {KIND: "isotonic_fit"}


@_format_1("StepDistributions", held=True)
def _(old: State) -> State:
    fields = {name: old[f"_{name}"] for name in ("fit", "positions", "shares")}
    return state("step_forecast", **fields)


@_format_1("Features")
def _(old: State) -> State:
    return old | {KIND: "features"}


@_format_1("KernelRegression")
def _(old: State) -> State:
    return old | {KIND: "kernel_regression"}


@_format_1("KernelRegressions", "Forest", "Trees", "GivenRegressors", "UncertainDirection")
def _(old: State) -> State:
    return old


@_format_1("Blend")
def _(old: State) -> State:
    """Each ensemble had its own share, which now goes into the leaves of one forest."""
    columns, thresholds, leaves = np.empty(0, np.int32), np.empty(0), np.empty(0)
    for trees, share, _ in old["trees"]:
        # The nodes were in preorder already, and a leaf was its own child.
        forest = trees["total"]
        is_leaf = forest["children"][::2] == np.arange(len(values := forest["values"]))
        columns = np.append(columns, np.where(is_leaf, -1, forest["columns"].astype(np.int32)))
        thresholds = np.append(thresholds, values[~is_leaf])
        leaves = np.append(leaves, share / trees["count"] * values[is_leaf])
    trees = state("forest", columns=columns, thresholds=thresholds, leaves=leaves[:, None])
    return old | {KIND: "blend", "kernels": old["kernels"]["models"], "trees": trees}


def _linear_index(old: State) -> State:
    errors = old.get("_root_")
    if errors is not None:
        moments = {"covariance": old["coef_cov_"], "standard_errors": old["coef_se_"]}
        errors = errors | moments | {KIND: "coefficient_errors"}
    fields = {"coef": old["coef_"], "shift": old["_shift_"], "criterion": old["criterion_"]}
    return state("linear_index", **fields, errors=errors)


def _index_model(old: State) -> State:
    schema, learner = old.get("_schema_"), old.get("_learner_")
    if "_sign_" in old:
        index = state("column_index", sign=old["_sign_"])
    elif "coef_" in old:
        index = _linear_index(old)
    elif learner is not None and learner[KIND] == "blend":
        index = learner
    else:
        models = [] if learner is None else learner["models"]
        index = state("given_regressors", models=models, is_coded=schema is not None)
    if schema is None:
        width, names = old.get("n_features_in_", 1), tuple(old.get("feature_names_in_", ())) or None
        columns = {"levels": (None,) * width, "kinds": ("unused",) * width}
        schema = state("schema", names=names, **columns, typical=(0.0,) * width, missing="ignore")
    if "_fit_" in old:
        link = state("isotonic_link", fit=old["_fit_"])
    else:
        link = state("mean_link", knots=old["_knots_"], values=old["_values_"])
    return state("index_model", schema=schema, index=index, link=link)


@_format_1(
    "IsotonicDistributionalRegressor",
    "DistributionalIndexRegressor",
    "MonotoneIndexRegressor",
    "LearnedIndexRegressor",
    held=True,
)
def _(old: State) -> State:
    return _estimator(old, _index_model)


# Spline models


#: The values that keep their fields, and their kinds.
_SPLINE_VALUES = {
    "Role": "role",
    "Terms": "terms",
    "NormalDistributions": "normal_forecast",
    "GammaDistributions": "gamma_forecast",
    "InverseGaussianDistributions": "inverse_gaussian_forecast",
    "PoissonDistributions": "poisson_forecast",
    "SplineDensityDistributions": "density_forecast",
    "SplineHazardDistributions": "hazard_forecast",
    "ProportionalHazardsDistributions": "cox_forecast",
}
_SPLINE_PARTS = {
    "MarginSpec": "margin_spec",
    "Margin": "margin",
    "Space": "space",
    "FittedFunction": "function",
    "Layout": "layout",
}
_format_1(*_SPLINE_VALUES, held=True)(lambda old: old | {KIND: _SPLINE_VALUES[old[KIND]]})
_format_1(*_SPLINE_PARTS)(lambda old: old | {KIND: _SPLINE_PARTS[old[KIND]]})


def _spline_margin(old: State, column: int | None) -> State:
    if old["levels"] is None or column is None:
        return old | {"column": column}
    # A factor has gained a local function for new levels.
    first = np.r_[old["first"][:-1], len(old["levels"])]
    return old | {"column": column, "spectral": None, "first": first}


def _spline_fit(old: State, cancelled: str, context: Any) -> State:
    function, width = old["_function_"], old["n_features_in_"]
    margins = [
        _spline_margin(margin, position if position < width else None)
        for margin, position in zip(
            function["space"]["margins"], old["_layout_"]["positions"], strict=True
        )
    ]
    return state(
        "spline_fit",
        schema=old["_schema_"],
        function=function | {"space": function["space"] | {"margins": tuple(margins)}},
        cancelled=cancelled,
        freedom=old["_freedom_"],
        log_likelihood=old["log_likelihood_"],
        context=context,
        terms=old["terms_"],
    )


def _spline_estimator(name: str, kind: str) -> Callable[[Callable[[State], State]], None]:
    def register(model: Callable[[State], State]) -> None:
        _format_1(name, held=True)(lambda old: _estimator(old, model) | {KIND: kind})

    return register


@_spline_estimator("SplineRegressor", "spline_regressor")
def _(old: State) -> State:
    family, freedom = state(old["_family_"]), old["_residual_freedom_"]
    noise = state("noise", family=family, dispersion=old["dispersion_"], freedom=freedom)
    return _spline_fit(old, "nothing", noise)


@_spline_estimator("SplineClassifier", "spline_classifier")
def _(old: State) -> State:
    classes = old["classes_"]
    return _spline_fit(old, "covariates" if len(classes) > 2 else "nothing", classes)


@_spline_estimator("SplineConditionalDensity", "spline_conditional_density")
def _(old: State) -> State:
    return _spline_fit(old, "covariates", state("density_extent", spans=(old["_span_"],)))


@_spline_estimator("SplineDensity", "spline_density")
def _(old: State) -> State:
    extent = state("density_extent", spans=tuple(old["_spans_"]), floor=old["_floor_"])
    return _spline_fit(old, "nothing", extent)


@_spline_estimator("SplineSpectrum", "spline_spectrum")
def _(old: State) -> State:
    power = state("periodogram", frequencies=old["frequencies_"], power=old["periodogram_"])
    return _spline_fit(old, "nothing", power)


@_spline_estimator("SplineHazard", "spline_hazard")
def _(old: State) -> State:
    return _spline_fit(old, "nothing", state("follow_up", span=old["_span_"], least_rate=0.0))


@_spline_estimator("SplineCox", "spline_cox")
def _(old: State) -> State:
    times, hazard = old["event_times_"], old["baseline_cumulative_hazard_"]
    baseline = state("baseline", origin=old["_origin_"], times=times, cumulative_hazard=hazard)
    return _spline_fit(old, "constant", baseline)
