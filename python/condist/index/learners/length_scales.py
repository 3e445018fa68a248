"""The Matern 3/2 kernel, and the choice of its length scales by marginal likelihood."""

import numpy as np
from scipy.linalg import cho_factor, lapack
from scipy.optimize import minimize

from condist._typing import Floats, Integers

_EVALUATIONS = 20
#: The precision of the normal prior on each log length scale.
_PRIOR = 0.1


def matern(distances: Floats) -> Floats:
    """The kernel at some distances, which it overwrites."""
    decay = np.exp(-distances)
    distances += 1
    distances *= decay
    return distances


def tune(
    features: Floats, target: Floats, weights: Floats, units: Integers | None = None
) -> tuple[Floats, float]:
    """A factor for each column, and the variance of the noise over that of the signal.

    Rows of different ``units`` are independent.
    """
    is_related = 1 if units is None else np.equal.outer(units, units)
    n, d = features.shape
    start = np.append(np.full(d, -np.log(d) / 2), -3.0)
    precisions = np.append(np.full(d, _PRIOR), _PRIOR / 10)

    def loss(logs: Floats) -> tuple[float, Floats]:
        points, noise = features * np.exp(logs[:-1]), np.exp(logs[-1]) / weights
        products = points @ points.T
        lengths = np.diag(products)
        distances = np.sqrt(np.abs(lengths + lengths[:, None] - 2 * products))
        decay = np.exp(-distances) * is_related
        covariance = (1 + distances) * decay
        covariance.flat[:: n + 1] += noise + 1e-8
        root, _ = cho_factor(covariance.T, lower=True, overwrite_a=True, check_finite=False)
        log_determinant = 2 * np.log(np.diag(root)).sum()
        inverse = np.tril(lapack.dpotri(root, lower=True, overwrite_c=True)[0])
        inverse += np.tril(inverse, -1).T
        solved = inverse @ target
        variance = solved @ target / n + 1e-12
        # Twice the derivative of the loss in the covariance matrix.
        slope = inverse - np.outer(solved, solved / variance)
        by_noise = np.diag(slope) @ noise / 2
        slope *= decay
        by_scale = ((slope @ points) * points).sum(axis=0) - slope.sum(axis=1) @ points**2
        pull = precisions * (logs - start)
        value = (log_determinant + n * np.log(variance) + pull @ (logs - start)) / 2
        # The optimiser's first step has the length of the gradient.
        return 10 / n * value, 10 / n * (np.append(by_scale, by_noise) + pull)

    options = {"maxfun": _EVALUATIONS, "maxiter": _EVALUATIONS, "ftol": 1e-3}
    bounds = [(-8, 3)] * d + [(-14, 5)]
    logs = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    return np.exp(logs[:-1]), float(np.exp(logs[-1]))
