"""A model for the dispersion, by the double regression of Smyth and Verbyla (1999).

The mean is fitted with weights that are one over the dispersion, and the log of the dispersion by
a Gamma regression of the unit deviances, each in turn.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc

from condist._typing import Floats
from condist.data import Dataset
from condist.distributions.parametric import NormalDistributions
from condist.sampling.folds import make_folds
from condist.sampling.sandwich import error_of_mean
from condist.splines.likelihoods.base import Strength
from condist.splines.likelihoods.families import Dispersion
from condist.splines.likelihoods.fit import Fit
from condist.splines.likelihoods.regression import Noise, Regression
from condist.splines.selection.residual_tests import smoothest
from condist.splines.selection.search import select
from condist.splines.solver.penalty import OBSERVATIONS_EACH
from condist.terms import Terms

#: The rounds end once the log dispersion moves by less than this: in standard errors if the
#: smoothing is estimated too, and else outright.
_SETTLED, _EXACT, _MOST_ROUNDS = 0.5, 1e-7, 30
#: A residual of exactly 0 counts as this share of the dispersion, since the fit takes its log.
_LEAST = 1e-4
#: A gain is clear at this many standard errors.
_CLEAR = 2
#: The choice is made on at most this many rows.
_MOST_ROWS = 5000


class Squares(Regression):
    """Squared residuals are too noisy to ask for more knots or for interactions."""

    def residuals(self, fit: Fit[Noise]) -> None:
        return None


@dataclass(frozen=True)
class DoubleRegression:
    likelihood: Regression
    penalty: Strength
    fit_mean: Callable[[Regression], Fit[Noise]]
    #: The standard errors of a fit's eta at some rows.
    errors: Callable[[Fit[Noise], Floats], Floats]

    def fit(self, fit: Fit[Noise], terms: Terms | None) -> Fit[Noise]:
        """Go on from a fit with one dispersion. Default terms leave its mean as it is.

        If the mean's space is too small, weights would trade its accuracy in the noisy rows for
        that in the quiet ones, which only the user can choose.
        """
        rows, data = self.likelihood, self.likelihood.data
        dispersions, move = np.full(len(data), fit.context.dispersion), np.inf
        for _ in range(_MOST_ROUNDS):
            squares, shares = self._squares(fit, data, dispersions)
            own = Squares(squares, rows.runner, Dispersion(), shares, sibling=rows)
            scale, before = select(own, terms, self.penalty), dispersions
            dispersions = dispersions_of(scale, data.matrix)
            if terms is None:
                break
            precisions = np.exp(data.mean(np.log(dispersions))) / dispersions
            fit = self.fit_mean(replace(rows, trials=precisions, sibling=rows))
            # Changes of the smoothing can keep a fit moving, but no longer by less each time.
            last, move = move, np.sqrt(data.mean(np.log(dispersions / before) ** 2))
            error = np.sqrt(2 * scale.design_effect * scale.edf / data.size)
            if move < _EXACT or (self.penalty is None and (move < _SETTLED * error or move > last)):
                break
        noise, value = fit.context, fit.log_likelihood

        def height(own: Floats | float) -> float:
            forecast = noise.family.distributions(_means(fit, data), own)
            return -data.weight_unit * data.total(forecast.log_score(data.target))

        if fit.effect is None:
            value = height(dispersions)
        elif terms is None:
            # Random effects are integrated out of the fit's own, so only the gain can be added.
            value += height(dispersions) - height(noise.dispersion)
        # Each degree of the scale's freedom has its share of the residuals.
        freedom = min(noise.freedom, max((data.size - fit.edf) / max(scale.edf, 1), 1))
        return replace(
            fit,
            context=replace(noise, dispersion=data.mean(dispersions), freedom=freedom, scale=scale),
            log_likelihood=value,
            extra_parameters=fit.extra_parameters - 1 + scale.edf,
            notes=(*fit.notes, f"The log of the dispersion, in scale_, follows {scale.terms}."),
        )

    def is_needed(self, fit: Fit[Noise]) -> bool:
        """Whether a dispersion that is fitted to half the rows clearly helps on the other half.

        The score is the CRPS, since one wild residual would decide the log score.
        """
        data, noise = self.likelihood.data, fit.context
        if len(data) > _MOST_ROWS:
            data = data.take(np.linspace(0, len(data) - 1, _MOST_ROWS).astype(np.intp))
        if self.likelihood.residuals(fit) is None or not _may_vary(fit, data):
            return False
        squares = self._squares(fit, data, np.full(len(data), noise.dispersion))[0]
        squares, folds = make_folds(squares, 2, np.random.default_rng(0))
        gains = np.zeros(len(squares))
        for is_held in (folds == 0, folds == 1) if folds.any() else ():
            seen, held = squares.take(np.flatnonzero(~is_held)), squares.target[is_held]
            scale = select(Squares(seen, self.likelihood.runner, Dispersion()), None, None)
            own, flat = dispersions_of(scale, squares.matrix[is_held]), seen.mean(seen.target)
            before, after = (
                NormalDistributions(0 * own, each).crps(held**0.5) for each in (flat, own)
            )
            gains[is_held] = before - after
        return squares.mean(gains) > _CLEAR * error_of_mean(squares, gains)

    def _squares(
        self, fit: Fit[Noise], data: Dataset, dispersions: Floats
    ) -> tuple[Dataset, Floats]:
        """Rows whose targets have the dispersion as their mean, and the weight of each."""
        family, mean = fit.context.family, _means(fit, data)
        values, shares = family.squares(data.target, mean, dispersions)
        if self.penalty != 0:
            # The leverages, which sum to the degrees of freedom, say how much the fit has absorbed.
            pulls = self.errors(fit, data.matrix) * family.slope(mean) / family.deviation(mean)
            pulls = pulls**2 / dispersions * data.row_weights / data.counts
            total = fit.edf * data.size / self.likelihood.data.size
            left = np.maximum(1 - total * pulls / max(data.counts @ pulls, 1e-300), _LEAST)
            values, shares = np.maximum(values / left, _LEAST * dispersions), shares * left
        target = np.maximum(values, _EXACT * dispersions)
        return replace(data, target=target, offset=None), shares


def dispersions_of(scale: Fit[Noise], matrix: Floats) -> Floats:
    return scale.context.family.mean(scale.eta(matrix, 1)[:, 0])


def _means(fit: Fit[Noise], data: Dataset) -> Floats:
    eta = fit.eta(data.matrix, 1)[:, 0]
    return fit.context.family.mean(eta if data.offset is None else eta + data.offset)


def _may_vary(fit: Fit[Noise], data: Dataset) -> bool:
    """Koenker's (1981) score test, which spares most fits the cost of the trial."""
    margins, mean = fit.function.space.margins, _means(fit, data)
    if not margins or data.size < 2 * OBSERVATIONS_EACH * len(margins):
        return False
    squares = fit.context.family.residuals(data.target, mean, "pearson") ** 2
    root = np.sqrt(data.counts)
    centred = root * (squares / np.average(squares, weights=data.counts) - 1)
    table = np.column_stack([root**0, *(smoothest(m, data.matrix[:, m.column]) for m in margins)])
    table *= root[:, None]
    solution, _, rank, _ = np.linalg.lstsq(table.T @ table, centred @ table, 1e-9)
    statistic = data.counts.sum() * (centred @ table @ solution) / max(centred @ centred, 1e-300)
    return bool(chdtrc(rank - 1, statistic) < chdtrc(1, _CLEAR**2))
