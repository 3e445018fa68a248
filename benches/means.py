"""Whether the predicted means of held-out rows add up, on ten skewed real tables.

    OMP_NUM_THREADS=1 python benches/means.py [--estimators ...] [--rows 3000]

Each half of a table is predicted from the other. The distance between the predicted and the actual
total is given in standard errors, overall and for the worst fifth of the predictions. The last
column is the forecasts' standard deviation over that of their errors.
"""

import argparse
import warnings

import condist
import numpy as np
import pandas as pd
from accuracy_tables import from_package
from sklearn.base import clone

#: As in `accuracy_tables`. No method or constant was chosen on these.
TABLES = {
    "doctor": "AER DoctorVisits visits",
    "trips": "AER RecreationDemand trips",
    "assets": "wooldridge k401ksubs nettfa incsq agesq",
    "earnings": "wooldridge jtrain3 re78 unem78 em78",
    "arrests": "wooldridge crime1 narr86 nfarr86 nparr86",
    "hospital": "COUNT medpar los provnum",
    "diamonds": "ggplot2 diamonds price",
    "alcohol": "Ecdat BudgetUK walc wfood wfuel wcloth wtrans wother",
    "patents": "Ecdat PatentsRD patent fi",
    "cigarettes": "wooldridge smoke cigs",
}
ESTIMATORS = {
    "linear": condist.DistributionalIndexRegressor(),
    "learned": condist.LearnedIndexRegressor(),
}


def assess(model, X, y):
    means, variances = np.empty((2, len(y)))
    for is_held in np.arange(len(y)) % 2 == np.c_[[0, 1]]:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            forecast = clone(model).fit(X[~is_held], y[~is_held]).predict_distribution(X[is_held])
        means[is_held], variances[is_held] = forecast.mean(), forecast.variance()
    errors, fifths = means - y, np.argsort(np.argsort(means)) * 5 // len(y)
    # A fifth of nothing but zeros shows no variance, so the forecasts' own is a floor there.
    squares = np.maximum(np.bincount(fifths, errors**2), np.bincount(fifths, variances))
    by_fifth = np.bincount(fifths, errors) / np.sqrt(squares)
    return {
        "predicted / actual": means.sum() / y.sum(),
        "distance": errors.sum() / np.linalg.norm(errors),
        "worst fifth": max(by_fifth, key=abs),
        "spread": np.sqrt(variances.sum()) / np.linalg.norm(errors),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--estimators", nargs="+", choices=ESTIMATORS, default=ESTIMATORS)
    parser.add_argument("--rows", type=int, default=3000, help="the most to take from a table")
    options = parser.parse_args()
    tables = {name: from_package(description) for name, description in TABLES.items()}
    for estimator in options.estimators:
        model, n = ESTIMATORS[estimator], options.rows
        found = pd.DataFrame({k: assess(model, X[:n], y[:n]) for k, (X, y) in tables.items()}).T
        overall, fifths = (found[["distance", "worst fifth"]].abs() <= 2).sum()
        print(f"\n{estimator}\n{found.round(2)}")
        print(f"Within two standard errors: {overall} overall, and {fifths} in each fifth.")


if __name__ == "__main__":
    main()
