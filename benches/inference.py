"""How often the 95% intervals of the index model hold the truth, in simulations.

python benches/inference.py [errors] [sizes] [bands] [--samples COUNT]
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from condist import DistributionalIndexRegressor, confidence_bands
from index_designs import RESPONSES, paper, rare_events, skewed
from joblib import Parallel, delayed
from scipy.stats import expon, norm

DESIGNS = {
    "paper, gaussian": paper,
    "paper, exponential": partial(paper, noise="exponential"),
} | {f"skewed, {response}": partial(skewed, response=response) for response in RESPONSES}
DESIGNS["4% of the responses are 1"] = rare_events
#: The quantile bands are measured on the paper's designs, at rows with these equal entries.
ENTRIES, LEVELS = np.array([0.35, 0.5, 0.65]), np.array([0.1, 0.5, 0.9])


def averaged(trial, samples):
    """The mean of each of the trial's results, over independent samples."""
    results = Parallel(-1)(delayed(trial)(np.random.default_rng(seed)) for seed in range(samples))
    return [np.mean(values, axis=0) for values in zip(*results, strict=True)]


def sandwich_trial(design, n, rng):
    X, y, alpha = design(n, rng)
    score = DistributionalIndexRegressor(method="score", calibrate=False).fit(X, y)
    table = score.summary()
    covered = (table["lower 95%"] <= alpha) & (alpha <= table["upper 95%"])
    return covered, np.abs(score.coef_ - alpha) <= 1.96 * score.coef_se_


def error_trial(design, n, rng):
    X, y, alpha = design(n, rng)
    models = (DistributionalIndexRegressor(method=m).fit(X, y) for m in ("score", "least_squares"))
    return [np.linalg.norm(model.coef_ - alpha) for model in models]


def errors(samples):
    print("| design | n | coverage | least and most | of 1.96 `coef_se_` | index error ratio |")
    print("| --- " * 6 + "|")
    for name, design in DESIGNS.items():
        for n in (1000, 8000):
            covered, within = averaged(partial(sandwich_trial, design, n), samples)
            score, minimiser = averaged(partial(error_trial, design, n), samples // 10)
            spread = f"{covered.min():.1%} to {covered.max():.1%}"
            shares = f"{covered.mean():.1%} | {spread} | {within.mean():.1%}"
            print(f"| {name} | {n} | {shares} | {score / minimiser:.2f} |", flush=True)


def null_design(name, rng, n=600):
    """X, y and the other arguments of a fit. The columns from "null" on have no effect."""
    X = pd.DataFrame(rng.gamma(3, size=(n, 4)), columns=["a", "b", "null", "other"])
    X["town"], noise, options = rng.choice(list("pqrs"), n), rng.normal(size=n), {}
    if name == "rare levels":
        rare = [f"r{k}" for k in range(8)]
        X.loc[rng.choice(n, 16, replace=False), "town"] = np.repeat(rare, [1, 1, 1, 1, 2, 2, 3, 5])
    elif name == "survey weights":
        options["sample_weight"] = rng.lognormal(0, 1, n)
    elif name == "groups":
        options["groups"] = groups = np.arange(n) % 60
        X["null"], noise = rng.normal(size=60)[groups], noise + rng.normal(size=60)[groups]
    signal = {"no signal": 0, "weak signal": 0.08}.get(name, 0.5)
    z = signal * (X["a"] + X["b"] / 2 - 4.5)
    return X, np.exp(z + 0.1 * z**3 + noise), options


def size_trial(name, rng):
    X, y, options = null_design(name, rng)
    model = DistributionalIndexRegressor(method="score", calibrate=False).fit(X, y, **options)
    p, joint = model.summary()["p"], model.test_effects()["p"]
    return p[2] < 0.05, np.mean(p[4:] < 0.05), joint[1] < 0.05, joint[0] < 0.05


def sizes(samples):
    print("| design | a column | a category | all categories | any column |\n" + "| --- " * 5 + "|")
    for name in "no signal", "weak signal", "signal", "rare levels", "survey weights", "groups":
        shares = averaged(partial(size_trial, name), samples)
        print(f"| {name} | {' | '.join(f'{share:.1%}' for share in shares)} |", flush=True)


def bands_trial(noise, n, method, rng):
    X, y, alpha = paper(n, rng, noise=noise)
    X_new = np.outer(ENTRIES, np.ones(len(alpha)))
    cube = (X_new @ alpha)[:, None] ** 3
    truth = norm.ppf(LEVELS, cube) if noise == "gaussian" else expon.ppf(LEVELS, 0, cube)
    model = DistributionalIndexRegressor(method=method).fit(X, y)
    bands = confidence_bands(model, X, y, X_new, levels=LEVELS, n_resamples=100)
    pairs = [(bands.coef, alpha), (bands.quantiles, truth)]
    return [(band.lower <= true) & (true <= band.upper) for band, true in pairs]


def bands(samples):
    print("| design | n | method | coefficients | 10% quantile | median | 90% quantile |")
    print("| --- " * 7 + "|")
    for noise in ("gaussian", "exponential"):
        for n, method in [(1000, "least_squares"), (1000, "score"), (8000, "score")]:
            coef, quantiles = averaged(partial(bands_trial, noise, n, method), samples // 10)
            shares = " | ".join(f"{share:.1%}" for share in [coef.mean(), *quantiles.mean(axis=0)])
            print(f"| paper, {noise} | {n} | {method} | {shares} |", flush=True)


if __name__ == "__main__":
    sections = {"errors": errors, "sizes": sizes, "bands": bands}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(sections), help=", ".join(sections))
    parser.add_argument("--samples", type=int, default=1000, help="slow measures take a tenth")
    options = parser.parse_args()
    for section in options.sections:
        sections[section](options.samples)
