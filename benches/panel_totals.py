"""The coverage of 90% intervals for totals over units, over times and over both, in backtests.

    OMP_NUM_THREADS=1 python benches/panel_totals.py

Each panel is forecast for the tenth after each of several origins.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from condist import metrics
from dated import load
from over_time import MODELS
from scipy.signal import lfilter

REAL = {
    "cities": "mosaicData Weather high_temp date city",
    "sugar": "stevedata sugar_price value date category",
    "airports": "nycflights13 weather wind_speed time_hour origin",
}


def simulated(seed, units=12, days=150):
    """A wandering level, shocks that all units share, and each unit's own slow errors."""
    rng = np.random.default_rng(seed)
    shared = rng.normal(0, 0.15, days).cumsum() + rng.normal(0, 0.7, days)
    own = lfilter([0.6], [1, -0.7], rng.normal(size=(days, units)), axis=0)
    y = 20 + shared[:, None] + own + rng.normal(0, 2, units)
    dates = pd.date_range("2020", periods=days).repeat(units)
    return pd.DataFrame({"date": dates, "unit": np.tile([*"abcdefghijkl"], days)}), y.ravel()


def coverages(make, X, y, origins):
    time, unit = X.columns
    found = []
    for origin in origins:
        start, end = X[time].searchsorted(X[time].quantile([origin, origin + 0.1]))
        model, new = make(n_jobs=1).fit(X[:start], y[:start]), X[start:end]
        actual, row = pd.Series(y[start:end], new.index), {}
        for name, by in ("over units", time), ("over times", unit), ("over both", None):
            sums = actual.groupby(new[by]).sum() if by else [actual.sum()]
            row[name] = metrics.coverage(sums, model.predict_total(new, by).quantiles([0.05, 0.95]))
        found.append(row)
    return pd.DataFrame(found)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", choices=MODELS, default="learned")
    make = MODELS[parser.parse_args().model]
    warnings.filterwarnings("ignore", "X has missing values")
    origins = np.linspace(0.3, 0.89, 12)
    found = {name: coverages(make, *load(d, 2000), origins) for name, d in REAL.items()}
    found["simulated"] = pd.concat(coverages(make, *simulated(k), [0.89]) for k in range(30))
    print(pd.DataFrame({name: table.mean() for name, table in found.items()}).T.round(2))


if __name__ == "__main__":
    main()
