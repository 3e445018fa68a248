"""Integrates the exponential of a function of up to three variables."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Self

import numpy as np
from numpy.polynomial.legendre import leggauss

from condist import _core
from condist._typing import Floats
from condist.distributions.log_spline import SplineHazardDistributions
from condist.splines.space.tensor import Derivatives, Space, multiply

_NODES, _WEIGHTS = leggauss(8)
_MAX_POINTS = 1_000_000


@dataclass(frozen=True)
class Grid:
    """A product of Gauss-Legendre rules in all variables but the last, which Rust integrates."""

    space: Space
    #: For each of those variables, the ends of its panels.
    edges: tuple[Floats, ...]
    #: The limits of the last variable.
    span: tuple[float, float]
    threads: int

    @classmethod
    def covering(cls, space: Space, spans: list[tuple[float, float]], threads: int) -> Self:
        """A panel for each cell of each margin."""
        pairs = zip(space.margins[:-1], spans, strict=False)
        return cls(
            space, tuple(np.union1d(m.breaks, span) for m, span in pairs), spans[-1], threads
        )

    def log_integral(self, coefficients: Floats, full: bool = False) -> Derivatives:
        """Minus the log of the integral, with its derivatives."""
        design, weights = self._points
        limits = np.array(self.span[:1]), np.array(self.span[1:])
        local = self.space.to_local(coefficients)
        value, gradient, second = self.space.from_local(
            design.integral(local, self.space.axis.pieces, limits, weights, False, full)
        )
        mass = np.float64(-value)
        mean = -gradient / mass
        information = second / mass - np.outer(mean, mean) if full else second
        return Derivatives(-np.log(mass), -mean, information)

    def refined(self, coefficients: Floats, tolerance: float) -> Self:
        """Halve panels until halving any one would change the integral by under ``tolerance``."""
        grid, settled, j = self, 0, 0
        while settled < len(grid.edges):
            edges = grid.edges[j]
            middles = (edges[:-1] + edges[1:]) / 2
            halved = grid._with(j, np.sort(np.append(edges, middles)))
            coarse, fine = (g._masses(coefficients, j, len(middles)) for g in (grid, halved))
            is_wrong = np.abs(coarse - fine) > tolerance * fine.sum()
            if is_wrong.any():
                grid, settled = grid._with(j, np.sort(np.append(edges, middles[is_wrong]))), 0
            else:
                settled, j = settled + 1, (j + 1) % len(grid.edges)
        return grid

    def _with(self, j: int, edges: Floats) -> Self:
        return replace(self, edges=(*self.edges[:j], edges, *self.edges[j + 1 :]))

    def _masses(self, coefficients: Floats, j: int, slabs: int) -> Floats:
        """The integral over each of some equal groups of variable j's panels."""
        (design, weights), axis = self._points, self.space.axis
        theta = multiply(design, self.space.to_local(coefficients))
        lines = SplineHazardDistributions(
            axis.breaks, axis.first, axis.table, theta, self.span, self.threads
        )
        masses = (weights * lines._ask_all("cumulative", self.span[1])[0]).reshape(self._shape)
        return np.moveaxis(masses, j, 0).reshape(slabs, -1).sum(axis=1)

    @property
    def _shape(self) -> list[int]:
        return [len(_NODES) * (len(edges) - 1) for edges in self.edges]

    @cached_property
    def _points(self) -> tuple[_core.SplineDesign, Floats]:
        if prod(self._shape) > _MAX_POINTS:
            raise ValueError(
                f"Integrating the density takes over {_MAX_POINTS:,} points: the data lie too near "
                "a curve or a surface. Drop or transform a column, or use fewer knots."
            )
        radii = [np.diff(edges)[:, None] / 2 for edges in self.edges]
        nodes = [
            (e[:-1, None] + r * (1 + _NODES)).ravel()
            for e, r in zip(self.edges, radii, strict=True)
        ]
        weights: Floats = np.ones(1)
        for r in radii:
            weights = np.outer(weights, r * _WEIGHTS).ravel()
        columns = [values.ravel() for values in np.meshgrid(*nodes, indexing="ij")]
        return self.space.design(columns, len(weights), self.threads), weights
