"""Newton's step under a diagonal penalty."""

from typing import NamedTuple

from scipy.linalg import lapack

from condist._typing import Floats
from condist.splines.solver import dense
from condist.splines.space.tensor import Derivatives


class Step(NamedTuple):
    """Newton's step for a penalised log-likelihood."""

    direction: Floats
    #: Twice the gain that the quadratic approximation promises.
    decrement: float
    #: The lower Cholesky factor of the penalised information.
    factor: Floats

    def solve(self, slope: Floats) -> Floats:
        return lapack.dpotrs(self.factor, slope, lower=True)[0]

    def covariance(self) -> Floats:
        return dense.inverse(self.factor)


def newton_step(at: Derivatives, coefficients: Floats, diagonal: Floats) -> Step:
    """The step from ``coefficients``, under the penalty ``sum(diagonal * coefficients**2) / 2``."""
    # Rounding can leave a singular information slightly indefinite.
    jitter = 1e-14 * max(at.information.diagonal().max(), 1e-100)
    while True:
        matrix = at.information.copy()
        matrix.flat[:: len(matrix) + 1] += diagonal + jitter
        if (factor := dense.cholesky(matrix)) is not None:
            break
        jitter *= 100
    slope = at.gradient - diagonal * coefficients
    direction = lapack.dpotrs(factor, slope, lower=True)[0]
    return Step(direction, float(direction @ slope), factor)
