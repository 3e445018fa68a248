"""A regression whose errors follow a structural time series, averaged over its variances.

The errors are a passing AR(1) part, a random walk, a damped trend and noise; see `src/kalman.rs`.
Time runs from 0 to 1 over the fit.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.ndimage import median_filter
from scipy.special import logsumexp, ndtri, softmax
from scipy.stats import qmc

from condist import _core
from condist._typing import Floats, Integers
from condist.sampling.sizes import kish_size

#: How many spans before and after the fit the level is followed.
REACH = 100.0


class Settings(NamedTuple):
    #: Normal priors on the logs of the variances, relative to that of the values, and of the lives:
    #: the passing part and its life, the slope and its life, the first level and the random walk,
    #: the noise of a time and that of a row.
    centres: tuple[float, ...] = (-2, 1, -1, 0, 0, 0, -4, -1)
    spreads: tuple[float, ...] = (3, 1, 3, 2, 2, 3, 4, 4)
    odds_of_no_change: float = 10
    #: The importance sampler's points in each round, its rounds, and the draws that it keeps.
    points: int = 256
    rounds: int = 6
    draws: int = 16
    #: For each of two searches, the rounds before which the regressors are fitted.
    regressions: tuple[tuple[int, ...], ...] = ((0, 2, 4), (2, 4))
    #: The variances are estimated from at most this many cells, the latest of some series.
    most_cells: int = 1000
    #: The most times that the near and the far layer tell apart. The far one is coarse, so that
    #: long lags set its variances.
    near_times: int = 20_000
    far_times: int = 64
    #: Each series scales all variances by its own factor, whose prior is worth this many times.
    scale_freedom: float = 6
    #: A cycle is slow if its variance within cells is under this share of that between them.
    slow: float = 0.1
    #: A value this many typical distances from the median of its neighbours is an outlier.
    outlying: float = 8


SETTINGS = Settings()


@dataclass(frozen=True, eq=False)
class Cells:
    """Rows, merged by series and time, and sorted by both."""

    units: Integers
    times: Floats
    weights: Floats
    #: The cell of each row, and its share of that cell's weight.
    owners: Integers
    shares: Floats

    @classmethod
    def of(cls, units: Integers, times: Floats, weights: Floats) -> Self:
        distinct, places = np.unique(times, return_inverse=True)
        keys, owners = np.unique(units * len(distinct) + places, return_inverse=True)
        totals = np.bincount(owners, weights).astype(float)
        units, places = np.divmod(keys, len(distinct))
        return cls(units, distinct[places], totals, owners, weights / totals[owners])

    def means(self, values: Floats) -> Floats:
        return np.bincount(self.owners, self.shares * values).astype(float)

    @cached_property
    def series(self) -> _core.Series:
        return as_series(self.units, self.times, self.weights)

    @cached_property
    def row_weights(self) -> Floats:
        return self.shares * self.weights[self.owners]


def as_series(units: Integers, times: Floats, weights: Floats) -> _core.Series:
    starts = np.flatnonzero(np.diff(units, prepend=-1, append=-1)).astype(np.uintp)
    return starts, times, weights


class Posterior(NamedTuple):
    #: A row of variances and lives for each draw, and a row of factors for the series.
    models: Floats
    scales: Floats
    #: Those of the regressors.
    coefficients: Floats
    #: The mean of each cell less the regression, with outliers pulled in.
    values: Floats
    log_evidence: float


def posterior(cells: Cells, values: Floats, regressors: list[Floats], size: float) -> Posterior:
    """``regressors`` are groups of rows, each of which is shrunk as the data prefer.

    The values have a variance of about 1, and ``size`` counts their observations. A season can
    pass for a wandering level and the reverse, so one search starts with each, and the evidence
    decides.
    """
    design = Design.of(cells, values, regressors)
    starts = SETTINGS.regressions if regressors else [()]
    return max((_sampled(design, rounds, size) for rounds in starts), key=lambda p: p.log_evidence)


def _sampled(design: Design, regressions: tuple[int, ...], size: float) -> Posterior:
    """Adaptive importance sampling of the variances, with least squares before some rounds."""
    cells, prior, normals = design.cells, Prior.of(design.cells), _normals()
    (sampled, series), centre = _latest(cells), np.zeros(len(prior.centres))
    covariance, best = np.eye(len(centre)), prior.models(centre)
    rest = design.less(np.zeros(len(design.groups)))

    def log_weights(models: Floats) -> Floats:
        logs = _log_likelihoods(series, rest.means[sampled], models)[0]
        logs += rest.log_likelihoods(models[:, -1], size - len(cells.times))
        logs += (normals**2 - points**2).sum(axis=1) / 2 + np.log(root.diagonal()).sum()
        return np.nan_to_num(logs, nan=-1e300)

    for turn in range(SETTINGS.rounds):
        rest = design.less(*design.solved(best, turn > 0)) if turn in regressions else rest
        points = centre + normals @ (root := np.linalg.cholesky(covariance)).T
        shares = _tempered(logs := log_weights(models := prior.models(points)))
        centre, best = shares @ points, models[shares.argmax()]
        covariance = (covariance + 2 * (shares * (points - centre).T) @ (points - centre)) / 3

    # Each model has a twin whose level never moves.
    still = log_weights(twins := models * [0, 1, 0, 1, 1, 0, 1, 1])
    evidences = np.array([logsumexp(logs), logsumexp(still) + np.log(SETTINGS.odds_of_no_change)])
    shares = (softmax(evidences)[:, None] * [shares, softmax(still)]).ravel()
    drawn = np.cumsum(shares).searchsorted((np.arange(SETTINGS.draws) + 0.5) / SETTINGS.draws)
    models = np.vstack([models, twins])[drawn]
    scales = _log_likelihoods(cells.series, rest.means, models)[1]
    return Posterior(
        models, scales, rest.coefficients, rest.means, logsumexp(evidences) - rest.cost
    )


class Rest(NamedTuple):
    """The values less a regression: the cells' means, and the sum of squares within cells."""

    means: Floats
    squares: float
    coefficients: Floats
    #: Minus the log of the regression's Occam factor.
    cost: float

    def log_likelihoods(self, noises: Floats, freedom: float) -> Floats:
        return -(self.squares / noises + max(freedom, 0) * np.log(noises)) / 2


