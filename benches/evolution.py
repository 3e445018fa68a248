"""Times fits on one thread with our CMA-ES, and with that of the cmaes package in its place.

python benches/evolution.py [--data FOLDER]
"""

import argparse
from functools import partial
from pathlib import Path
from unittest import mock

import cmaes
import numpy as np
import pandas as pd
from condist import DistributionalIndexRegressor, MonotoneIndexRegressor
from condist.index.search import polish
from index_designs import paper
from timing import race, show


class PackagedEvolution:
    def __init__(self, d, population, rng):
        seed = int(rng.integers(2**31))
        self._strategy = cmaes.CMA(np.zeros(d), 1.0, seed=seed, population_size=population)

    def ask(self):
        self._points = [self._strategy.ask() for _ in range(self._strategy.population_size)]
        return np.array(self._points)

    def tell(self, values):
        self._strategy.tell(list(zip(self._points, values, strict=True)))


def with_package(fit):
    with mock.patch.object(polish, "Evolution", PackagedEvolution):
        fit()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="also the CSV files here, response last")
    folder, rng = parser.parse_args().data, np.random.default_rng(0)
    samples = {f"n = {n:,}, d = 3": paper(n, rng)[:2] for n in (100, 300, 1000, 8192)}
    for name in ("yacht", "house", "concrete") if folder else ():
        table = pd.read_csv(folder / f"{name}.csv")
        samples[f"{name}, n = {len(table):,}"] = table.iloc[:, :-1], table.iloc[:, -1]
    print("| work | time | result |\n| --- | --- | --- |")
    for model in DistributionalIndexRegressor(n_jobs=1), MonotoneIndexRegressor(n_jobs=1):
        for name, (X, y) in samples.items():
            fit = partial(model.fit, X, y)
            ours, theirs = race(fit, partial(with_package, fit))
            show(f"{type(model).__name__}, {name}", ours, f"{theirs / ours:.2f}x the package")
