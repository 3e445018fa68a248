"""The one converter for every array and table that users hand us."""

from condist.data.arguments import (
    are_counts,
    as_floats,
    as_generator,
    as_levels,
    as_vector,
    as_weights,
    check_choice,
    check_share,
    titled,
)
from condist.data.categories import MAX_CATEGORIES, check_labels
from condist.data.columns import check_aligned
from condist.data.dataset import Dataset
from condist.data.schema import Schema

__all__ = [
    "MAX_CATEGORIES",
    "Dataset",
    "Schema",
    "are_counts",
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
