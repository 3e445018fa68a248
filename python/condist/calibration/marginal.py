"""Marginal calibration of the tails (Gneiting, Balabdaoui and Raftery, 2007).

A curved scale magnifies the tail of the latent errors, and means and variances feel that most. So
the held-out forecasts together may reach no further than the tail of the responses themselves.
"""

from dataclasses import replace

import numpy as np

from condist._typing import Floats
from condist.calibration.errors import tail_quantiles, tail_share
from condist.distributions.curves import LEVELS, QuantileDistributions, ResponseScale

#: The points at which a tail is compared, from its start to its end. Its mass is near the start.
_WAYS = np.linspace(0, 1, 48) ** 2
#: Only this share of each tail may be drawn in, so that the usual intervals keep their coverage.
_OUTER = 0.025


def with_supported_tails(
    forecast: QuantileDistributions, y: Floats, counts: Floats
) -> ResponseScale:
    """The scale of the held-out forecasts of y, drawn in where they are too heavy-tailed."""
    latent, size = replace(forecast.latent, n_jobs=1), counts.sum()
    low, high = np.minmax(latent.quantiles(LEVELS[[0, -1]]))

    def drawn_in(scale: ResponseScale, sign: int, end: float) -> ResponseScale:
        own = sign * y
        start = np.quantile(own, 1 - tail_share(size), weights=counts, method="inverted_cdf")
        atoms = scale.values[1:][np.diff(scale.values) == 0]
        start = max(start, atoms[atoms <= own.max()].max(initial=start))
        first = scale.inverse(np.array([start]), "right")[0]
        # A tail that ends near the responses, as at a bound, is harmless.
        is_short = scale.at(np.array(end)) <= own.max() + np.ptp(own)
        if is_short or start >= own.max() or not first < end:
            return scale
        points = first + (end - first) * _WAYS
        beyond = (latent.ccdf if sign > 0 else latent.cdf)(sign * points[:, None]) @ counts
        unit = np.median((own - start)[own > start])
        survivals = np.maximum(beyond / (beyond[0] or 1), 1e-300)
        limits = unit * tail_quantiles((own - start) / unit, counts, survivals)
        k = min(np.sum(beyond > _OUTER * size), len(points) - 2)
        points, limits = points[k:], limits[k:] - limits[k] + scale.at(points[k])
        return _below(scale, points, limits)

    with np.errstate(over="ignore"):
        return _mirrored(drawn_in(_mirrored(drawn_in(forecast.scale, 1, high)), -1, -low))


def _below(scale: ResponseScale, points: Floats, limits: Floats) -> ResponseScale:
    """The scale, but at most the limits. Further out it keeps the last share of its rise."""
    if not (limits < scale.at(points))[1:].any():
        return scale
    is_kept = scale.latent <= points[0]
    latent = np.union1d(scale.latent[~is_kept], points)
    values, start = scale.at(latent), limits[0]
    share = min((limits[-1] - start) / (scale.at(points)[-1] - start), 1)
    highest = np.where(
        latent > points[-1], start + share * (values - start), np.interp(latent, points, limits)
    )
    values = np.r_[scale.values[is_kept], start, np.minimum(values, highest)[1:]]
    latent = np.r_[scale.latent[is_kept], latent]
    return replace(scale, latent=latent, values=np.maximum.accumulate(values))


def _mirrored(scale: ResponseScale) -> ResponseScale:
    return replace(scale, latent=-scale.latent[::-1], values=0 - scale.values[::-1])
