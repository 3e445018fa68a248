"""The answers of a saved model that no later version may change."""

import condist
import numpy as np

TIMES = [0.5, 2, 5]


def lasting_answers(model, X):
    """Plain arrays by name. They leave out what format 3 was free to mend."""
    names = "predict", "predict_index", "predict_proba", "predict_hazard_ratio"
    found = {name: getattr(model, name)(X) for name in names if hasattr(model, name)}
    if isinstance(model, condist.SplineRegressor):
        # Its forecasts in format 2 left out the error of the estimates.
        if model.family == "gaussian":
            found["interval"] = model.predict_interval(X)
    elif hasattr(model, "predict_distribution"):
        forecast = model.predict_distribution(X)
        found |= {"quantiles": forecast.quantiles([0.1, 0.5, 0.9]), "cdf": forecast.cdf_grid(TIMES)}
        if getattr(model, "calibrate", True):
            found["interval"] = model.predict_interval(X)
    if isinstance(model, condist.SplineCox | condist.SplineHazard):
        found["survival"] = model.predict_survival(X, TIMES)
        found["survival band"] = model.predict_survival_band(X, TIMES)
    if hasattr(model, "predict_eta"):
        has_axis = isinstance(model, condist.SplineHazard | condist.SplineConditionalDensity)
        found["eta"] = model.predict_eta(X, 1 if has_axis else None)
        found |= {f"variance of {k}": v for k, v in model.random_variances_.items()}
        found |= _entries(model.coef_table())
    elif hasattr(model, "coef_"):
        # Format 2 had the indicators of gaps in coef_.
        found["coef"] = [*model.coef_, *getattr(model, "missing_coef_", {}).values()]
        if isinstance(model, condist.DistributionalIndexRegressor):
            found |= _entries(model.summary())
    return {name: np.array(values, float) for name, values in found.items()}


def _entries(table):
    labels, *headings = table.columns
    return {
        f"{heading} of {label}": value
        for heading in headings
        for label, value in zip(table[labels], table[heading], strict=True)
    }
