"""Keeps the mass of a conditional density near the response that the covariates all but fix.

Far from the training responses, the likelihood asks only that the density be small at the training
rows. At a new row it may rise again, to a false mode at the wrong end. So beyond the largest
residual of a regression of the response's normal scores, the log density may only fall.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import ndtri

from condist._typing import Floats
from condist.splines.space.function import FittedFunction
from condist.splines.space.knots import OrderStatistics
from condist.splines.space.margin import Margin
from condist.storage import Record


@dataclass(frozen=True, eq=False)
class Ridge(Record, kind="ridge"):
    """Where the normal score of the response lies, given the covariates."""

    centre: FittedFunction
    reach: float
    #: The normal score at which each B-spline of the response is centred.
    scores: Floats

    @classmethod
    def of(
        cls, centre: FittedFunction, residuals: Floats, axis: Margin, sample: OrderStatistics
    ) -> Self:
        degree = max(axis.table.shape[1] - 1, 1)
        knots = np.pad(normal_scores(axis.breaks, sample), degree - 1, "edge")
        scores = sliding_window_view(knots, degree).mean(axis=1)[: axis.dimension]
        return cls(centre, float(np.abs(residuals).max()), scores)

    def confine(self, theta: Floats, matrix: Floats, threads: int) -> Floats:
        """B-spline coefficients that do not rise outward, which the spline then cannot do."""
        distances = self.scores - self.centre.along_axis(matrix, threads)
        for k in range(1, theta.shape[1]):
            for outer, inner, sign in (k, k - 1, 1), (-1 - k, -k, -1):
                is_far = sign * distances[:, inner] > self.reach
                np.minimum(theta[:, outer], theta[:, inner], out=theta[:, outer], where=is_far)
        return theta


def normal_scores(values: Floats, sample: OrderStatistics) -> Floats:
    """The normal quantiles at the values' mid-ranks."""
    ranks = sample.below(values) + sample.below(np.nextafter(values, np.inf))
    return ndtri((ranks + 1) / (2 * sample.size + 2))
