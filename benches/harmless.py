"""Makes changes that carry no information to real tables, and shows what they do to each model.

    OMP_NUM_THREADS=1 python benches/harmless.py [--estimators ...] [--changes ...] [--tables ...]

It reports the change in a proper score on held-out rows, and the median change in the model's
standard errors. It fails if either is beyond its bound, on average over the tables or on one.
"""

import argparse
import sys
import warnings
from dataclasses import dataclass, field, replace
from functools import cache

import condist
import numpy as np
import pandas as pd
from accuracy_tables import SIXTEEN, UNSEEN, from_package
from condist.metrics import crps
from sklearn.base import clone, is_classifier
from sklearn.metrics import brier_score_loss, mean_squared_error
from sklearn.utils.validation import has_fit_parameter

MEAN_BOUND, TABLE_BOUND = 0.02, 0.07
TRAINING_ROWS, HELD_OUT_ROWS = 500, 1000
#: By the kind of response, and as in `accuracy_tables`. The events of times are in `EVENTS`.
TABLES = {
    "numbers": {name: UNSEEN[name] for name in ("saratoga", "carseats", "quakes")}
    | {"wages": SIXTEEN["wages"]},
    "counts": {"articles": UNSEEN["articles"], "visits": SIXTEEN["visits"]},
    "classes": {
        "pensions": "wooldridge k401ksubs e401k p401k incsq agesq",
        "labour": "wooldridge mroz inlf hours wage lwage repwage faminc mtr expersq",
        "relapses": "survival nwtco rel edrel seqno",
    },
    "times": {
        "gbsg": "survival gbsg rfstime pid",
        "rotterdam": "survival rotterdam dtime pid rtime recur",
        "mgus": "survival mgus2 futime id ptime pstat",
    },
}
EVENTS = {"gbsg": "status", "rotterdam": "death", "mgus": "death"}
ESTIMATORS = {
    "isotonic": (condist.IsotonicDistributionalRegressor(), "numbers"),
    "monotone": (condist.MonotoneIndexRegressor(), "numbers"),
    "linear": (condist.DistributionalIndexRegressor(), "numbers"),
    "score": (condist.DistributionalIndexRegressor(method="score"), "numbers"),
    "learned": (condist.LearnedIndexRegressor(), "numbers"),
    "gaussian": (condist.SplineRegressor(), "numbers"),
    "conditional": (condist.SplineConditionalDensity(), "numbers"),
    "poisson": (condist.SplineRegressor(family="poisson"), "counts"),
    "classifier": (condist.SplineClassifier(), "classes"),
    "cox": (condist.SplineCox(), "times"),
    "hazard": (condist.SplineHazard(), "times"),
    "censored_linear": (condist.DistributionalIndexRegressor(), "times"),
    "censored_learned": (condist.LearnedIndexRegressor(), "times"),
}


@dataclass(frozen=True)
class Problem:
    """Shuffled rows, of which the first ``n`` are for training."""

    X: pd.DataFrame
    y: np.ndarray
    n: int
    #: The numeric column that is most correlated with the response.
    leading: str
    options: dict = field(default_factory=dict)

    def with_columns(self, **columns):
        return replace(self, X=self.X.assign(**columns))


