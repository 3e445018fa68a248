"""The one converter for every array and table that users hand us."""

from condist.data.arguments import (
    as_floats,
    as_generator,
    as_levels,
    as_vector,
    as_weights,
    check_aligned,
    check_choice,
    check_share,
    titled,
)
from condist.data.cells import check_labels
from condist.data.dataset import Dataset
from condist.data.schema import Schema

#: The most classes of a classifier.
MAX_CATEGORIES = 1000

__all__ = [
    "MAX_CATEGORIES",
    "Dataset",
    "Schema",
    "as_floats",
    "as_generator",
    "as_levels",
    "as_vector",
    "as_weights",
    "check_aligned",
    "check_choice",
    "check_labels",
    "check_share",
    "titled",
]
