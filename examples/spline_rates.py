"""Measure the rates of convergence in Theorem 2.1 of Huang (2001).

Eta is a function of three variables on the unit cube. The last is a covariate, the time or the
response. It is fitted by maximum likelihood with linear splines on J equal cells, for which p = 2.
With n = J^(2p + d) rows, the squared error should fall as n^(-2p / (2p + d)), where d is the
highest order of interaction.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
from condist import SplineConditionalDensity, SplineHazard, SplineRegressor, survival_target
from condist.terms import RESPONSE, TIME, Name, Terms, spline
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy.integrate import fixed_quad
from scipy.stats import linregress, qmc
from tqdm import tqdm

Floats = NDArray[np.float64]
#: A function of the columns of a matrix with three.
Function = Callable[[Floats], Floats]

SMOOTHNESS = 2
SPACES = {1: "additive", 2: "two-factor", 3: "saturated"}
CELLS = {1: [4, 5, 6, 8, 10, 12], 2: [3, 4, 5, 6, 7, 8], 3: [3, 4, 5, 6]}
QUICK_ROWS = 20_000
POINTS = qmc.Halton(3, scramble=False).random(8000)


def eta(order: int, u: Floats) -> Floats:
    """Products of up to ``order`` waves. Each wave has mean zero, so they are ANOVA components."""
    waves = np.cos(2 * np.pi * u.T)
    terms = (term for k in range(1, order + 1) for term in combinations(waves, k))
    return 0.5 * sum(np.prod(term, axis=0) for term in terms)


def log_density(function: Function, u: Floats) -> Floats:
    """``function``, normalised along the last variable."""

    def heights(ys: Floats) -> Floats:
        return np.exp([function(np.c_[u[:, :2], np.full(len(u), y)]) for y in ys]).T

    return function(u) - np.log(fixed_quad(heights, 0, 1, n=40)[0])


def space(order: int, cells: int, last: Name) -> Terms:
    knots = np.arange(1, cells) / cells
    first, second, third = (spline(v, 1, knots, (0, 1)) for v in (0, 1, last))
    return (first + second + third) ** order


def regression(truth: Function, n: int, terms: Terms, rng: np.random.Generator) -> Floats:
    u = rng.random((n, 3))
    return SplineRegressor(terms, penalty=0).fit(u, rng.normal(truth(u))).predict(POINTS)


def hazard(truth: Function, n: int, terms: Terms, rng: np.random.Generator) -> Floats:
    """Times come from thinning a Poisson process, and are censored at 1."""
    u, ceiling = rng.random((n, 3)) * [1, 1, 0], np.exp(truth(np.zeros((1, 3))))
    waiting = np.arange(n)
    while len(waiting):
        u[waiting, 2] += rng.exponential(1 / ceiling, len(waiting))
        is_rejected = rng.random(len(waiting)) * ceiling > np.exp(truth(u[waiting]))
        waiting = waiting[is_rejected & (u[waiting, 2] < 1)]
    y = survival_target(np.minimum(u[:, 2], 1), u[:, 2] < 1)
    model = SplineHazard(terms, penalty=0).fit(u[:, :2], y)
    return model.predict_eta(POINTS[:, :2], POINTS[:, 2]).value


def density(truth: Function, n: int, terms: Terms, rng: np.random.Generator) -> Floats:
    """Responses come from rejection sampling."""
    u, ceiling = rng.random((n, 3)), np.exp(truth(np.zeros((1, 3))))
    waiting = np.arange(n)
    while len(waiting):
        u[waiting, 2] = rng.random(len(waiting))
        waiting = waiting[rng.random(len(waiting)) * ceiling > np.exp(truth(u[waiting]))]
    model = SplineConditionalDensity(terms, penalty=0).fit(u[:, :2], u[:, 2])
    return model.predict_distribution(POINTS[:, :2]).logpdf(POINTS[:, 2])


CONTEXTS = {
    "regression": (regression, 2),
    "hazard": (hazard, TIME),
    "conditional density": (density, RESPONSE),
}


@dataclass
class Curve:
    """Mean squared errors, for each sample size and repeat."""

    context: str
    label: str
    theory: float
    sizes: Floats
    errors: Floats

    def slope(self) -> tuple[float, float]:
        """Of the log of the mean error on log n, and its standard error over the repeats."""
        logs, means = np.log(self.sizes), self.errors.mean(axis=1)
        variances = self.errors.var(axis=1, ddof=1) / self.errors.shape[1] / means**2
        leverage = (logs - logs.mean()) / (len(logs) * logs.var())
        return linregress(logs, np.log(means)).slope, float(np.sqrt(leverage**2 @ variances))


def measure(
    context: str, order: int, true_order: int, repeats: int, most_rows: float
) -> list[Curve]:
    """The errors against the best function of the space's form, and against eta if that differs."""
    fit, last = CONTEXTS[context]
    power, truth = 2 * SMOOTHNESS + order, partial(eta, true_order)
    cells = [count for count in CELLS[order] if count**power <= most_rows]
    rng = np.random.default_rng(0)
    fits = np.array(
        [[fit(truth, j**power, space(order, j, last), rng) for _ in range(repeats)] for j in cells]
    )

    def curve(label: str, theory: float, target: Function) -> Curve:
        values = log_density(target, POINTS) if last == RESPONSE else target(POINTS)
        errors = ((fits - values) ** 2).mean(axis=2)
        return Curve(context, label, theory, np.array(cells, float) ** power, errors)

    rate = -2 * SMOOTHNESS / power
    if order == true_order:
        return [curve(SPACES[order], rate, truth)]
    # Least squares on a uniform design projects eta onto its components of low order.
    best = curve("misspecified, to eta*", rate, partial(eta, order))
    return [best, curve("misspecified, to eta", 0, truth)]


def draw(curves: list[Curve]) -> Figure:
    figure = Figure(figsize=(11, 3.9), layout="constrained")
    panels = dict(zip(CONTEXTS, figure.subplots(1, len(CONTEXTS), sharey=True), strict=True))
    for curve in curves:
        ax, means = panels[curve.context], curve.errors.mean(axis=1)
        (line,) = ax.loglog(curve.sizes, means, "o", markersize=4, label=curve.label)
        theory = means[-1] * (curve.sizes / curve.sizes[-1]) ** curve.theory
        ax.loglog(curve.sizes, theory, color=line.get_color(), linewidth=1)
        ax.set(title=curve.context.capitalize(), xlabel="n")
    panels["regression"].set_ylabel("mean squared error")
    legend = panels["regression"].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=5, frameon=False)
    return figure


def main(arguments: list[str] | None = None) -> list[Curve]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="3 repeats, and n up to 20,000")
    parser.add_argument("--figure", type=Path, default=Path("spline_rates.png"))
    options = parser.parse_args(arguments)
    effort = (3, QUICK_ROWS) if options.quick else (10, np.inf)
    cases = [(context, order, order) for context in CONTEXTS for order in SPACES]
    cases.insert(len(SPACES), ("regression", 1, 2))
    curves = [curve for case in tqdm(cases, disable=None) for curve in measure(*case, *effort)]

    print("| context | space | n | slope | standard error | theory |\n" + "| --- " * 6 + "|")
    for curve in curves:
        (slope, error), sizes = curve.slope(), f"{curve.sizes[0]:,.0f} to {curve.sizes[-1]:,.0f}"
        cells = curve.context, curve.label, sizes, f"{slope:.2f}", f"{error:.2f}"
        print(f"| {' | '.join(cells)} | {curve.theory:.2f} |")
    draw(curves).savefig(options.figure, dpi=110)
    return curves


if __name__ == "__main__":
    main()
