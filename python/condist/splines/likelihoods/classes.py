"""Polychotomous regression: P(y = k) is proportional to exp(eta_k)."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import softmax

from condist._typing import Floats
from condist.splines.likelihoods.base import Fit, Likelihood, Strength
from condist.splines.solver.newton import Objective
from condist.splines.space.tensor import Clusters, Derivatives, Space
from condist.splines.space.variables import Variable, covariates
from condist.terms import Role, Terms, factor

_CLASS = Role("class")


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

        def evaluate(coefficients: Floats, full: bool) -> Derivatives:
            local = space.to_local(coefficients)
            return space.from_local(design.softmax(local, labels, data.weights, full))

        def scores(coefficients: Floats, clusters: Clusters) -> Floats:
            sums = design.softmax(space.to_local(coefficients), labels, data.weights, clusters)
            return space.from_cluster_sums(sums[1], clusters[1])

        gram = space.across_axis(design.sums(data.row_weights, data.row_weights)[2])
        objective = Objective(evaluate, np.zeros(space.dimension), data.size)
        fit = self._maximise(space, objective, gram, penalty, self._cluster_sandwich(scores))
        return replace(fit, log_likelihood=data.weight_unit * fit.log_likelihood)

    def residuals(self, fit: Fit[None]) -> Floats:
        eta = fit.function.along_axis(self.data.matrix, self.runner.threads)
        return np.equal.outer(np.arange(len(self.names)), self.data.target) - softmax(eta.T, axis=0)
