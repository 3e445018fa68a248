"""Times the spline models beside their peers, one thread each, and compares their errors.

    OMP_NUM_THREADS=1 python benches/splines.py [ROW ...] [--seeds 5]

The peers are gamrs, glum, pygam, and R with mgcv, logspline, polspline, gss and survival. A time is
the median over the seeds of the CPU seconds of one fit, and an error is the mean.
"""

import argparse
import subprocess
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import spline_designs as designs
from scipy.interpolate import BSpline


def timed(function, *arguments):
    start = time.process_time()
    result = function(*arguments)
    return time.process_time() - start, result


def in_r(peer, data, points):
    with tempfile.TemporaryDirectory() as folder:
        np.column_stack(data).tofile(Path(folder, "data"))
        points.tofile(Path(folder, "points"))
        script, sizes = Path(__file__).with_name("spline_peers.R"), (len(data[0]), len(points))
        command = ["Rscript", script, peer, folder, *map(str, sizes)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds, *predictions = np.fromfile(Path(folder, "result"))
    return seconds, np.array(predictions)


def glum(data, points):
    from glum import GeneralizedLinearRegressor

    def matrix(x):
        knots = np.r_[[0] * 4, designs.KNOTS, [1] * 4]
        bases = [BSpline.design_matrix(column, knots, 3).toarray()[:, 1:] for column in x.T]
        product = bases[0][:, :, None] * bases[1][:, None]
        return np.hstack([*bases, product.reshape(len(x), -1)])

    peer = GeneralizedLinearRegressor(family="binomial", alpha=0)
    seconds, _ = timed(lambda x, y: peer.fit(matrix(x), y), *data)
    return seconds, peer.linear_predictor(matrix(points))


def pygam(data, points):
    from pygam import LogisticGAM, s, te

    # One fit at its default smoothing. Its search for the smoothing would take eleven.
    main_effects = [s(j, n_splines=10) for j in range(5)]
    peer = LogisticGAM(sum(main_effects, start=te(0, 1, n_splines=10)))
    seconds, _ = timed(peer.fit, *data)
    chance = peer.predict_proba(points)
    return seconds, np.log(chance / (1 - chance))


def gamrs(design, data, points):
    """The faster of its REML and fREML. A method that does not cover the model falls back."""
    from gamrs import CrTerm, Gam, ReTerm, ScTerm

    terms = [CrTerm(j, k=10) for j in range(4)] + [ReTerm(4)] * bool(design.levels)
    if design.is_monotone:
        terms[2] = ScTerm(2, "increasing", k=10)
    family, runs = (
        {"negative_binomial": "nb", "tweedie": "tw"}.get(design.family, design.family),
        [],
    )
    for method in "REML", "fREML":
        with warnings.catch_warnings(action="ignore"):
            seconds, peer = timed(Gam(terms=terms, family=family, method=method).fit, *data)
        runs.append((seconds, peer.predict(points, scale="link")))
    return min(runs, key=lambda run: run[0])


def beside_gamrs(label, n, **options):
    design = designs.Additive(**options)
    return f"G, {label}", design, n, partial(gamrs, design)


A = designs.Logistic.space
ROWS = {
    "glum": ("A, unpenalised", designs.Logistic(A, 0), 1_000_000, glum),
    "bam": ("A", designs.Logistic(A), 1_000_000, partial(in_r, "bam")),
    "pygam-small": ("A", designs.Logistic(A), 1000, pygam),
    "pygam": ("A", designs.Logistic(A), 100_000, pygam),
    "polyclass": ("E, defaults", designs.Classes(), 10_000, partial(in_r, "polyclass")),
    "logspline": ("B, defaults", designs.Mixture(), 100_000, partial(in_r, "logspline")),
    "hare": ("C, defaults", designs.Hazard(), 10_000, partial(in_r, "hare")),
    "coxph": ("C, unpenalised", designs.Cox(designs.Cox.space, 0), 100_000, partial(in_r, "coxph")),
    "sscden1": ("D, defaults", designs.Beta(), 2000, partial(in_r, "sscden1")),
    "lspec": ("F, defaults", designs.Autoregression(), 16_384, partial(in_r, "lspec")),
    **{
        f"gamrs-{family}-{n}": beside_gamrs(family.capitalize(), n, family=family)
        for n in (1000, 20_000, 200_000)
        for family in ("gaussian", "poisson")
    },
    "gamrs-random": beside_gamrs("Gaussian, 1,000 random levels", 20_000, levels=1000),
    "gamrs-nb": beside_gamrs("negative binomial", 20_000, family="negative_binomial"),
    "gamrs-tweedie": beside_gamrs("Tweedie", 20_000, family="tweedie"),
    "gamrs-monotone": beside_gamrs("Gaussian, one term monotone", 20_000, is_monotone=True),
}


def compare(name, seeds):
    label, design, n, peer = ROWS[name]
    design.fit(*design.draw(np.random.default_rng(0), 1000 if design.penalty else 20_000))
    runs = []
    for seed in range(seeds):
        data = design.draw(np.random.default_rng(seed), n)
        ours, model = timed(design.fit, *data)
        theirs, predictions = peer(data, design.points())
        runs.append([ours, theirs, design.error(design.predict(model)), design.error(predictions)])
    (ours, theirs), (error, peer_error) = np.median(runs, axis=0)[:2], np.mean(runs, axis=0)[2:]
    print(
        f"| {label} | {n:,} | {name.partition('-')[0]} | {ours:.3g} | {theirs:.3g} | "
        f"{theirs / ours:.1f}x | {error:.3g} | {peer_error:.3g} | {error / peer_error:.2f} |",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", default=list(ROWS), help=", ".join(ROWS))
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    print("| design | n | peer | our s | peer's s | speed-up | our error | peer's error | ratio |")
    print("| --- " * 9 + "|")
    for row in options.rows:
        compare(row, options.seeds)
