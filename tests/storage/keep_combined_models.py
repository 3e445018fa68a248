"""Saves models that combine dates, random effects, censoring, groups, weights and gaps.

PYTHONPATH=tests python tests/storage/keep_combined_models.py
"""

import lzma
import pickle
from pathlib import Path

import condist
import numpy as np
import pandas as pd
from condist.storage.records import FORMAT
from condist.terms import RESPONSE, factor, linear, random, spline
from saved_answers import lasting_answers
from sklearn.base import clone

ROWS = 120
rng = np.random.default_rng(0)
clinic, ward = np.arange(ROWS) % 12, rng.integers(0, 5, ROWS)
table = pd.DataFrame(
    {
        "age": rng.random(ROWS),
        "dose": rng.random(ROWS),
        "town": rng.choice(["east", "west"], ROWS),
        "clinic": [f"c{k}" for k in clinic],
        "ward": [f"w{k}" for k in ward],
        "date": np.datetime64("2020-01-01", "s") + np.timedelta64(7, "D") * np.arange(ROWS),
    }
)
weights = rng.uniform(0.5, 3, ROWS)
noise = rng.normal(0, 0.3, ROWS)
ends = rng.exponential(8, ROWS)
fixed = (2 * table["age"] - table["dose"] + (table["town"] == "west") / 2).to_numpy()
drifting = fixed + rng.normal(0.01, 0.2, ROWS).cumsum()
clustered = fixed + rng.normal(0, 0.7, 12)[clinic] + rng.normal(0, 0.5, 5)[ward]
clustered += rng.normal(0, 1, 12)[clinic] * table["dose"].to_numpy()

# The last rows lie beyond the fitted times, and have one new level, the other, and both.
new = table.iloc[[3, 50, 119, 7, 8, 9]].reset_index(drop=True)
new.loc[3:, "date"] = table["date"].max() + pd.to_timedelta([7, 70, 700], "D")
new.loc[[3, 5], "clinic"], new.loc[[4, 5], "ward"] = "new", "new"


def response(kind, eta):
    rng = np.random.default_rng(1)
    times = np.exp(eta + noise)
    return {
        "real": eta + noise,
        "positive": times,
        "count": rng.poisson(np.exp(eta)),
        "binary": rng.logistic(eta) > np.median(eta),
        "classes": np.digitize(rng.logistic(eta), np.quantile(eta, [0.3, 0.7])),
        "censored": condist.survival_target(np.minimum(times, ends), times <= ends),
    }[kind]


def plain(X):
    return X[["age", "dose", "town"]]


def with_dates(X):
    return X[["age", "dose", "date"]]


def indexed(X):
    return X.set_index("date")[["age", "dose"]]


def with_gaps(X):
    return plain(X).assign(age=X["age"].mask(X.index % 9 == 1), town=X["town"].mask(X.index == 2))


def undated(X):
    return X.drop(columns="date")


MODELS = {
    "linear": (condist.DistributionalIndexRegressor(effort=0.1), "real"),
    "score": (condist.DistributionalIndexRegressor(method="score"), "positive"),
    "uncalibrated": (
        condist.DistributionalIndexRegressor(method="score", calibrate=False),
        "count",
    ),
    "learned": (condist.LearnedIndexRegressor(cv=2, effort=0.1), "positive"),
    "isotonic": (condist.IsotonicDistributionalRegressor(calibrate=True), "real"),
    "monotone": (condist.MonotoneIndexRegressor(effort=0.1), "real"),
    "gaussian": (condist.SplineRegressor(), "real"),
    "poisson": (condist.SplineRegressor(family="poisson"), "count"),
    "classifier": (condist.SplineClassifier(), "classes"),
    "binary": (condist.SplineClassifier(), "binary"),
    "conditional": (condist.SplineConditionalDensity(spline(RESPONSE) * linear("age")), "real"),
    "hazard": (condist.SplineHazard(), "censored"),
    "cox": (condist.SplineCox(), "censored"),
    "censored_linear": (condist.DistributionalIndexRegressor(effort=0.1), "censored"),
    "censored_learned": (condist.LearnedIndexRegressor(cv=2, effort=0.1), "censored"),
    "censored_isotonic": (condist.IsotonicDistributionalRegressor(), "censored"),
}
folder = Path(__file__).with_name(f"format_{FORMAT}") / "combined"
folder.mkdir(parents=True, exist_ok=True)


def keep(title, names, view, eta, fit_options=None, **params):
    for name in names.split():
        if (path := folder / f"{title}_{name}.pickle.xz").exists():
            continue
        estimator, kind = MODELS[name]
        model = clone(estimator).set_params(**params)
        model.fit(view(table), response(kind, eta), **fit_options or {})
        rows = view(new)
        # Plain arrays, because pandas does not promise to open its own pickles for ever.
        stored = {label: rows[label].to_numpy() for label in rows}, rows.index.to_numpy()
        saved = pickle.dumps((model, stored, lasting_answers(model, rows)), protocol=5)
        path.write_bytes(lzma.compress(saved))


SPLINES = "gaussian poisson classifier conditional hazard cox"
grouped, weighted = {"groups": clinic}, {"sample_weight": weights}
keep("date_column", f"linear score learned censored_linear {SPLINES}", with_dates, drifting)
keep("date_index", f"linear uncalibrated learned {SPLINES}", indexed, drifting)
keep("grouped", f"uncalibrated learned {SPLINES}", plain, clustered, grouped)
keep("weighted", f"uncalibrated monotone censored_linear {SPLINES}", plain, fixed, weighted)
keep("weighted", "isotonic censored_isotonic", lambda X: X[["age"]], fixed, weighted)
keep("gaps", f"score learned monotone censored_learned {SPLINES}", with_gaps, fixed)
keep("strata", "cox", plain, fixed, strata="town")
keep("weighted_strata", "cox", with_gaps, clustered, grouped | weighted, strata="town")
keep("weighted_dates", "linear gaussian", with_dates, drifting, grouped | weighted)

intercept = spline("age", knots=1) + linear("dose") + random("clinic")
slope = linear("age") + random("clinic", slope="dose")
product = linear("age") + factor("town") + random("clinic") * linear("dose")
keep("intercept", "gaussian poisson binary cox hazard", undated, clustered, terms=intercept)
keep("slope", "gaussian poisson binary", undated, clustered, terms=slope)
keep("crossed", "gaussian poisson", undated, clustered, terms=intercept + random("ward"))
keep("product", "gaussian binary", undated, clustered, terms=product)
keep("weighted_slope", "gaussian", undated, clustered, weighted, terms=slope)
keep("dated_intercept", "gaussian", pd.DataFrame, clustered + drifting, terms=intercept)
