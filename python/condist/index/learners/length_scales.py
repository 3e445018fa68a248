"""The choice of Matern 3/2 kernels' length scales and variances, by marginal likelihood."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, lapack
from scipy.optimize import minimize

from condist import _core
from condist._typing import Floats

#: The precision of the normal prior on each log length scale. That on a variance is a tenth of it.
_PRIOR = 0.1


class Kernels(NamedTuple):
    """For each kernel the inverse length scales and the variance, and the noise's variance."""

    factors: Floats
    variances: Floats
    noise: float
    is_category: NDArray[np.bool_]

    def at(self, points: Floats) -> _core.Matern:
        return _core.Matern(points, self.factors, self.variances, self.is_category.tolist())

    def root(
        self, matern: _core.Matern, weights: Floats, is_related: NDArray[np.bool_] | None
    ) -> Floats:
        """The upper Cholesky factor of the rows' covariance."""
        covariance = matern.covariance().reshape(len(weights), -1)
        if is_related is not None:
            covariance *= is_related
        covariance.flat[:: len(weights) + 1] += self.noise / weights + 1e-8 * self.variances.sum()
        return cho_factor(covariance.T, overwrite_a=True, check_finite=False)[0]


def tune(
    points: Floats,
    target: Floats,
    weights: Floats,
    is_category: NDArray[np.bool_],
    count: int,
    evaluations: int,
    is_related: NDArray[np.bool_] | None = None,
) -> Kernels:
    """``count`` kernels, which start ever shorter and weaker. Unrelated rows are independent."""
    n, d = points.shape
    scales = np.arange(count) - (count - 1) / 2 - np.log(d) / 2
    start = np.append(np.column_stack([*[scales] * d, -2.5 * np.arange(count)]), -3.0)
    precisions = _PRIOR * np.append(np.tile(np.append(np.ones(d), 0.1), count), 0.1)

    def kernels_of(logs: Floats) -> Kernels:
        table = np.exp(logs[:-1]).reshape(count, -1)
        return Kernels(table[:, :-1].copy(), table[:, -1].copy(), np.exp(logs[-1]), is_category)

    def loss(logs: Floats) -> tuple[float, Floats]:
        kernels = kernels_of(logs)
        root = kernels.root(matern := kernels.at(points), weights, is_related)
        log_determinant, solved = 2 * np.log(root.diagonal()).sum(), lapack.dpotrs(root, target)[0]
        inverse = lapack.dpotri(root, overwrite_c=True)[0].T
        # The common factor of all variances has its best value in closed form.
        solved /= np.sqrt(variance := solved @ target / n + 1e-12)
        by_noise = kernels.noise * np.sum((inverse.diagonal() - solved**2) / weights) / 2
        if is_related is not None:
            inverse, solved = (inverse - np.outer(solved, solved)) * is_related, np.zeros(n)
        pull = precisions * (logs - start)
        value = (log_determinant + n * np.log(variance) + pull @ (logs - start)) / 2
        # The optimiser's first step has the length of the gradient.
        return 10 / n * value, 10 / n * (np.r_[matern.gradient(inverse, solved), by_noise] + pull)

    options = {"maxfun": evaluations, "maxiter": evaluations, "ftol": 1e-4, "maxcor": evaluations}
    bounds = [(-14, 6)] * len(start)
    found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return kernels_of(found.x)