@dataclass(frozen=True, eq=False)
class Design:
    """The regressors and, in the last row, the values."""

    cells: Cells
    groups: Integers
    means: Floats
    #: The sums of products within cells.
    within: Floats

    @classmethod
    def of(cls, cells: Cells, values: Floats, regressors: list[Floats]) -> Self:
        table = np.vstack([*regressors, values])
        means = np.array([cells.means(row) for row in table])
        table -= means[:, cells.owners]
        groups = np.repeat(np.arange(len(regressors)), [len(group) for group in regressors] or 0)
        within = (table * cells.row_weights) @ table.T
        # Within a cell, a slow wave is a straight line, which the level would mimic.
        excess = np.bincount(
            groups, (within.diagonal() - SETTINGS.slow * means**2 @ cells.weights)[:-1]
        )
        is_fast = np.append(excess[groups] > 0, True)
        return cls(cells, groups, means, within * np.outer(is_fast, is_fast))

    def less(self, coefficients: Floats, cost: float = 0.0) -> Rest:
        contrast = np.append(-coefficients, 1)
        squares = max(float(contrast @ self.within @ contrast), 0)
        return Rest(
            _without_outliers(contrast @ self.means, self.cells.units), squares, coefficients, cost
        )

    def solved(self, model: Floats, is_shrunk: bool) -> tuple[Floats, float]:
        """Ridge regression, with each group's penalty by MacKay's (1992) updates.

        A group pays for one more degree of freedom than it has, so that a weak one vanishes.
        """
        white = self.means.copy()
        _core.kalman_whiten(self.cells.series, model, white)
        products = white @ white.T + self.within / model[-1]
        gram, cross = products[:-1, :-1], products[:-1, -1]
        precisions = np.full(self.groups[-1] + 1, 1e-3)
        for _ in range(SETTINGS.rounds * 2 if is_shrunk else 1):
            prior = precisions[self.groups] + 1e-10 * gram.diagonal()
            covariance = np.linalg.inv(gram + np.diag(prior))
            coefficients, kept = covariance @ cross, 1 - prior * covariance.diagonal()
            noise = max(products[-1, -1] - coefficients @ cross, 1e-12) / len(self.cells.owners)
            squares = np.bincount(self.groups, coefficients**2) + 1e-12
            precisions = np.clip(noise * (np.bincount(self.groups, kept) + 1) / squares, 1e-8, 1e12)
        cost = prior @ coefficients**2 / noise - np.linalg.slogdet(covariance * prior)[1]
        return coefficients, float(cost / 2)


@cache
def _normals() -> Floats:
    """Evenly spread points, so that the result is a smooth function of the data."""
    points = qmc.Sobol(len(SETTINGS.centres), rng=0).random(SETTINGS.points)
    return ndtri(points)


class Prior(NamedTuple):
    centres: Floats
    spreads: Floats

    @classmethod
    def of(cls, cells: Cells) -> Self:
        """The life of the passing part counts in steps, and that of the slope in spans."""
        centres = np.array(SETTINGS.centres, float)
        centres[1] -= np.log(len(np.unique_values(cells.times)))
        return cls(centres, np.array(SETTINGS.spreads))

    def models(self, points: Floats) -> Floats:
        return np.exp(self.centres + self.spreads * points.clip(-4, 4))


def _log_likelihoods(series: _core.Series, values: Floats, models: Floats) -> tuple[Floats, Floats]:
    """With each series' factor integrated out. Also the posterior estimates of those factors."""
    found = _core.kalman_likelihoods(series, models, values, 1).reshape(len(models), -1, 2)
    freedoms = SETTINGS.scale_freedom + np.diff(series[0])
    scales = (SETTINGS.scale_freedom + found[..., 1]) / freedoms
    return -(found[..., 0] + freedoms * np.log(scales)).sum(axis=1) / 2, scales


def _latest(cells: Cells) -> tuple[Integers, _core.Series]:
    """Some cells, of at least a few series if there are several."""
    step = 1 + min(len(cells.times) // SETTINGS.most_cells, cells.units[-1] // SETTINGS.draws)
    kept = np.flatnonzero(cells.units % step == 0)
    kept = np.sort(kept[np.argsort(cells.times[kept], stable=True)[-SETTINGS.most_cells :]])
    return kept, as_series(cells.units[kept], cells.times[kept], cells.weights[kept])


def _tempered(logs: Floats) -> Floats:
    """Importance weights, flattened until they leave a quarter of the points effective."""
    while kish_size(shares := softmax(logs)) < len(logs) / 4:
        logs = logs * 0.8
    return shares


def _without_outliers(values: Floats, units: Integers) -> Floats:
    """Hampel's filter. A step or a spell of three times stays as it is."""
    medians = median_filter(values, 5, mode="mirror")
    changes = np.abs(np.diff(values, prepend=values[0])) * (np.diff(units, prepend=-1) == 0)
    limits = SETTINGS.outlying * (np.bincount(units, changes) / np.bincount(units))[units]
    is_inner = np.roll(units, 2) == np.roll(units, -2)
    return np.where(
        is_inner & (limits > 0), values.clip(medians - limits, medians + limits), values
    )
