"""A space that is still a description, so that it can be varied."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from condist.splines.likelihoods.base import Likelihood, Strength
from condist.splines.likelihoods.fit import Fit
from condist.splines.selection.effects import groupings
from condist.splines.space.filling import Resolution
from condist.splines.space.layout import Layout
from condist.terms import Terms, added


@dataclass(frozen=True)
class Candidate:
    """Terms, and how finely to fill them in."""

    terms: Terms
    resolution: Resolution
    #: The random effects, which stand outside the space.
    effects: Terms = field(default_factory=lambda: Terms(()))

    def varied(self, **changes: Any) -> Self:
        """With some fields of the resolution changed."""
        return replace(self, resolution=replace(self.resolution, **changes))

    def layout(self, likelihood: Likelihood[Any]) -> Layout:
        labels = [each.label for each in likelihood.variables if each.position is not None]
        axis = len(labels) if likelihood.role else None
        return Layout.find(likelihood.completed(self.terms), labels, likelihood.role, axis)

    def fit[Context](self, likelihood: Likelihood[Context], penalty: Strength) -> Fit[Context]:
        space = self.layout(likelihood).build(
            likelihood.variables, likelihood.size, self.resolution, likelihood.runner.threads
        )
        found = groupings(likelihood, self.effects, space, self.resolution.most_levels)
        fit = (
            likelihood.fit_mixed(space, penalty, found) if found else likelihood.fit(space, penalty)
        )
        return replace(fit, terms=added([self.terms, self.effects]))
