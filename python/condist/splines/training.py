"""The rows that a spline model is fitted to."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from condist._typing import Floats, Integers
from condist.data import Schema, are_counts
from condist.splines.layout import Column
from condist.terms import Terms, factor, linear, spline


@dataclass(frozen=True)
class Training:
    """Covariates and weights.

    Whole-number weights count copies of a row. Any others are relative, and are scaled to average
    one, so that their unit changes neither the smoothing nor the standard errors.
    """

    columns: list[Column]
    weights: Floats | None
    rows: int
    #: What a weight of one was as the user gave it.
    unit: float = 1.0

    @classmethod
    def of(cls, schema: Schema, matrix: Floats, weights: Floats | None) -> "Training":
        unit = 1.0
        if weights is not None and not are_counts(weights):
            relative = weights / weights.max()
            unit, weights = weights.max() * relative.mean(), relative / relative.mean()
        if weights is not None and (weights == 1).all():
            weights = None
        named = zip(schema.labels, matrix.T, schema.levels, strict=True)
        columns = [Column(label, values, weights, levels) for label, values, levels in named]
        return cls(columns, weights, len(matrix), unit)

    def split(self, rows: Integers, shares: Floats) -> "Training":
        """Rows, which may repeat, each with a share of its weight."""
        weights = self.counts[rows] * shares
        columns = [Column(c.label, c.values[rows], weights, c.categories) for c in self.columns]
        return Training(columns, weights, len(rows), self.unit)

    @cached_property
    def counts(self) -> Floats:
        """The weights, as an array even if they are all one."""
        return np.ones(self.rows) if self.weights is None else self.weights

    @cached_property
    def size(self) -> float:
        return float(self.rows if self.weights is None else self.weights.sum())

    def total(self, values: Floats) -> float:
        """The weighted sum."""
        return float((values if self.weights is None else self.weights * values).sum())

    def mean(self, values: Floats) -> float:
        return self.total(values) / self.size

    def main_effects(self, most_splines: int = 150) -> list[Terms]:
        """A term for each column. Too many columns for splines get straight lines."""
        curve = spline if len(self.columns) <= most_splines else linear
        return [(factor if c.categories else curve)(j) for j, c in enumerate(self.columns)]


def added(terms: list[Terms]) -> Terms:
    """The sum of some terms."""
    return Terms(tuple(product for each in terms for product in each.products))
