"""Log-spline density estimation: eta is the log density."""

from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import DensityMixin

from condist._typing import Floats, Seed, Table
from condist.data import as_weights
from condist.distributions.log_spline import SplineDensityDistributions
from condist.splines.estimators.base import SplineModel
from condist.splines.likelihoods.density import Density
from condist.splines.likelihoods.support import Extent, densities, log_decay
from condist.splines.space.function import FittedFunction
from condist.splines.space.layout import position_of
from condist.terms import RESPONSE, Terms

_MAX_VARIABLES = 3


class SplineDensity(DensityMixin, SplineModel[Extent], kind="spline_density"):
    """A density in one, two or three dimensions whose log is a spline.

    The default space has a spline of each column and all their two-way interactions. The penalty
    shrinks toward a normal density. A ``boundary`` on a variable is its support. Where there is
    none, the density has a thin power-law tail beyond the training range. Heavily tied values
    are read as rounded.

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

    def __init__(
        self,
        terms: Terms | None = None,
        penalty: float | str = "auto",
        n_jobs: int | None = None,
        *,
        verbose: bool = False,
        weight_type: str = "relative",
    ) -> None:
        super().__init__(terms, penalty, n_jobs, verbose=verbose)
        self.weight_type = weight_type

    def _relative(self, reference: list[Floats]) -> FittedFunction:
        # The last column is the axis of the integral, but no time or response.
        return replace(self._function, space=self._function.space.flat).less_section(reference)

    def _used_columns(self, labels: list[str]) -> list[int]:
        return [0] if len(labels) == 1 else super()._used_columns(labels)

    def fit(
        self,
        X: Table,
        y: None = None,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the density of the rows of X, which may be a vector. ``y`` is ignored.

        Rows with the same entry in ``groups`` belong together, for smoothing and errors.
        """
        with self._running() as runner:
            data, terms = self._dataset(X, None, sample_weight, groups=groups), self.terms
            if terms and data.schema.width == 1:
                terms = terms.renamed(RESPONSE, 0)
            specs = terms.specs if terms else []
            if (count := len(specs) or data.schema.width) > _MAX_VARIABLES:
                raise ValueError(
                    f"A density takes at most {_MAX_VARIABLES} variables, but has {count} features."
                    " Select columns, or model one given the rest with SplineConditionalDensity."
                )
            by_column = {position_of(spec, data.schema.labels): spec for spec in specs}
            return self._adopt(self._select(Density(data, runner, by_column), terms))

    def score_samples(self, X: Table) -> Floats:
        """The log density at each row."""
        (columns, rows), extent = self._points(self._read_table(X), None), self._model.context
        tails = map(log_decay, self._function.space.margins, extent.spans, columns, strict=False)
        eta = self._function.values(columns, rows, self._threads)
        # In an empty corner the spline may dive without end, and no data say how far.
        depth = np.maximum(extent.floor - eta, 0)
        return sum(tails, np.maximum(eta, extent.floor) - np.log1p(depth))

    def score(self, X: Table, y: None = None, sample_weight: ArrayLike | None = None) -> float:
        """The log-likelihood of the rows of X, as a sum."""
        scores = self.score_samples(X)
        weights = as_weights(sample_weight, len(scores))
        return float(
            scores.sum() if weights is None else scores[weights > 0] @ weights[weights > 0]
        )

    def distribution(self) -> SplineDensityDistributions:
        """A density in one dimension, as a batch of one distribution."""
        space = self._function.space
        if len(space.margins) > 1:
            raise ValueError("Only a density in one dimension has a CDF, quantiles and samples.")
        return densities(
            space.axis, self._function.local, self._model.context.spans[0], self.n_jobs
        )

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
