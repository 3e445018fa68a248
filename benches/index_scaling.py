"""How the time and the saved size of a default index fit grow with rows, columns and levels.

    OMP_NUM_THREADS=1 python benches/index_scaling.py

The base table has 5,000 rows, 5 lognormal columns and a text column with 10 levels.
"""

import pickle
import time

import numpy as np
import pandas as pd
from condist import DistributionalIndexRegressor, LearnedIndexRegressor
from timing import duration

MODELS = {
    "linear": DistributionalIndexRegressor(n_jobs=1),
    "score": DistributionalIndexRegressor(method="score", n_jobs=1),
    "learned": LearnedIndexRegressor(n_jobs=1),
}
BASE = {"rows": 5000, "columns": 5, "levels": 10}


def draw(rows, columns, levels):
    rng = np.random.default_rng(0)
    numbers, codes = rng.lognormal(size=(rows, columns)), rng.integers(levels, size=rows)
    X = pd.DataFrame(numbers).add_prefix("x").assign(town=[f"town {k}" for k in codes])
    index = np.log(numbers[:, :5]).sum(axis=1) / 2 + rng.normal(size=levels)[codes]
    return X, np.exp(index / 2) + rng.standard_t(4, rows)


def measured(model, X, y):
    start = time.process_time()
    model.fit(X, y)
    return f"{duration(time.process_time() - start)}, {len(pickle.dumps(model)) / 1e6:.2g} MB"


if __name__ == "__main__":
    for model in MODELS.values():
        model.fit(*draw(100, 5, 2))
    print(f"| table | its size | {' | '.join(MODELS)} |\n{'| --- ' * (2 + len(MODELS))}|")
    changes = [{name: size * factor} for name, size in BASE.items() for factor in (10, 100)]
    for change in [{}, *changes]:
        X, y = draw(**BASE | change)
        label = "".join(f"{size:,} {name}" for name, size in change.items()) or "base"
        cells = " | ".join(measured(model, X, y) for model in MODELS.values())
        print(f"| {label} | {8 * (X.size + y.size) / 1e6:.3g} MB | {cells} |", flush=True)
