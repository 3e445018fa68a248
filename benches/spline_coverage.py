"""Simulates how often 95% bands and prediction intervals of the default spline fits cover.

    OMP_NUM_THREADS=1 python benches/spline_coverage.py [--seeds 40] [FAMILY ...]

Eta is a sine, a parabola and a line in three uniform columns, beside an idle one. A band's coverage
is its mean over the rows; an interval's is over new responses of average weight.
"""

import argparse
import warnings

import condist
import numpy as np
from scipy.special import expit


def compound_poisson(eta, k, rng):
    """A Tweedie response with the power 1.5 and the dispersion 1 / k."""
    root = np.exp(eta / 2)
    return rng.gamma(rng.poisson(2 * k * root), root / (2 * k))


#: A response with the mean that eta gives, whose variance is divided by the precision k.
FAMILIES = {
    "gaussian": lambda eta, k, rng: rng.normal(eta, k**-0.5),
    "poisson": lambda eta, k, rng: rng.poisson(k * np.exp(eta)) / k,
    "gamma": lambda eta, k, rng: rng.gamma(2 * k, np.exp(eta) / (2 * k)),
    "inverse_gaussian": lambda eta, k, rng: rng.wald(np.exp(eta), 4 * k),
    "negative_binomial": lambda eta, k, rng: rng.poisson(rng.gamma(2 * k, np.exp(eta) / 2)) / k,
    "tweedie": compound_poisson,
    "binomial": lambda eta, k, rng: (
        rng.binomial(trials := np.ceil(5 * k).astype(int), expit(eta)) / trials
    ),
    "binary": lambda eta, k, rng: rng.random(len(eta)) < expit(eta),
    "cox": lambda eta, k, rng: rng.exponential(np.exp(-eta)),
}
KINDS = "none", "survey", "precision", "copies", "groups"


def covered(family, kind, n, rng):
    X, respond = rng.random((n, 4)), FAMILIES[family]
    eta = np.sin(2 * np.pi * X[:, 0]) + 3 * (X[:, 1] - 0.5) ** 2 + X[:, 2] - 0.5
    weights = rng.lognormal(0, 1, n) if kind in ("survey", "precision") else None
    precision = weights / weights.mean() if kind == "precision" else np.ones(n)
    rows, groups = np.arange(n), None
    y, new = respond(eta, precision, rng), respond(eta, np.ones(n), rng)
    if kind in ("copies", "groups"):
        rows = rows.repeat(rng.integers(1, 5, n))
        groups = rows if kind == "groups" else None
    # Rows of a group differ slightly, so that only `groups` tells of them.
    table = X[rows] + (kind == "groups") * rng.normal(0, 1e-3, (len(rows), 4))
    if family == "cox":
        model, eta = condist.SplineCox(), eta - np.average(eta, weights=weights)
    elif family == "binary":
        model = condist.SplineClassifier()
    else:
        model = condist.SplineRegressor(family=family)
    value, error = model.fit(table, y[rows], weights, groups=groups).predict_eta(X)
    band = np.mean(np.abs(value - eta) < 1.96 * error)
    if family in ("binomial", "binary", "cox"):
        return band, np.nan
    low, high = model.predict_interval(X, 0.95).T
    return band, np.mean((low <= new) & (new <= high))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("families", nargs="*", default=list(FAMILIES), help=", ".join(FAMILIES))
    options = parser.parse_args()
    seeds = range(options.seeds)
    warnings.simplefilter("error")
    print(f"| family | n | {' | '.join(KINDS)} |\n" + "| --- " * (len(KINDS) + 2) + "|")
    for family in options.families:
        for n in 200, 2000:
            cells = []
            for kind in KINDS:
                runs = [covered(family, kind, n, np.random.default_rng(seed)) for seed in seeds]
                shares = 100 * np.mean(runs, axis=0)
                cells.append(" / ".join(f"{share:.0f}" for share in shares if share == share))
            print(f"| {family} | {n:,} | {' | '.join(cells)} |", flush=True)
