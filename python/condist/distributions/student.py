"""The forecasts of a Gaussian model whose variance is estimated."""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from condist._typing import Floats
from condist.distributions.parametric import ContinuousParametricDistributions


@dataclass(frozen=True, repr=False, eq=False)
class StudentDistributions(ContinuousParametricDistributions, kind="student_forecast"):
    """Student's t distributions, whose squared scale is the ``dispersion``."""

    freedom: float | Floats
    _row_fields = *ContinuousParametricDistributions._row_fields, "freedom"

    def variance(self) -> Floats:
        with np.errstate(divide="ignore"):
            factor = 1 + 2 / np.maximum(self.freedom - 2, 0)
        return np.full(len(self), factor) * self.dispersion

    def _scipy(self, method: str, values: Floats) -> Floats:
        return getattr(stats.t, method)(values, self.freedom, self.means, np.sqrt(self.dispersion))

    def _icdf(self, p: Floats) -> Floats:
        # A level that the rows share is inverted once.
        levels = p[:, :1] if p.strides[1] == 0 else p
        scores = np.copysign(special.stdtrit(self.freedom, levels), levels - 0.5)
        return self.means + np.sqrt(self.dispersion) * scores

    def _crps(self, y: Floats) -> Floats:
        """The closed form of Jordan, Krüger and Lerch (2019), which is continuous at freedom 1."""
        freedom, scale = np.maximum(self.freedom, 1 + 1e-7), np.sqrt(self.dispersion)
        z, beta = (y - self.means) / scale, special.beta(0.5, freedom / 2)
        peak = np.exp((1 - freedom) / 2 * np.log1p(np.minimum(np.abs(z), 1e150) ** 2 / freedom))
        rest = (peak - special.beta(0.5, freedom - 0.5) / beta) / (freedom - 1) / beta
        return scale * (z * (2 * special.stdtr(freedom, z) - 1) + 2 * np.sqrt(freedom) * rest)