def read(table, kind, rows):
    X, y = from_package(TABLES[kind][table])
    n = min(rows, len(y) // 2)
    X, y = X[: n + HELD_OUT_ROWS].reset_index(drop=True), y[: n + HELD_OUT_ROWS]
    target = condist.survival_target(y, X.pop(EVENTS[table])) if kind == "times" else y
    correlations = X[:n].select_dtypes("number").corrwith(pd.Series(y[:n]))
    leading = correlations.abs().idxmax()
    # The isotonic fit takes the response to rise with its column.
    X[leading] = X[leading] * np.sign(correlations[leading])
    return Problem(X, target, n, leading)


def dates(days):
    return pd.Timestamp("2020-01-01") + pd.to_timedelta(np.round(days), "D")


def unrelated_date(problem, rng):
    return problem.with_columns(date=dates(rng.permutation(len(problem.y))))


def later_date(problem, rng):
    """The held-out rows come after the others."""
    return problem.with_columns(date=dates(np.arange(len(problem.y))))


def later_date_index(problem, rng):
    return replace(problem, X=problem.X.set_index(dates(np.arange(len(problem.y)))))


def date_in_step(problem, rng):
    column = problem.X[problem.leading]
    return problem.with_columns(date=dates(365 * (column - column.mean()) / column.std()))


def nearly_equal_weights(problem, rng):
    return replace(problem, options={"sample_weight": rng.uniform(0.99, 1.01, problem.n)})


def unrelated_groups(problem, rng):
    return replace(problem, options={"groups": rng.permutation(problem.n) // 5})


def unrelated_labels(problem, rng):
    return problem.with_columns(label=rng.choice(list("abcdefghij"), len(problem.y)))


def other_units(problem, rng):
    numbers = problem.X.select_dtypes("number")
    return problem.with_columns(**numbers * 10 ** rng.uniform(-3, 3, numbers.shape[1]))


def copied_column(problem, rng):
    return problem.with_columns(copy=problem.X[problem.leading])


def missing_cell(problem, rng):
    column = problem.X[problem.leading]
    is_lost = column.index == rng.integers(problem.n)
    return problem.with_columns(**{problem.leading: column.mask(is_lost)})


CHANGES = {
    change.__name__: change
    for change in (
        *(unrelated_date, later_date, later_date_index, date_in_step, nearly_equal_weights),
        *(unrelated_groups, unrelated_labels, other_units, copied_column, missing_cell),
    )
}


def applies(estimator, change):
    if change == "unrelated_groups":
        return has_fit_parameter(ESTIMATORS[estimator][0], "groups")
    # Each column of an isotonic fit is a claim about the order, so a new one is not harmless.
    return estimator != "isotonic" or change not in {
        "unrelated_date",
        "later_date",
        "unrelated_labels",
    }


def proper_score(model, X, y):
    if is_classifier(model):
        return brier_score_loss(y, model.predict_proba(X))
    if hasattr(model, "predict_distribution"):
        return crps(y, model.predict_distribution(X))
    return mean_squared_error(y, model.predict(X))


def standard_errors(model, X, y):
    """Those of a spline's function at each row, or of each coefficient over its size."""
    if hasattr(model, "predict_eta"):
        at = None
        if isinstance(model, condist.SplineHazard | condist.SplineConditionalDensity):
            at = np.median(y["stop"] if y.dtype.names else y)
        return pd.Series(model.predict_eta(X, at).standard_error)
    if hasattr(model, "coef_se_"):
        summary = model.summary()
        return pd.Series(1 / np.abs(summary["z"]), summary["column"])
    return pd.Series(dtype=float)


@cache
def assess(estimator, table, change, rows, seed):
    model, kind = ESTIMATORS[estimator]
    problem = read(table, kind, rows)
    if estimator == "isotonic":
        problem = replace(problem, X=problem.X[[problem.leading]])
    if change is not None:
        # The seed's own stream shuffled the table, and could tell a row's original place.
        problem = CHANGES[change](problem, np.random.default_rng(seed).spawn(1)[0])
    X, y, n = problem.X, problem.y, problem.n
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        model = clone(model).set_params(n_jobs=1).fit(X.iloc[:n], y[:n], **problem.options)
        return proper_score(model, X.iloc[n:], y[n:]), standard_errors(model, X.iloc[n:], y[n:])


def effects(estimator, table, change, rows=TRAINING_ROWS, seed=0):
    """The relative changes. That of the standard errors is NaN for a model without any."""
    score, errors = assess(estimator, table, None, rows, seed)
    new_score, new_errors = assess(estimator, table, change, rows, seed)
    ratios = (new_errors / errors).dropna()
    return {"score": new_score / score - 1, "standard errors": ratios.median() - 1}


def report(results):
    """Prints the tables, and returns whether all changes are within the bounds."""
    is_flat = True
    for measure, values in results.items():
        by_pair = values.dropna().groupby(level=["estimator", "change"], sort=False)
        means, worst = by_pair.mean(), by_pair.agg(lambda changes: max(changes, key=abs))
        if means.empty:
            continue
        is_beyond = (means.abs() > MEAN_BOUND) | (worst.abs() > TABLE_BOUND)
        cells = means.map("{:+.1%}".format) + worst.map(" ({:+.1%})".format)
        cells += is_beyond.map({True: "*", False: " "})
        print(f"\n{measure}: the mean change (that on the worst table); * is beyond a bound")
        print(cells.unstack("estimator", fill_value="").to_string())
        is_flat &= not is_beyond.any()
    return is_flat


def main():
    names = [name for tables in TABLES.values() for name in tables]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--estimators", nargs="+", choices=ESTIMATORS, default=ESTIMATORS)
    parser.add_argument("--changes", nargs="+", choices=CHANGES, default=CHANGES)
    parser.add_argument("--tables", nargs="+", choices=names, default=names)
    parser.add_argument("--rows", type=int, default=TRAINING_ROWS, help="the most to train on")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    runs = [
        (estimator, table, change)
        for estimator in options.estimators
        for table in TABLES[ESTIMATORS[estimator][1]]
        for change in options.changes
        if table in options.tables and applies(estimator, change)
    ]
    if not runs:
        parser.error("these tables and changes suit none of these estimators")
    found = []
    for run in runs:
        found.append(effects(*run, options.rows, options.seed))
        print(*run, *(f"{change:+.1%}" for change in found[-1].values()), file=sys.stderr)
    index = pd.MultiIndex.from_tuples(runs, names=["estimator", "table", "change"])
    sys.exit(not report(pd.DataFrame(found, index)))


if __name__ == "__main__":
    main()
