"""Times the index models beside isodistrreg 0.6.0, in one process, and prints the ratios.

    python benches/compare.py [SECTION ...] [--data FOLDER]

A time is the least wall-clock time of several runs, which alternate with those of what it is
compared to. "Peer" is one ``IDR`` fit, and "sort" is ``numpy.argsort`` of n doubles.
"""

import argparse
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from compare_orders import censoring, orders, survival_tables
from condist import (
    DistributionalIndexRegressor,
    IsotonicDistributionalRegressor,
    LearnedIndexRegressor,
    MonotoneIndexRegressor,
    confidence_bands,
    criterion,
)
from condist.index.search.losses import Criterion, SquaredError
from condist.index.search.rows import TrainingRows
from index_designs import HARD_SHAPES, paper
from isodistrreg import IDR
from scipy.optimize import isotonic_regression
from sklearn.linear_model import LassoCV
from timing import in_new_process, peak_bytes, race, show

MILLION = 1_000_000
rng = np.random.default_rng(0)


def sort(n):
    return partial(np.argsort, rng.random(n))


def batch(X, y, alpha, count, n_jobs=1, **options):
    alphas = alpha + 0.02 * rng.normal(size=(count, len(alpha)))
    return partial(criterion, X, y, alphas, n_jobs=n_jobs, **options)


def criteria():
    for n, count in [(8192, 200), (32768, 100), (MILLION, 16)]:
        X, y, alpha = paper(n, rng)
        other = sort(n) if n == MILLION else partial(IDR, y=y, X=X @ alpha)
        weighted = batch(X, y, alpha, count, sample_weight=rng.random(n))
        times = race(batch(X, y, alpha, count), weighted, other)
        ours, weighted, theirs = times / [count, count, 1]
        ratio = f"{ours / theirs:.1f} sorts" if n == MILLION else f"{theirs / ours:.0f}x peer"
        show(f"criterion for one direction, n = {n:,}", ours, ratio)
        show("the same with weights", weighted, f"{weighted / ours:.2f}x the unweighted time")


def shapes():
    X, y, alpha = paper(MILLION, rng)
    z, directions = np.sort(X @ alpha), np.ones((6, 1))
    samples = {"usual": (X @ alpha, y)} | {name: f(z, rng) for name, f in HARD_SHAPES.items()}
    losses = [
        Criterion(TrainingRows(z[:, None], y, None, 1), "empirical") for z, y in samples.values()
    ]
    times = race(*(partial(loss, directions) for loss in losses)) / len(directions)
    for name, seconds in zip(samples, times, strict=True):
        show(f"criterion, n = 1,000,000, {name}", seconds, f"{seconds / times[0]:.2f}x usual")


def threads():
    small, (X, y, alpha) = paper(414, rng), paper(MILLION, rng)
    wide = paper(MILLION, rng, d=20)[:2]
    works = {
        "a batch of 1000, n = 414": lambda k: batch(*small, 1000, k),
        "one evaluation in a search, n = 1,000,000": lambda k: partial(
            Criterion(TrainingRows(X, y, None, k), "empirical"), alpha
        ),
        "one call of `criterion`, n = 1,000,000": lambda k: batch(X, y, alpha, 1, k),
        "a fit, n = 1,000,000, d = 20": lambda k: partial(
            DistributionalIndexRegressor(n_jobs=k).fit, *wide
        ),
    }
    for name, work in works.items():
        one, two = race(work(1), work(2))
        show(f"two threads: {name}", two, f"{one / two:.2f}x; serial share {2 * two / one - 1:.0%}")


