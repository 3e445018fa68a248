"""Time, memory and the gain from a second thread of the spline fits, as the rows grow.

    python benches/spline_scaling.py [DESIGN ...]
    OMP_NUM_THREADS=1 python benches/spline_scaling.py --laws

With --laws, each default fit takes a table of 10,000 rows, four skewed numbers and a text column of
20 levels, and then ten times the rows, the numbers, the levels or the three classes. A cell has the
CPU time on one thread, and the size of the pickled model. The first row has the table's size.
"""

import argparse
import pickle
import time
from dataclasses import replace
from functools import partial

import condist
import numpy as np
import pandas as pd
import spline_designs as designs
from timing import duration, in_new_process, peak_bytes, race

DESIGNS = {
    "A": designs.Logistic(designs.Logistic.space),
    "B": designs.Mixture(),
    "C": designs.Hazard(),
    "Cox": designs.Cox(),
    "D": designs.Beta(),
    "E": designs.Classes(),
    "F": designs.Autoregression(),
}


def measure(name, n):
    design, rng = DESIGNS[name], np.random.default_rng(0)
    design.fit(*design.draw(rng, 1000))
    data = design.draw(rng, n)
    one, two = (partial(replace(design, threads=k).fit, *data) for k in (1, 2))
    return peak_bytes(two), *race(one, two, seconds=3, rounds=1)


def table(rows=10_000, columns=4, levels=20, classes=3):
    """Covariates, and the response of each estimator."""
    rng = np.random.default_rng(0)
    normal, codes = rng.normal(size=(rows, columns)), rng.integers(levels, size=rows)
    X = pd.DataFrame(np.exp(normal)).add_prefix("x").assign(shop=[f"shop {k}" for k in codes])
    eta = normal[:, 0] + np.sin(2 * normal[:, 1]) + rng.normal(0, 0.5, levels)[codes]
    y = np.exp((latent := eta + rng.normal(size=rows)) / 2)
    times = condist.survival_target(np.minimum(y, 2), y < 2)
    return X, {
        condist.SplineRegressor: latent,
        condist.SplineClassifier: pd.qcut(latent, classes, labels=False),
        condist.SplineConditionalDensity: y,
        condist.SplineHazard: times,
        condist.SplineCox: times,
    }


def show_laws():
    changes = {"rows": 100_000, "columns": 40, "levels": 200, "classes": 30}
    tables = [table(), *(table(**{name: size}) for name, size in changes.items())]
    print("| | base | " + " | ".join(f"10x {name}" for name in changes) + " |")
    print("| --- " * (1 + len(tables)) + "|")
    print("| table | " + " | ".join(f"{8e-6 * X.size:.1f} MB" for X, _ in tables) + " |")
    for estimator in tables[0][1]:
        cells = []
        for X, targets in tables if estimator is condist.SplineClassifier else tables[:-1]:
            start = time.process_time()
            model = estimator(n_jobs=1).fit(X, targets[estimator])
            seconds = time.process_time() - start
            cells.append(f"{duration(seconds)}, {len(pickle.dumps(model)) / 1e6:.1f} MB")
        cells += [""] * (len(tables) - len(cells))
        print(f"| `{estimator.__name__}` | {' | '.join(cells)} |", flush=True)


def show_designs(names):
    print("| design | n | one thread | gain from two | peak memory |\n" + "| --- " * 5 + "|")
    for name in names:
        for n in (100_000, 1_000_000):
            peak, one, two = in_new_process(measure, name, n)
            cells = name, f"{n:,}", duration(one), f"{one / two:.2f}x", f"{peak / 1e6:.0f} MB"
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", default=list(DESIGNS), help=", ".join(DESIGNS))
    parser.add_argument("--laws", action="store_true")
    options = parser.parse_args()
    if options.laws:
        show_laws()
    else:
        show_designs(options.designs)
