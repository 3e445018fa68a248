"""The scale t = asinh((x - origin) / width), which spans the identity and the logarithm."""

from typing import NamedTuple

import numpy as np

from condist._typing import Floats


class AsinhScale(NamedTuple):
    """Close to a line within ``width`` of the origin, and to a logarithm far from it."""

    origin: float
    width: float
    #: The unit of ``origin`` and ``width``. A large one keeps differences from overflowing.
    unit: float = 1.0

    def __call__(self, x: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.arcsinh(np.clip((x / self.unit - self.origin) / self.width, -1e300, 1e300))

    def inverse(self, t: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return (self.origin + self.width * np.sinh(t)) * self.unit

    def slope(self, x: Floats) -> Floats:
        """The derivative with respect to ``x / unit``."""
        return 1 / np.hypot(x / self.unit - self.origin, self.width)