def forecasts():
    for n in (414, 8192):
        X, y, alpha = paper(n, rng)
        model, z = IsotonicDistributionalRegressor(), X @ alpha
        ours, theirs = race(partial(model.fit, z, y), partial(IDR, y=y, X=z))
        show(f"isotonic fit, n = {n:,}", ours, f"{theirs / ours:.1f}x peer")

    X, y_new, alpha = paper(20_000, rng)
    peer, new = IDR(y=y, X=z), X @ alpha
    levels, grid, ordered = np.arange(1, 10) / 10, np.linspace(-2, 5, 200), np.sort(new)
    forecast = partial(model.predict_distribution, new)

    def peer_crps():
        steps = np.diff(peer.thresholds).astype(np.float32)
        for rows in np.array_split(np.arange(len(new)), 200):
            misses = peer.cdf(new[rows])[:, :-1] - (y_new[rows, None] <= peer.thresholds[:-1])
            np.square(misses) @ steps

    queries = {
        "mean": (lambda: forecast().mean(), lambda: peer.predict(new)),
        "9 quantiles": (
            lambda: forecast().quantiles(levels),
            lambda: peer.quantile(new[:, None], levels),
        ),
        "CRPS": (lambda: forecast().crps(y_new), peer_crps),
        "paired `cdf`": (lambda: forecast().cdf(y_new), lambda: peer.cdf_at(new, y_new)),
        "`cdf_grid` at 200 thresholds": (
            lambda: model.predict_distribution(ordered).cdf_grid(grid),
            lambda: peer.cdf_grid(ordered, grid),
        ),
    }
    for name, calls in queries.items():
        ours, theirs = race(*calls, seconds=1)
        show(f"{name}, 20,000 new rows", ours, f"{theirs / ours:.1f}x the peer's call")


def fits():
    for n, d in [(8192, 3), (MILLION, 20)]:
        X, y, alpha = paper(n, rng, d)
        other, unit = (sort(n), "sorts") if d > 3 else (partial(IDR, y=y, X=X @ alpha), "peer fits")
        models = (DistributionalIndexRegressor(n_jobs=2, calibrate=c) for c in (True, False))
        ours, plain, theirs = race(*(partial(model.fit, X, y) for model in models), other)
        show(f"default fit, n = {n:,}, d = {d}", ours, f"{ours / theirs:.3g} {unit}")
        show("the same with `calibrate=False`", plain, f"{plain / theirs:.3g} {unit}")

    def scipy_loss(loss, alphas):
        def error(alpha):
            y = loss.rows.y[np.argsort(loss.rows.project(alpha))]
            return np.mean((y - isotonic_regression(y).x) ** 2)

        return np.array([error(alpha) for alpha in np.atleast_2d(alphas)])

    def over_scipy():
        with mock.patch.object(SquaredError, "__call__", scipy_loss):
            fit()

    fit = partial(MonotoneIndexRegressor().fit, *paper(MILLION, rng)[:2])
    ours, theirs = race(fit, over_scipy)
    show("monotone fit, n = 1,000,000", ours, f"{theirs / ours:.1f}x the same search over SciPy")


def wide():
    """Five of 2,000 columns matter, through a nonlinear link. The lasso's link is the peer's."""
    levels, losses, times = np.arange(1, 100) / 100, [], []

    def ours():
        model = DistributionalIndexRegressor(l1_ratio=1, n_jobs=1).fit(X[:200], y[:200])
        return model.predict_distribution(X[200:]).quantiles(levels)

    def peer():
        lasso = LassoCV().fit(X[:200], y[:200])
        fit = IDR(y=y[:200], X=lasso.predict(X[:200]))
        return fit.quantile(lasso.predict(X[200:])[:, None], levels)

    for _ in range(5):
        X = rng.normal(size=(1200, 2000))
        y = np.exp(X[:, :5].sum(axis=1) / np.sqrt(5)) + 0.3 * rng.normal(size=len(X))
        errors = y[200:, None] - np.array([ours(), peer()])
        losses.append(np.maximum(levels * errors, (levels - 1) * errors).mean(axis=(1, 2)))
        times.append(race(ours, peer, seconds=0, rounds=1))
    (own, other), (seconds, theirs) = np.mean(losses, axis=0), np.mean(times, axis=0)
    result = f"{seconds / theirs:.2f} of the time and {own / other:.2f} of the CRPS of the lasso"
    show("`l1_ratio=1`, n = 200, d = 2,000", seconds, result)

    X, y, _ = paper(20, rng, 5000)
    show("default fit, n = 20, d = 5,000", *race(partial(DistributionalIndexRegressor().fit, X, y)))
    X, y, _ = paper(300, rng, 5)
    bands = partial(confidence_bands, DistributionalIndexRegressor().fit(X, y), X, y, n_jobs=1)
    show("`confidence_bands`, n = 300, d = 5", *race(bands, rounds=1))


