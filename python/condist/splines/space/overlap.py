"""Keeps apart the margins of a column that enters a space in several ways."""

from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np
from scipy.linalg import qr

from condist._typing import Floats
from condist.splines.space.margin import Margin
from condist.splines.space.tensor import Space, multiply
from condist.terms import maximal_sets

#: Functions of unit size that differ by less than this are the same.
_SAME = 1e-7


def disentangled(space: Space) -> Space:
    """The same functions, where a margin that holds another keeps only what it adds to that one.

    So beside a line, a spline is the departure from that line. The solver takes other overlaps.
    """
    uses = Counter(margin.column for margin in space.margins)
    shared = [j for j, margin in enumerate(space.margins) if uses[margin.column] > 1]
    if not shared:
        return space
    shared.sort(key=lambda j: space.margins[j].rank)
    margins, stand_ins = list(space.margins), [[j] for j in range(len(space.margins))]
    for place, j in enumerate(shared):
        held = {k: _within(space.margins[k], margins[j]) for k in shared[:place]}
        if inner := {k: each for k, each in held.items() if each is not None}:
            margins[j] = _without(margins[j], np.hstack(list(inner.values())))
            stand_ins[j] += inner
        margins[j] = replace(margins[j], label=_label(margins[j]))
    # A product keeps what its margins have given up.
    choices = (product(*(stand_ins[j] for j in term)) for term in space.products)
    products = maximal_sets(tuple(sorted({*term})) for terms in choices for term in terms)
    return replace(space, margins=tuple(margins), products=tuple(products))


def _within(inner: Margin, outer: Margin) -> Floats | None:
    """The coefficients in ``outer`` of each function of ``inner``, if it holds them all."""
    if inner.column != outer.column or inner.levels is not None or outer.levels is not None:
        return None
    # As many points in each cell as its pieces have coefficients.
    grids = [np.linspace(m.edges[:-1], m.edges[1:], m.table.shape[1] + 1) for m in (inner, outer)]
    points = np.concatenate(grids, axis=None)
    wanted, basis = (
        multiply(Space((m,), ((0,),)).design([points], len(points), 1), m.spectral.copy())
        for m in (inner, outer)
    )
    coefficients = np.linalg.lstsq(basis, wanted)[0]
    return coefficients[1:, 1:] if np.abs(basis @ coefficients - wanted).max() < _SAME else None


def _without(margin: Margin, functions: Floats) -> Margin:
    """Less the spectral functions that these others replace best, so the penalty stays diagonal."""
    if not functions.size:
        return margin
    if margin.direction:
        raise ValueError(
            f"The monotone spline of {margin.label!r} holds another term of that column, so their "
            "sum would not be monotone. Drop the other term, or the constraint."
        )
    triangle, order = qr(functions.T, mode="r", pivoting=True)
    kept = np.sort(order[np.count_nonzero(np.abs(triangle.diagonal()) > _SAME) :])
    spectral = margin.spectral.take([0, *(1 + kept)], axis=1)
    return replace(
        margin, spectral=spectral, roughness=margin.roughness[kept], parts=margin.parts[kept]
    )


def _label(margin: Margin) -> str:
    """A line and levels keep the column's name, by which their coefficients are known."""
    if margin.kind == "linear" or margin.levels is not None:
        return margin.label
    period = "" if margin.period is None else f", {margin.period:g}"
    return f"{margin.kind}({margin.label}{period})"
