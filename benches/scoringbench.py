"""Scores the default learner on the folds of ScoringBench, beside the published scores.

    python benches/scoringbench.py FOLDER [--effort 1] [--folds 5] [--tables NAME ...]

FOLDER holds data/TABLE.csv.gz with the response last, and peer_scores.csv with the columns table,
method and crps. With fewer than five folds, it needs the columns fold0 and so on too.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from condist import LearnedIndexRegressor
from scipy.stats import gmean
from sklearn.model_selection import KFold

#: The benchmark's limits on the training and test rows of a fold, and its seeds for them.
LIMITS = (2400, 420294), (600, 420295)


def folds_of(path):
    table = pd.read_csv(path).to_numpy(float)
    for k, split in enumerate(KFold(5, shuffle=True, random_state=42).split(table)):
        train, test = (
            table[np.random.default_rng(seed + k).choice(rows, most, replace=False)]
            if len(rows) > most
            else table[rows]
            for rows, (most, seed) in zip(split, LIMITS, strict=True)
        )
        yield train[:, :-1], train[:, -1], test[:, :-1], test[:, -1]


def score(model, X, y, X_new, y_new):
    start = time.process_time()
    forecast = model.fit(X, y).predict_distribution(X_new)
    seconds, reach = time.process_time() - start, np.abs(2 * forecast.pit(y_new, rng=1) - 1)
    return {"crps": forecast.crps(y_new).mean(), "in 90%": np.mean(reach < 0.9), "seconds": seconds}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--effort", type=float, default=1)
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--tables", nargs="+")
    options = parser.parse_args()

    listed = pd.read_csv(options.folder / "peer_scores.csv", index_col=["table", "method"])
    columns = ["crps"] if options.folds == 5 else [f"fold{k}" for k in range(options.folds)]
    peers = listed[columns].mean(axis=1).unstack().dropna(axis=1)
    model, results = LearnedIndexRegressor(effort=options.effort, n_jobs=1), {}
    for name in options.tables or peers.index:
        folds = list(folds_of(options.folder / "data" / f"{name}.csv.gz"))[: options.folds]
        results[name] = pd.DataFrame([score(model, *fold) for fold in folds]).mean()
    ours = pd.DataFrame(results).T
    ratios = peers.loc[ours.index].rdiv(ours["crps"], axis=0)
    pd.set_option("display.float_format", "{:.4g}".format)
    print(ours.assign(**{"over TabICL v2": ratios["tabicl_v2"]}).to_string())
    print(f"\ngeometric mean of our CRPS over\n{ratios.apply(gmean).to_string()}")
    print(f"\nmedian CPU seconds of a fold: {ours['seconds'].median():.2f}")


if __name__ == "__main__":
    main()
