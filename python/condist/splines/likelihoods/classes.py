"""Polychotomous regression: P(y = k) is proportional to exp(eta_k)."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.special import softmax

from condist import _core
from condist._typing import Floats, Integers
from condist.sampling.sandwich import Labels
from condist.splines.likelihoods.base import Likelihood, Strength
from condist.splines.likelihoods.fit import Fit
from condist.splines.solver.ascent import Evaluate
from condist.splines.solver.newton import Objective
from condist.splines.space.tensor import Derivatives, Space, multiply
from condist.splines.space.variables import Variable, covariates
from condist.terms import Role, Terms, factor

_CLASS = Role("class")
_MOST_SPARSE = 30
_SLAB = 1024


@dataclass(frozen=True)
class Multinomial(Likelihood[None]):
    """The multinomial logit, in which the class is a factor that interacts with every term."""

    names: tuple[str, ...]
    cancelled, role = "covariates", _CLASS

    @cached_property
    def variables(self) -> list[Variable]:
        return [*covariates(self.data), Variable("class", self.data.target, None, self.names)]

    @property
    def events(self) -> float:
        return float(np.bincount(self.data.target.astype(np.intp), self.data.weights).min())

    @property
    def axis_width(self) -> int:
        return len(self.names)

    def completed(self, terms: Terms) -> Terms:
        return terms * factor(_CLASS) + factor(_CLASS)

    def fit(self, space: Space, penalty: Strength) -> Fit[None]:
        data, design, labels = self.data, self._design(space), self.data.target.astype(np.uintp)

        def restricted(rows: Integers) -> Evaluate:
            some = replace(self, data=data.take(rows))
            return partial(some._evaluate, space, some._design(space))

        def scores(coefficients: Floats, clusters: Labels) -> Floats:
            sums = design.softmax(space.to_local(coefficients), labels, data.weights, clusters)
            return space.from_cluster_sums(sums[1], clusters[1])

        def curvatures(coefficients: Floats, pulls: Floats, clusters: Labels) -> Floats:
            along = space.to_local(pulls).ravel(), clusters
            return design.softmax(space.to_local(coefficients), labels, data.weights, along)[2]

        gram = space.across_axis(design.sums(data.row_weights, data.row_weights)[2])
        objective = Objective(
            partial(self._evaluate, space, design),
            np.zeros(space.dimension),
            data.size,
            restricted=restricted,
        )
        sandwich = self._cluster_sandwich(scores, curvatures)
        found = self._maximise(space, objective, gram, penalty, sandwich)
        return self._fitted(found, found.value, None)

    def _evaluate(
        self, space: Space, design: _core.SplineDesign, coefficients: Floats, full: bool
    ) -> Derivatives:
        local, labels = space.to_local(coefficients), self.data.target.astype(np.uintp)
        is_full = all(len(margin.breaks) == 2 for margin in space.margins[:-1])
        is_dense = full and (is_full or len(self.names) > _MOST_SPARSE)
        sums = design.softmax(local, labels, self.data.weights, full and not is_dense)
        at = space.from_local(sums)
        return at._replace(information=self._information(space, local)) if is_dense else at

    def _information(self, space: Space, local: Floats) -> Floats:
        """By matrix products, which beat sparse sums if no entry is zero or classes are many."""
        data, contrasts = self.data, space.axis.spectral[:, 1:]
        count, width = contrasts.shape[1], space.dimension // len(contrasts)
        basis = space.covariate_basis
        products, moments = np.zeros((width * count,) * 2), np.zeros((count + 1, width, width))
        for rows in np.array_split(np.arange(len(data)), 1 + len(data) // _SLAB):
            design = space.design(space.columns(data.matrix[rows]), len(rows), self.runner.threads)
            chances = softmax(multiply(design, local), axis=1)
            values = multiply(design, basis) * np.sqrt(data.row_weights[rows, None])
            means = (values[:, :, None] * (chances @ contrasts)[:, None]).reshape(len(rows), -1)
            products -= means.T @ means
            moments += (chances.T[:, None] * values.T) @ values
        pairs = contrasts[:, :, None] * contrasts[:, None]
        grid = np.zeros((width, count + 1, width, count + 1))
        grid[:, 1:, :, 1:] = products.reshape(width, count, width, count)
        grid[:, 1:, :, 1:] += np.tensordot(moments, pairs, (0, 0)).transpose(0, 2, 1, 3)
        return space.from_grid(grid)

    def residuals(self, fit: Fit[None]) -> Floats | None:
        if len(self.names) > _MOST_SPARSE:
            # Each function more would take a coefficient for every class.
            return None
        eta = fit.function.along_axis(self.data.matrix, self.runner.threads)
        return np.equal.outer(np.arange(len(self.names)), self.data.target) - softmax(eta.T, axis=0)
