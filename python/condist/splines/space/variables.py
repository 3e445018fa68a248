"""The variables that terms may name, with their training values."""

from dataclasses import dataclass
from functools import cached_property

from condist._typing import Floats
from condist.data import Dataset
from condist.splines.space.knots import OrderStatistics


@dataclass(frozen=True)
class Variable:
    """A column of X, or the response, the time or the class."""

    label: str
    values: Floats
    weights: Floats | None = None
    #: The categories that the values number, if they do.
    categories: tuple[str, ...] | None = None
    #: Its position in the matrix of covariates, if it is a column.
    position: int | None = None
    #: "covariate", or what the likelihood integrates over it: a "density" or a "hazard".
    use: str = "covariate"
    #: An interval that the margin must cover, if the values' own range is not enough.
    span: tuple[float, float] | None = None
    #: How many times the usual number of automatic knots it takes.
    detail: float = 1.0
    #: Whether the weights put knots where the function bends, so that narrow cells may bend more.
    marks_peaks: bool = False
    #: Places at which the function may change abruptly, which automatic knots must include.
    knots: tuple[float, ...] = ()

    @cached_property
    def sample(self) -> OrderStatistics:
        return OrderStatistics(self.values, self.weights)


def covariates(data: Dataset) -> list[Variable]:
    """A variable for each column."""
    named = zip(data.schema.labels, data.matrix.T, data.schema.levels, strict=True)
    # Knots go where the rows are, since a heavy row resolves no more detail than a light one.
    weights = data.weights if data.is_frequency else None
    return [
        Variable(label, values, weights, levels, j)
        for j, (label, values, levels) in enumerate(named)
    ]
