"""Backtests the default models on real series, with and without their allowance for time.

    OMP_NUM_THREADS=1 python benches/over_time.py [--unseen]

Each of the last six tenths of a series is forecast by a fit to the four tenths before it.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from condist import (
    DistributionalIndexRegressor,
    Distributions,
    LearnedIndexRegressor,
    SplineConditionalDensity,
    SplineRegressor,
)
from scipy.stats import gmean
from series_tables import TUNING, UNSEEN, from_package

MODELS = {
    "learned": LearnedIndexRegressor,
    "linear": DistributionalIndexRegressor,
    "spline": SplineRegressor,
    "density": SplineConditionalDensity,
}


def backtest(model, X, y):
    times = X["time"].to_numpy()
    # Rows of one time stay on one side of a cut.
    cuts = [*times.searchsorted(times[np.arange(10) * len(y) // 10]), len(y)]
    forecast = Distributions.concatenate(
        model.fit(X[start:origin], y[start:origin]).predict_distribution(X[origin:end])
        for start, origin, end in zip(cuts, cuts[4:], cuts[5:], strict=False)
    )
    reach = np.abs(2 * forecast.pit(y[cuts[4] :], rng=1) - 1)
    covered = {f"in {level:.0%}": np.mean(reach < level) for level in (0.5, 0.9, 0.99)}
    return covered | {"CRPS": forecast.crps(y[cuts[4] :]).mean()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--unseen", action="store_true")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "X has missing values")
    pd.set_option("display.float_format", "{:.3f}".format)

    series = {name: from_package(d) for name, d in (UNSEEN if options.unseen else TUNING).items()}
    for name in options.models:
        timed, plain = (
            pd.DataFrame(
                {
                    k: backtest(MODELS[name](time=time, n_jobs=1), *table)
                    for k, table in series.items()
                }
            ).T
            for time in ("time", None)
        )
        ratios = timed.pop("CRPS") / plain["CRPS"]
        timed["in 90%, time=None"] = plain["in 90%"]
        summary = timed.agg(["mean", "min", "max"])
        summary["CRPS ratio"], timed["CRPS ratio"] = (
            [gmean(ratios), ratios.min(), ratios.max()],
            ratios,
        )
        print(f"\n{name}\n{pd.concat([timed, summary]).to_string()}")


if __name__ == "__main__":
    main()
