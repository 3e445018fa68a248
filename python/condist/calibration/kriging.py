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
    """Half the variance of the level's change between times, under each model of it.

    The models are Ornstein-Uhlenbeck levels, random walks whose slope is such a process, and one
    step at any of the ``cuts``.
    """
    lags = np.abs(first - second)

    def returning(life: float) -> Floats:
        return -life * np.expm1(-lags / life)

    slopes = [life * (lags - returning(life)) for life in _SLOPE_LIVES]
    trends = [lags + ratio * slope for ratio in _SLOPE_RATIOS for slope in slopes]
    steps = [(first < cut) != (second < cut) for cut in cuts]
    shapes = np.array([*map(returning, _LEVEL_LIVES), lags, *trends, *steps])
    return np.multiply.outer(_SIGNAL_RATIOS, shapes).reshape(-1, *lags.shape)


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
    shared = from_base[:, :, None] + from_base[:, None, :k] - apart + noise[base]
    covariances, cross = shared[:, :k] + np.diag(noise[others]), shared[:, k:]

    inverses = np.linalg.inv(covariances)
    squares = inverses @ changes @ changes + 1e-300
    shares = softmax(-(np.linalg.slogdet(covariances)[1] + k * np.log(squares)) / 2)
    gains = cross @ inverses
    means = levels[base] + gains @ changes
    unexplained = 2 * from_base[:, k:] + noise[base] - (gains * cross).sum(axis=2)
    # With the scale unknown, each prediction is a Student t on k degrees of freedom.
    factors, mean = squares / (k - 2), shares @ means
    variances = np.maximum(unexplained, 0) * factors[:, None] + np.square(means - mean)
    return mean, shares @ variances, float(shares @ factors)
