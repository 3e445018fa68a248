"""Batches of predicted distributions."""

# Their kinds must be known.
from condist.distributions import foreign, negated, transformed, truncated  # noqa: F401
from condist.distributions.base import Distributions

__all__ = ["Distributions"]
