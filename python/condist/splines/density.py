"""Log-spline density estimation: eta is the log density."""

from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import DensityMixin

from condist._typing import Floats, Seed, Table
from condist.data import as_weights
from condist.distributions.log_spline import SplineDensityDistributions
from condist.splines.grid import Grid
from condist.splines.model import SplineModel, spline_fit
from condist.splines.solver import Objective
from condist.splines.space import Derivatives, Space, Term
from condist.splines.support import densities, log_decay, log_histogram, span_of
from condist.splines.training import added
from condist.terms import RESPONSE, spline

_MAX_VARIABLES = 3
#: The error of the grid that a fit may rest on, and that of the final normalising constant.
_FIT_TOLERANCE, _FINAL_TOLERANCE = 1e-6, 1e-11
_MASS_IN_CORNERS = 1e-9


class SplineDensity(DensityMixin, SplineModel):
    """A density in one, two or three dimensions whose log is a spline.

    The default space has a spline of each column and all their two-way interactions. The penalty
    shrinks toward a normal density. A ``boundary`` on a variable is its support. Where there is
    none, the density has a thin power-law tail beyond the training range.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> model = SplineDensity().fit(np.random.default_rng(0).normal(size=5000))
    >>> model.quantiles([0.16, 0.84]).round(1)
    array([-1.,  1.])
    """

    _takes_vector = True
    _eta_name = "log density"

    @spline_fit
    def fit(self, X: Table, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the density of the rows of X, which may be a vector. ``y`` is ignored."""
        data, _ = self._read_training(X, sample_weight)
        terms = self.terms or added([spline(j) for j in range(len(data.columns))]) ** 2
        if len(data.columns) == 1:
            terms = terms.renamed(RESPONSE, 0)
        for column in data.columns:
            column.use = "density"
        if (count := len({spec for p in terms.products for spec in p})) > _MAX_VARIABLES:
            raise ValueError(
                f"A density takes at most {_MAX_VARIABLES} variables, but has {count} features. "
                "Select columns, or model one given the rest with SplineConditionalDensity."
            )
        flat, values = self._lay_out(terms, data.columns, data.size)
        space, columns = (
            replace(flat, has_axis=True),
            [data.columns[j] for j in self._layout_.positions],
        )
        samples = [column.sample for column in columns]
        self._spans_ = list(map(span_of, self._layout_.specs, space.margins, samples))

        design = flat.design(values, data.rows, self._threads)
        _, observed, gram = flat.from_local(design.sums(data.counts, data.counts))
        start = np.zeros(space.dimension)
        for j, (margin, column) in enumerate(zip(space.margins, columns, strict=True)):
            start[space.slices[j,]] = log_histogram(margin, column)
        # Keeps the integral near one, whatever the units.
        level = -sum(np.log(high - low) for low, high in self._spans_)
        has_corners = len(columns) > 1 and self.penalty != 0
        self._floor_ = level + np.log(_MASS_IN_CORNERS) if has_corners else -np.inf
        grid = Grid.covering(space, self._spans_, self._threads)

        def levelled(coefficients: Floats) -> Floats:
            return np.append(level - observed[1:] @ coefficients[1:] / data.size, coefficients[1:])

        def evaluate(coefficients: Floats, full: bool) -> Derivatives:
            at = grid.log_integral(shifted := levelled(coefficients), full)
            return at.times(data.size).plus_linear(observed, shifted)

        while True:
            function, value = self._solve(space, Objective(evaluate, start, data.size), gram)
            coefficients = levelled(function.coefficients)
            coarse, grid = grid, grid.refined(coefficients, _FINAL_TOLERANCE)
            exact, used = (g.log_integral(coefficients).value for g in (grid, coarse))
            if abs(exact - used) < (_FIT_TOLERANCE if self.penalty == 0 else 100 * _FIT_TOLERANCE):
                break
            grid = coarse.refined(coefficients, _FIT_TOLERANCE / 1000)
        # The constant follows from the others, and so does its error.
        means = np.append(0, -grid.log_integral(coefficients).gradient[1:])
        function = function.less_mean(means)
        function.coefficients[0] = coefficients[0] + exact
        self._keep(function, data.unit * (value + data.size * (exact - used)))
        return self

    def score_samples(self, X: Table) -> Floats:
        """The log density at each row."""
        columns, rows = self._covariates(X)
        tails = map(log_decay, self._function_.space.margins, self._spans_, columns)
        eta = self._function_.values(columns, rows, self._threads)
        # In an empty corner the spline may dive without end, and no data say how far.
        depth = np.maximum(self._floor_ - eta, 0)
        return sum(tails, np.maximum(eta, self._floor_) - np.log1p(depth))

    def score(self, X: Table, y: None = None, sample_weight: ArrayLike | None = None) -> float:
        """The log-likelihood of the rows of X, as a sum."""
        scores = self.score_samples(X)
        weights = as_weights(sample_weight, len(scores))
        return float(
            scores.sum() if weights is None else scores[weights > 0] @ weights[weights > 0]
        )

    def distribution(self) -> SplineDensityDistributions:
        """A density in one dimension, as a batch of one distribution."""
        self._check_fitted()
        space = self._function_.space
        if len(space.margins) > 1:
            raise ValueError("Only a density in one dimension has a CDF, quantiles and samples.")
        return densities(space.axis, self._function_.local, self._spans_[0], self.n_jobs)

    def pdf(self, X: Table) -> Floats:
        """The density at each row."""
        return np.exp(self.score_samples(X))

    def cdf(self, values: ArrayLike) -> Floats:
        """The distribution function at k values, of shape ``(k,)``."""
        return self.distribution().cdf_grid(values)[0]

    def quantiles(self, levels: ArrayLike) -> Floats:
        """The quantiles at k levels, of shape ``(k,)``."""
        return self.distribution().quantiles(levels)[0]

    def sample(self, n_samples: int = 1, rng: Seed = None) -> Floats:
        """Random draws, of shape ``(n_samples,)``."""
        return self.distribution().sample(n_samples, rng)[..., 0]

    def _cancels(self, space: Space, term: Term) -> bool:
        # The constant cancels in the fit, but then normalises the density.
        return term == () and not hasattr(self, "_function_")
