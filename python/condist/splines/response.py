"""The response of a conditional density, as the fit sees it."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from condist._typing import Floats
from condist.data.outliers import inner_range
from condist.splines.knots import Sample
from condist.splines.layout import Column
from condist.splines.rounding import NODES, SHARES, rounding_radii
from condist.splines.training import Training


class Response(NamedTuple):
    given: Floats
    #: The same, but with the wild ones at the ends of the others' range.
    values: Floats
    #: How far each value may have been rounded, if ties matter.
    radii: Floats | None = None

    @classmethod
    def tamed(cls, y: Floats, data: Training) -> Self:
        """A spline that reached a wild value could send the most extreme rows' mass out there."""
        values = y.clip(*inner_range(y, data.counts, max(1, data.size ** (1 / 3) / 2)))
        radii = rounding_radii(y, data.counts)
        return cls(y, values, None if radii is None else radii * (values == y))

    @property
    def is_wild(self) -> Floats:
        return 1.0 * (self.values != self.given)

    def column(self, data: Training) -> Column:
        column = Column("RESPONSE", self.values, data.weights, use="density")
        if self.radii is not None:
            column.span = (self.values - self.radii).min(), (self.values + self.radii).max()
        return column

    def without_wild(self, data: Training) -> Sample:
        is_kept = self.is_wild == 0
        return Sample(self.given[is_kept], None if data.weights is None else data.weights[is_kept])

    def spread(self) -> Iterator[tuple[Floats, float]]:
        """Stand-ins for rounded values, each with its share; none if they are exact."""
        if self.radii is not None:
            yield from zip(self.values + np.outer(NODES, self.radii), SHARES, strict=True)
