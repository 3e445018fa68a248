"""How far the default search ends above one with 50 times the budget, and above the paper's grid.

python benches/search_quality.py [--large] [--data FOLDER]
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from condist import DistributionalIndexRegressor
from index_designs import paper, skewed


def report(name, samples, grid=False):
    rivals = [{"effort": 50, "random_state": 1}] + [{"search": "grid"}] * grid
    values = np.array(
        [
            [
                DistributionalIndexRegressor(penalty=0, calibrate=False, **how).fit(X, y).criterion_
                for how in [{}, *rivals]
            ]
            for X, y, *_ in samples
        ]
    )
    gaps = [f"{gap:.4%}" for gap in (values[:, :1] / values[:, 1:] - 1).mean(axis=0)]
    print(f"| {name} | {len(values)} | {gaps[0]} | {gaps[1] if grid else ''} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true", help="also a million rows; some minutes")
    parser.add_argument("--data", type=Path, help="also the CSV files here, response last")
    options, rng = parser.parse_args(), np.random.default_rng(0)
    print("| data | samples | above 50 times the budget | above the grid |\n" + "| --- " * 4 + "|")
    for n in (256, 2048, 8192):
        for d in (2, 3):
            samples = [paper(n, rng, d, noise) for noise in ("gaussian", "exponential") * 4]
            report(f"paper's designs, n = {n:,}, d = {d}", samples, grid=True)
    report("skewed, n = 8,192, d = 10", [skewed(8192, rng, 10)])
    if options.large:
        report("paper's design, n = 1,000,000, d = 20", [paper(1_000_000, rng, 20)])
    for path in sorted(options.data.glob("*.csv")) if options.data else ():
        if path.stem != "peer_crps":
            table = pd.read_csv(path)
            report(path.stem, [(table.iloc[:, :-1], table.iloc[:, -1])])
