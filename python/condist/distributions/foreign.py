"""The forecasts of other models, given as samples or as quantiles."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from condist._typing import Floats
from condist.data import as_floats, as_levels
from condist.data.arguments import check_finite
from condist.distributions.base import Distributions
from condist.distributions.curves import QuantileDistributions
from condist.distributions.derived import ConcatenatedDistributions
from condist.weighting import Weighting, scale_of


class EnsembleDistributions(QuantileDistributions, kind="ensemble_forecast"):
    """Equal masses on the members of each row, which are its anchors."""

    def _weighted_crps(self, y: Floats, weighting: Weighting) -> Floats:
        scale = scale_of(weighting)
        used, positions = np.unique(self.positions, return_inverse=True)
        scaled = replace(
            self, anchors=scale(self.anchors[used]), positions=positions.astype(np.uint32)
        )
        return scaled._crps(scale(y))


def from_samples(members: ArrayLike) -> Distributions:
    # Missing members are sorted to the end of their row.
    table = np.sort(_table(members, "members", finite=False))
    counts = (~np.isnan(table)).sum(axis=1)
    check_finite(np.where(np.isnan(table) & (counts > 0)[:, None], 0, table), "members")
    if (counts == table.shape[1]).all():
        return _ensemble(table)
    sizes, owners = np.unique(counts, return_inverse=True)
    return ConcatenatedDistributions(
        tuple(_ensemble(table[counts == n, :n]) for n in sizes), owners
    )


def _ensemble(table: Floats) -> QuantileDistributions:
    count = table.shape[1]
    # Each member is both ends of a flat step of the quantile function.
    levels, places = np.arange(count + 1).repeat(2)[1:-1] / count, np.arange(float(count)).repeat(2)
    table = np.column_stack([table, table[:, -1]])
    return replace(EnsembleDistributions.through(levels, table), places=places)


def from_quantiles(values: ArrayLike, levels: ArrayLike) -> QuantileDistributions:
    table, given = np.sort(_table(values, "values")), as_levels(levels, "levels")
    if given.shape != table.shape[1:] or len(np.unique(given)) < max(len(given), 2):
        raise ValueError(
            f"levels must be two or more distinct levels, one for each of the {table.shape[1]} "
            f"columns of values, but is {given}."
        )
    given, places = np.sort(given), np.arange(float(len(given)))
    # Each tail is exponential, and starts with the density of the stretch beside it.
    decays, (first, last) = np.arange(1, 40) ** 1.5 / 12, np.diff(given)[[0, -1]]
    if (mass := given[0]) > 0:
        given, places = (
            np.r_[mass * np.exp(-decays[::-1]), given],
            np.r_[-decays[::-1] * mass / first, places],
        )
    if (mass := 1 - given[-1]) > 1e-6:
        given, places = (
            np.r_[given, 1 - mass * np.exp(-decays)],
            np.r_[places, places[-1] + decays * mass / last],
        )
    return replace(QuantileDistributions.through(given, table), places=places)


def _table(values: ArrayLike, name: str, finite: bool = True) -> Floats:
    table = as_floats(values, name, finite=finite)
    if table.ndim != 2 or table.shape[1] == 0:
        raise ValueError(f"{name} must have a row for each forecast, but has shape {table.shape}.")
    return table
