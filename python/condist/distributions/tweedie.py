"""Tweedie distributions with a power between 1 and 2: Poisson sums of Gamma amounts."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.interpolate import CubicSpline
from scipy.optimize.elementwise import find_root

from condist._typing import Floats
from condist.distributions.base import WithAtoms, WithDensity

#: A series is summed over this many standard deviations of its terms on each side, in this many
#: steps. Steps longer than 1 are the trapezoidal rule on a bell, which is as exact.
_REACH, _TERMS = 9, 64
#: Beyond this many values, a fit takes the series from a spline through so many.
_KNOTS = 256


def log_constant(
    logs: Floats, power: float, dispersion: float | Floats, exact: bool = False
) -> Floats:
    """At the logs of positive values, the part of the log density that is free of the mean.

    It is the series of Dunn and Smyth (2005), as a function of the index of its largest term.
    """
    shape = (2 - power) / (power - 1)
    peaks = (2 - power) * logs - np.log(dispersion * (2 - power))

    def remainder(log_peaks: Floats) -> Floats:
        peak = np.exp(log_peaks)[..., None]
        spread = _REACH * np.sqrt(peak / (1 + shape)) + _REACH
        step = np.ceil(2 * spread / _TERMS)
        j = np.maximum(np.floor(peak - spread), 1) + step * np.arange(_TERMS)
        terms = j * ((1 + shape) * log_peaks[..., None] + shape * np.log(shape))
        terms -= special.gammaln(j + 1) + special.gammaln(j * shape) + (1 + shape) * peak
        top = terms.max(axis=-1, keepdims=True)
        return top[..., 0] + np.log((np.exp(terms - top) * step).sum(axis=-1))

    if exact or peaks.size <= _KNOTS or not np.ptp(peaks):
        rest = remainder(peaks)
    else:
        grid, step = np.linspace(*np.minmax(peaks), _KNOTS, retstep=True)
        cells = np.minimum(((peaks - grid[0]) / step).astype(np.intp), _KNOTS - 2)
        # The grid is even, so no search is needed.
        a, b, c, d = CubicSpline(grid, remainder(grid)).c.take(cells, axis=1)
        t = peaks - grid[cells]
        rest = ((a * t + b) * t + c) * t + d
    return rest + (1 + shape) * np.exp(peaks) - logs


@dataclass(frozen=True, repr=False, eq=False)
class TweedieDistributions(WithDensity, WithAtoms, kind="tweedie_forecast"):
    """Distributions with an atom at 0, and the variance ``dispersion * mean**power``.

    At 0, `pdf` is the mass there.
    """

    means: Floats
    #: One for all rows, or one for each.
    dispersion: float | Floats
    power: float
    _row_fields = ("means", "dispersion")

    def mean(self) -> Floats:
        return self.means.copy()

    def variance(self) -> Floats:
        return self.dispersion * self.means**self.power

    def _pmf(self, y: Floats) -> Floats:
        return np.exp(-self._rates) * (y == 0)

    @property
    def _rates(self) -> Floats:
        """The mean number of amounts."""
        return self.means ** (2 - self.power) / (self.dispersion * (2 - self.power))

    @property
    def _shape(self) -> float:
        return (2 - self.power) / (self.power - 1)

    @property
    def _scales(self) -> Floats:
        return self.dispersion * (self.power - 1) * self.means ** (self.power - 1)

    def _logpdf(self, y: Floats) -> Floats:
        inner = np.where(is_positive := (y > 0) & (y < np.inf), y, 1)
        constant = log_constant(np.log(inner), self.power, self.dispersion, exact=True)
        logs = constant - inner / self._scales - self._rates
        return np.where(is_positive, logs, np.where(y == 0, -self._rates, -np.inf))

    def _mixed(self, part: Callable[[Floats], Floats]) -> Floats:
        """The sum over one or more amounts of their chance, times ``part`` of their shape."""
        rates, total = self._rates, np.zeros(len(self))
        spread = _REACH * np.sqrt(rates) + _REACH
        # A step may not pass over the rise of one term, which is narrow if the amounts are alike.
        step = np.maximum(np.floor(np.sqrt(rates / (1 + self._shape)) / 2), 1)
        count = np.maximum(np.floor(rates - spread), 1)
        while (count < rates + spread).any():
            chance = np.exp(special.xlogy(count, rates) - rates - special.gammaln(count + 1))
            total = total + step * chance * part(count * self._shape)
            count = count + step
        return total

    def _cdf(self, y: Floats) -> Floats:
        scaled = np.maximum(y, 0) / self._scales
        below = np.exp(-self._rates) + self._mixed(lambda shape: special.gammainc(shape, scaled))
        return np.select([y < 0, y == np.inf], [0.0, 1.0], np.minimum(below, 1))

    def _ccdf(self, y: Floats) -> Floats:
        scaled = np.maximum(y, 0) / self._scales
        above = self._mixed(lambda shape: special.gammaincc(shape, scaled))
        return np.where(y < 0, 1.0, np.minimum(above, 1))

    def _cdf_before(self, y: Floats) -> Floats:
        return self._cdf(y) * (y > 0)

    def _icdf(self, p: Floats) -> Floats:
        def excess(logs: Floats, levels: Floats, rows: Floats) -> Floats:
            return self._take(rows.astype(np.intp))._cdf(np.exp(logs)) - levels

        result = np.where(p == 1, np.inf, 0.0)
        is_inner = (p > np.exp(-self._rates) * (1 + 1e-12)) & (p < 1)
        levels, rows = np.minimum(p[is_inner], 1 - 1e-12), np.nonzero(is_inner)[-1]
        inner = self._take(rows)
        # Cantelli's inequality bounds the quantile on both sides.
        odds, spread = np.sqrt(levels / (1 - levels)), inner.standard_deviation()
        ends = np.log(
            [np.maximum(inner.means - spread / odds, 1e-300), inner.means + spread * odds]
        )
        if len(levels):
            found = find_root(excess, ends, args=(levels, rows), tolerances={"xatol": 1e-12})
            result[is_inner] = np.exp(np.where(found.success, found.x, ends[0]))
        return result

    def _crps(self, y: Floats) -> Floats:
        scaled, rates, shape = np.maximum(y, 0) / self._scales, self._rates, self._shape
        below = self._scales * self._mixed(lambda a: a * special.gammainc(a + 1, scaled))
        distance = y * (2 * self._cdf(y) - 1) + self.means - 2 * below
        # Half the mean gap between two draws is the integral of (1 - |c(t)|^2) / (pi t^2).
        half_gap, step = np.zeros(len(self)), 0.25 / np.sqrt(1 + shape)
        for t in np.exp(np.arange(-np.log1p(rates.max() * shape) - 20, 20, step)):
            real = np.expm1(-shape * np.log(1 - 1j * t)).real
            half_gap -= np.expm1(2 * rates * real) / t
        return np.maximum(distance - self._scales * half_gap * step / np.pi, 0)
