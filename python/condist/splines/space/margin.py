"""The marginal space of one variable, in the two bases that a fit needs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.polynomial.legendre import leggauss
from scipy.linalg import helmert

from condist import _core
from condist._asinh import AsinhScale
from condist._typing import Floats, Integers
from condist.splines.space import bases
from condist.storage import Record, State

#: The part of a margin that its penalty does not leave free. The others go by their degree.
ROUGH = 0
#: Enough for Gauss's rule to integrate a logarithm from 0 to about 1%.
_NODES = 12


@dataclass(frozen=True, eq=False)
class Margin(Record, kind="margin"):
    """A space of functions of one variable.

    Rust works in a *local* basis, where few functions are non-zero at a point. The solver works in
    a *spectral* basis: the constant, then low powers, then ever rougher waves. It is orthonormal if
    each cell has equal mass, and its roughness penalty is diagonal.
    """

    label: str
    #: Its position in the matrix of covariates. None for the response, the time or the class.
    column: int | None
    kind: str
    breaks: Floats
    #: For each cell, the two unbounded ones included, its first local function and its pieces.
    first: Integers
    table: Floats
    #: The spectral functions, as columns of local coefficients.
    spectral: Floats
    #: For each spectral function after the constant, its penalty and its part.
    roughness: Floats
    parts: Integers
    period: float | None = None
    #: The values of a factor, and what to call them.
    levels: Floats | None = None
    level_names: tuple[str, ...] = ()
    #: The origin and width of an `AsinhScale`, if the pieces are polynomials on one.
    warp: tuple[float, float] | None = None
    #: 1 if its main effect may only rise, and -1 if it may only fall.
    direction: int = 0

    @classmethod
    def from_pieces(
        cls,
        label: str,
        column: int | None,
        kind: str,
        breaks: Floats,
        table: Floats,
        *,
        free_degree: int = 1,
        tail_degree: int = 0,
        period: float | None = None,
        counts_widths: bool = True,
    ) -> Self:
        """Powers up to ``free_degree`` are not rough, and up to ``tail_degree`` extrapolate.

        Unless it ``counts_widths``, the penalty takes all cells to be equally wide.
        """
        first = np.arange(len(table)) * (kind == "spline")
        spectrum = _spectrum(
            breaks, first, table, min(free_degree, table.shape[1] - 1), counts_widths
        )
        first, table = first[[0, *range(len(first)), -1]], bases.with_tails(table, tail_degree)
        return cls(label, column, kind, breaks, first, table, *spectrum, period)

    @classmethod
    def from_levels(
        cls, label: str, column: int | None, kind: str, levels: Floats, names: tuple[str, ...]
    ) -> Self:
        """A "factor" or "random" effect: steps in the position among ``levels``.

        The contrasts are orthogonal. A column has one more local function, for all other values,
        at which every contrast is zero: that is the mean over the levels.
        """
        count, has_rest = len(levels), column is not None
        first = np.clip(np.arange(-1, count + 1), 0, count - 1 + has_rest)
        # In a product, one contrast is a slope. More are shrunk together, and so all levels alike.
        parts = np.full(count - 1, 1 if (kind, count) == ("factor", 2) else ROUGH)
        breaks, table = np.arange(-0.5, count, dtype=float), np.ones((count + 2, 1, 1))
        spectrum = _contrasts(count, has_rest), np.ones(count - 1), parts
        return cls(label, column, kind, breaks, first, table, *spectrum, None, levels, names)

    @classmethod
    def constant(cls, label: str, column: int | None) -> Self:
        """The space of a variable that took only one value."""
        return cls.from_pieces(label, column, "constant", np.array([0.0, 1.0]), np.ones((1, 1, 1)))

    def _fields(self) -> State:
        return super()._fields() | ({} if self.levels is None else {"spectral": None})

    @classmethod
    def _from_fields(cls, values: State) -> Self:
        if values["spectral"] is None:
            values["spectral"] = _contrasts(len(values["levels"]), values["column"] is not None)
        return cls(**values)

    @property
    def dimension(self) -> int:
        """The number of local functions."""
        return len(self.spectral)

    @property
    def rank(self) -> int:
        """The number of spectral functions."""
        return self.spectral.shape[1]

    @cached_property
    def pieces(self) -> _core.Pieces:
        return _core.Pieces(np.array(self.breaks), self.first.tolist(), np.array(self.table))

    def coordinates(self, values: Floats) -> Floats:
        """Values of the variable, on the scale of the breaks."""
        if self.period is not None:
            return values % self.period
        if self.levels is None:
            return values if self.warp is None else AsinhScale(*self.warp)(values)
        positions = self.levels.searchsorted(values)
        is_known = self.levels.take(positions, mode="clip") == values
        return np.where(is_known, positions, float(len(self.levels)))

    @property
    def edges(self) -> Floats:
        """The breaks, in the variable's own units."""
        return (
            self.breaks.copy() if self.warp is None else AsinhScale(*self.warp).inverse(self.breaks)
        )

    def project(self, cell_values: Floats) -> Floats:
        """The spectral coefficients of the function nearest to a step function."""
        first, table = self.first[1:-1], self.table[1:-1]
        moments = bases.power_products(table.shape[1]) @ table
        # A skewed response's spectral basis is not orthonormal, so this solves in the local one.
        sums = _assemble_vector(first, cell_values[:, None] * moments[:, 0])
        return np.linalg.solve(_assemble_matrix(first, table, moments) @ self.spectral, sums)

    def sparing(self, shape: Callable[[Floats], Floats]) -> Self:
        """The same space, in which the nearest function to ``shape`` is a part that is not rough.

        It takes the place of the rough function that holds most of its penalty.
        """
        first, table, is_rough = self.first[1:-1], self.table[1:-1], self.parts == ROUGH
        nodes, weights = leggauss(_NODES)
        points = self.breaks[:-1, None] + np.diff(self.breaks)[:, None] * (1 + nodes) / 2
        local = np.vander(nodes, table.shape[1], increasing=True) @ table
        sums = _assemble_vector(first, np.vecmat(shape(points) * weights / 2, local))
        bend = is_rough * (sums @ self.spectral[:, 1:])
        if not 0 < (size := np.linalg.norm(bend)) < np.inf:
            return self
        place = np.count_nonzero(~is_rough)
        order = np.delete(np.arange(len(bend)), np.argmax(self.roughness * bend**2))
        functions = self.spectral[:, [0, *(1 + order)]]
        spectral = np.insert(functions, 1 + place, self.spectral[:, 1:] @ bend / size, axis=1)
        return replace(
            self,
            spectral=np.ascontiguousarray(spectral),
            roughness=np.insert(self.roughness[order], place, 1),
            parts=np.insert(self.parts[order], place, 1 + place),
        )


