"""An index model is an index z = g(x), composed with a link from z to the response."""

from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from condist._typing import Floats, Table
from condist.data import Schema
from condist.storage import Record


class Index(Protocol):
    def __call__(self, X: Table, matrix: Floats, schema: Schema, threads: int) -> Floats:
        """The index of the rows of X, which ``schema`` has read as ``matrix``."""


IndexType = TypeVar("IndexType", bound=Index)
LinkType = TypeVar("LinkType")


@dataclass(frozen=True, repr=False, eq=False)
class IndexModel(Record, Generic[IndexType, LinkType], kind="index_model"):
    schema: Schema
    index: IndexType
    link: LinkType


@dataclass(frozen=True)
class ColumnIndex(Record, kind="column_index"):
    """The one covariate, negated if the response falls with it."""

    sign: float

    def __call__(self, X: Table, matrix: Floats, schema: Schema, threads: int) -> Floats:
        return matrix[:, 0] * self.sign
