"""Forecasts a level in time by ordinary kriging, averaged over variograms by their likelihoods."""

import numpy as np
from scipy.special import softmax

from condist._typing import Floats

#: Times count from the last fitted one, in units of the fitted span.
HORIZONS = np.r_[0, np.geomspace(1e-4, 100, 31)]
#: How long a level lasts that returns to its mean, and how long a slope lasts.
_LEVEL_LIVES, _SLOPE_LIVES = (0.01, 0.03, 0.1, 0.3), (0.1, 0.5, 2.0, 100.0)
#: The variance of the slope over that of a random walk, and that of both over the noise's.
_SLOPE_RATIOS, _SIGNAL_RATIOS = (10, 300), np.geomspace(1e-2, 1e6, 13)
#: The latest places, back to which a step may reach. One or two alone may be an outlier, and the
#: other models follow an older step.
_STEP_AFTER = slice(2, 10)


def _variograms(first: Floats, second: Floats, cuts: Floats) -> Floats:
    """Half the variance of the level's change between times, under each model, up to a factor.

    The models are Ornstein-Uhlenbeck levels, random walks whose slope is such a process, and one
    step at any of the ``cuts``.
    """
    lags = np.abs(first - second)

    def returning(life: float) -> Floats:
        return -life * np.expm1(-lags / life)

    slopes = [life * (lags - returning(life)) for life in _SLOPE_LIVES]
    trends = [lags + ratio * slope for ratio in _SLOPE_RATIOS for slope in slopes]
    steps = [(first < cut) != (second < cut) for cut in cuts]
    return np.array([*map(returning, _LEVEL_LIVES), lags, *trends, *steps])


def kriged(places: Floats, levels: Floats, noise: Floats) -> tuple[Floats, Floats, float]:
    """The posterior mean and variance of the level at `HORIZONS`, given it at falling ``places``.

    ``noise`` is the variance of each value, up to a common factor, which is returned too.
    """
    # Differences from one stretch have a covariance, where the level itself need have none.
    base, k = int(noise.argmin()), len(places) - 1
    others = np.delete(np.arange(k + 1), base)
    points, changes = np.r_[places[others], HORIZONS], levels[others] - levels[base]
    cuts = places[_STEP_AFTER]
    apart = _variograms(points[:, None], points[:k], cuts)
    from_base = _variograms(points, places[[base]], cuts)
    shared = from_base[:, :, None] + from_base[:, None, :k] - apart

    # In coordinates where the noise is white and the level's covariance diagonal, every ratio of
    # the two is solved at once. The axes below are the ratio, the model, and then any horizon.
    whitener = np.linalg.inv(np.linalg.cholesky(np.diag(noise[others]) + noise[base]))
    values, vectors = np.linalg.eigh(whitener @ shared[:, :k] @ whitener.T)
    basis, ratios = whitener.T @ vectors, _SIGNAL_RATIOS[:, None, None]
    precisions, seen = 1 / (1 + ratios * np.maximum(values, 0)), changes @ basis
    cross = ratios[..., None] * (shared[:, k:] @ basis) + noise[base] * basis.sum(1, keepdims=True)
    means = levels[base] + np.einsum("rmhk,rmk->rmh", cross, precisions * seen)
    explained = np.einsum("rmhk,rmhk,rmk->rmh", cross, cross, precisions)
    unexplained = np.maximum(2 * ratios * from_base[:, k:] + noise[base] - explained, 0)

    squares = (precisions * seen**2).sum(axis=2) + 1e-300
    shares = softmax((np.log(precisions).sum(axis=2) - k * np.log(squares)) / 2)
    # With the scale unknown, each prediction is a Student t on k degrees of freedom.
    factors, mean = squares / (k - 2), np.tensordot(shares, means)
    variances = unexplained * factors[..., None] + np.square(means - mean)
    return mean, np.tensordot(shares, variances), float(np.sum(shares * factors))