def _contrasts(count: int, has_rest: bool) -> Floats:
    return np.vstack([np.sqrt(count) * helmert(count, full=True).T, np.eye(int(has_rest), count)])


def _spectrum(
    breaks: Floats, first: Integers, table: Floats, free_degree: int, counts_widths: bool
) -> tuple[Floats, Floats, Integers]:
    """The spectral basis, with the penalty and the part of each function after the constant."""
    products = bases.power_products(table.shape[1])
    gram = _assemble_matrix(first, table, products @ table)
    whitening = np.linalg.inv(np.linalg.cholesky(gram))

    radii = np.diff(breaks / 2) / (breaks[-1] / 2 - breaks[0] / 2)
    centres = (breaks[:-1] / 2 - breaks[len(breaks) // 2] / 2) / (breaks[-1] / 2 - breaks[0] / 2)
    centres, power = 2 * centres + radii, np.zeros(table.shape[:2])
    power[:, 0], moments = 1, []
    for _ in range(free_degree + 1):
        moments.append(_assemble_vector(first, ((power @ products)[:, None] @ table)[:, 0]))
        power = centres[:, None] * power + radii[:, None] * np.roll(power, 1, axis=1)
    rotation, triangle = np.linalg.qr(whitening @ np.transpose(moments), mode="complete")
    spectral = whitening.T @ rotation
    spectral[:, : free_degree + 1] *= np.sign(triangle.diagonal())

    rough, roughness = spectral[:, free_degree + 1 :], np.zeros(0)
    if rough.size:
        penalty = _penalty(radii, first, table, free_degree + 1, counts_widths)
        roughness, rotation = np.linalg.eigh(rough.T @ penalty @ rough)
        rough[:] = rough @ rotation
        roughness = np.maximum(roughness, 1e-10 * roughness[-1])
        roughness /= roughness[0]
    parts = np.append(np.arange(1, free_degree + 1), np.full(len(roughness), ROUGH))
    return spectral, np.append(np.ones(free_degree), roughness), parts


def _penalty(
    radii: Floats, first: Integers, table: Floats, times: int, counts_widths: bool
) -> Floats:
    """The integral of the squared derivative of order ``times``, or its squared jumps.

    The integral counts wide cells more than the plain one does, so that one smoothing parameter
    serves both the crowded and the sparse stretches of a skewed variable.
    """
    order = table.shape[1]
    stiffness = (radii / radii.max()) ** ((0.5 - times) * counts_widths)
    if times < order:
        derived = bases.derivative(order, times) @ table
        weighted = stiffness[:, None, None] * bases.power_products(order) @ derived
        return _assemble_matrix(first, derived, weighted)
    widths = np.minimum(radii[:-1], radii[1:])
    jumps = np.zeros((len(widths), table.shape[2] + 1))
    jumps[:, 1:] += table[1:, -1] * ((widths / radii[1:]) ** (order - 1))[:, None]
    jumps[:, :-1] -= table[:-1, -1] * ((widths / radii[:-1]) ** (order - 1))[:, None]
    least = np.minimum(stiffness[:-1], stiffness[1:])
    jumps *= np.sqrt(least)[:, None]
    return _assemble_matrix(first[:-1], jumps[:, None], jumps[:, None])


def _assemble_vector(first: Integers, cells: Floats) -> Floats:
    """The mean over cells of vectors that each start at ``first``."""
    places = np.add.outer(first, np.arange(cells.shape[1]))
    return np.bincount(places.ravel(), cells.ravel()) / len(cells)


def _assemble_matrix(first: Integers, left: Floats, right: Floats) -> Floats:
    """The mean over cells of ``left.T @ right``, each starting at ``first`` on the diagonal."""
    if not first.any():
        return np.tensordot(left, right, ([0, 1], [0, 1])) / len(left)
    cells = left.mT @ right
    places, size = np.add.outer(first, np.arange(cells.shape[1])), first[-1] + cells.shape[1]
    flat = places[:, :, None] * size + places[:, None]
    return np.bincount(flat.ravel(), cells.ravel()).reshape(size, size) / len(cells)
