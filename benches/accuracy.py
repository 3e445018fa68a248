"""Scores the default index models beside CatBoost on real tables, uncleaned and on one thread.

    OMP_NUM_THREADS=1 python benches/accuracy.py [--unseen | --data FOLDER] [--peers FILE]

Fold k tests the rows that are k modulo 4; from 2,000 rows on, only fold 0 is used. The score is
twice the mean pinball loss at the levels 0.05 to 0.95. FOLDER holds CSV files with the response
last. FILE holds other methods' scores on the same folds, in the columns table, method and score.
"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy_tables import SIXTEEN, UNSEEN, from_file, from_package
from condist import DistributionalIndexRegressor, Distributions, LearnedIndexRegressor
from scipy.stats import gmean

LEVELS = np.arange(1, 20) / 20


def ours(model, X, y, X_new):
    return model.set_params(n_jobs=1).fit(X, y).predict_distribution(X_new)


def catboost(X, y, X_new):
    from catboost import CatBoostRegressor

    text = list(X.select_dtypes(exclude=["number", "bool"]))
    X, X_new = (table.fillna(dict.fromkeys(text, "missing")) for table in (X, X_new))
    loss, cut = f"MultiQuantile:alpha={','.join(map(str, LEVELS))}", len(y) // 5
    options = {"thread_count": 1, "verbose": False, "allow_writing_files": False}
    model = CatBoostRegressor(1000, 0.06, loss_function=loss, cat_features=text, **options)
    model.fit(X[cut:], y[cut:], eval_set=(X[:cut], y[:cut]), early_stopping_rounds=50)
    return Distributions.from_quantiles(model.predict(X_new), LEVELS)


METHODS = {
    "learned": partial(ours, LearnedIndexRegressor()),
    "linear": partial(ours, DistributionalIndexRegressor()),
    "score": partial(ours, DistributionalIndexRegressor(method="score")),
    "catboost": catboost,
}


def cross_validate(method, X, y):
    losses, pits, start = [], [], time.process_time()
    for k in range(4 if len(y) < 2000 else 1):
        is_test = np.arange(len(y)) % 4 == k
        forecast = METHODS[method](X[~is_test], y[~is_test], X[is_test])
        errors = y[is_test, None] - forecast.quantiles(LEVELS)
        losses.append(2 * np.maximum(LEVELS * errors, (LEVELS - 1) * errors).mean(axis=1))
        pits.append(forecast.pit(y[is_test], rng=k + 1))
    seconds, reach = time.process_time() - start, np.abs(2 * np.concatenate(pits) - 1)
    return {
        "score": np.concatenate(losses).mean(),
        "in 90%": np.mean(reach < 0.9),
        "outside 99%": np.mean(reach > 0.99),
        "outside 99.9%": np.mean(reach > 0.999),
        "rows": len(reach),
        "seconds": seconds,
    }


def report(results, peers):
    for measure in "score", "in 90%", "outside 99%":
        print(f"\n{measure}\n{results[measure].unstack(sort=False).to_string()}")
    totals = results.assign(far=results["outside 99.9%"] * results["rows"]).groupby(level=1).sum()
    totals["outside 99.9%, pooled"] = totals["far"] / totals["rows"]
    print(f"\n{totals[['outside 99.9%, pooled', 'seconds']].to_string()}")
    scores = results["score"].unstack(sort=False)
    rivals = scores.filter(["catboost"])
    if peers is not None:
        peers = peers.drop(columns=["learned", "linear", "score"], errors="ignore").loc[
            scores.index
        ]
        rivals = rivals.join(peers.add_prefix("listed "))
        rivals["best"] = rivals.min(axis=1)
    for name, summary in ("geometric mean", gmean), ("greatest", np.max):
        ratios = {rival: scores.div(s, axis=0).apply(summary) for rival, s in rivals.items()}
        print(f"\n{name} of the score over\n{pd.DataFrame(ratios).to_string()}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--unseen", action="store_true")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--peers", type=Path)
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "X has missing values")

    described = UNSEEN if options.unseen else SIXTEEN
    tables = {name: partial(from_package, text) for name, text in described.items()}
    if options.data:
        paths = (path for path in sorted(options.data.glob("*.csv")) if "peer" not in path.stem)
        tables = {path.stem: partial(from_file, path) for path in paths}
    results = {}
    for name in options.tables or tables:
        X, y = tables[name]()
        results |= {(name, method): cross_validate(method, X, y) for method in options.methods}
    peers = options.peers and pd.read_csv(options.peers).pivot(index="table", columns="method")
    pd.set_option("display.float_format", "{:.5g}".format)
    report(pd.DataFrame(results).T, None if peers is None else peers["score"])


if __name__ == "__main__":
    main()
