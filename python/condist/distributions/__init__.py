"""Batches of predicted distributions."""

from condist.distributions import derived, foreign  # noqa: F401 (their kinds must be known)
from condist.distributions.base import Distributions

__all__ = ["Distributions"]