def peak_bytes_a_row(d):
    X, y, _ = paper(MILLION, rng, d)
    model = DistributionalIndexRegressor().fit(X[:5000], y[:5000])
    peak = peak_bytes(partial(model.fit, X, y))
    return (peak - X.nbytes) / len(y), len(pickle.dumps(model)) / len(y)


def memory():
    for d in (3, 20):
        peak, saved = in_new_process(peak_bytes_a_row, d)
        result = f"{peak:.0f} B a row beyond two copies of X; pickle {saved:.0f} B a row"
        print(f"| peak memory, n = 1,000,000, d = {d} | | {result} |")


def interrupt_delay(call, after):
    threading.Timer(after, os.kill, (os.getpid(), signal.SIGINT)).start()
    start = time.perf_counter()
    try:
        call()
        time.sleep(after)
    except KeyboardInterrupt:
        return time.perf_counter() - start - after


def others():
    for n, d in [(414, 4), (1000, 100), (100_000, 100), (10 * MILLION, 3)]:
        X, y, _ = paper(n, rng, d)
        fit = partial(DistributionalIndexRegressor().fit, X, y)
        show(f"default fit, n = {n:,}, d = {d}", *race(fit, rounds=1))
    delay = max(interrupt_delay(fit, after) for after in (0.3, 0.6, 1, 2, 3))
    show("answer to Ctrl-C in that fit, worst of 5", delay)

    X, y, _ = paper(100_000, rng, 10)
    for kind, table in {"array": X, "DataFrame": pd.DataFrame(X).add_prefix("x")}.items():
        model = DistributionalIndexRegressor()
        show(f"default fit, n = 100,000, d = 10, {kind}", *race(partial(model.fit, table, y)))
        show(f"`predict`, one row, {kind}", *race(partial(model.predict, table[:1]), seconds=0.3))
    table = table[:2000].assign(town=rng.choice(["east", "west", "north"], 2000))
    learned = partial(LearnedIndexRegressor().fit(table, y[:2000]).predict, table.iloc[0].to_dict())
    show("`predict`, one row, dict, learned index", *race(learned, seconds=0.3))
    for code in ("import condist", "from condist import DistributionalIndexRegressor"):
        start = partial(subprocess.run, [sys.executable, "-c", code], check=True)
        show(f"`{code}`, with Python's start", *race(start))


def tables(folder):
    for path in sorted(set(folder.glob("*.csv")) - {folder / "peer_crps.csv"}):
        table = pd.read_csv(path)
        fit = partial(DistributionalIndexRegressor().fit, table.iloc[:, :-1], table.iloc[:, -1])
        show(f"default fit, {path.stem}, n = {len(table):,}", *race(fit, seconds=0.5, rounds=2))


if __name__ == "__main__":
    plain = criteria, shapes, threads, forecasts, fits, wide, memory, others
    sections = {f.__name__: f for f in (*plain, orders, censoring, survival_tables)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(sections), help=", ".join(sections))
    parser.add_argument("--data", type=Path, help="also fit the CSV files here, response last")
    options = parser.parse_args()
    print("| work | time | result |\n| --- | --- | --- |")
    for section in options.sections:
        sections[section]()
    if options.data:
        tables(options.data)
