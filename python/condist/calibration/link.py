"""The calibrated link: from a held-out index to forecasts that hold for new rows.

On a latent scale t of the response, the forecast is t = c(z) + A(e). The centre c is a smooth
curve, the broken line A runs through the anchors of the row, and e has the distribution of the
held-out errors. See ``docs/methods.md``.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import ndtri
from scipy.stats import rankdata

from condist._threads import thread_count
from condist._typing import Floats, Integers, Rows
from condist._workers import Workers
from condist.calibration.anchors import (
    ANCHOR_LEVELS,
    along_index,
    anchor_forest,
    best_mixture,
    isotonic,
)
from condist.calibration.centre import fit_centre, tabulated
from condist.calibration.errors import error_quantiles
from condist.calibration.response import fit_scale
from condist.data import Dataset
from condist.distributions.curves import LEVELS, QuantileDistributions, ResponseScale
from condist.distributions.interpolation import locate
from condist.forecast.drift import is_series
from condist.sampling.copies import split_counts
from condist.sampling.sizes import independent_counts, kish_size
from condist.storage import Record
from condist.trees.features import Features
from condist.trees.forest import Forest

#: A table of counts is spread over about this many rows, so that each atom's interval is filled.
_ROWS_FOR_COUNTS = 4000
#: An index counts as no further out than this many spreads, so that no wild one blurs the rest.
_FARTHEST = 1e4
#: A row's anchors are at least this share of the usual gaps apart, so that no density is infinite.
_LEAST_GAP = 0.02
#: The completed anchors of a standard normal distribution, which are the unit of the errors.
_NORMAL = ndtri(ANCHOR_LEVELS)[None, [0, 0, 1, 2, 3, 4, 4]] * [2, 1, 1, 1, 1, 1, 2]


@dataclass(frozen=True, repr=False, eq=False)
class CalibratedLink(Record, kind="calibrated_link"):
    scale: ResponseScale
    #: Rising indexes, and the latent anchors at each.
    knots: Floats
    anchors: Floats
    #: Where the quantile at each of ``levels`` lies among the anchors.
    levels: Floats
    places: Floats
    #: The least gaps between neighbouring anchors. None if the anchors are final.
    least_gaps: Floats | None = None
    #: What the columns add to the anchors.
    features: Features | None = None
    forest: Forest | None = None

    def forecast(
        self, z: Floats, matrix: Floats, rule: str, n_jobs: int | None
    ) -> QuantileDistributions:
        positions, shares = locate(self.knots, z, "linear", thread_count(n_jobs))
        anchors, is_final = self.anchors, self.least_gaps is None
        if self.least_gaps is not None:
            anchors = _mixed(anchors, positions, shares)
            if self.features is not None and self.forest is not None:
                anchors += self.forest.predict(
                    _with_index(self.features(matrix), positions + shares)
                )
            anchors = _completed(anchors, self.least_gaps)
            positions, shares = np.arange(len(z), dtype=np.uint32), np.zeros(len(z))
        return QuantileDistributions(
            self.levels, self.places, anchors, positions, shares, self.scale, is_final, n_jobs
        )


def calibrate(
    data: Dataset,
    index: Floats,
    folds: Integers,
    workers: Workers,
    rng: np.random.Generator,
    freedom: float,
    *,
    follows_columns: bool,
) -> CalibratedLink:
    """Fit the link to rows whose ``index`` has spent at most ``freedom`` degrees on them.

    Unless the anchors may follow any column, the forecasts rise with the index.
    """
    data, rows = split_counts(data, 1 + _ROWS_FOR_COUNTS // len(data))
    (z, to_index), folds = _standardised(index[rows]), folds[rows]
    weights, counts = data.row_weights, independent_counts(data)
    size = kish_size(weights, counts)
    scale = fit_scale(data.target, z, weights, counts, data.time if is_series(data) else None)
    curve, latent, residuals = fit_centre(z, scale.intervals(data.target), weights, folds)
    smooth_knots, centres = tabulated(curve, z)

    kernels, steps = (
        along_index(z, residuals, weights, folds),
        isotonic(z, latent, weights, folds, workers.threads),
    )
    candidates = [*(c.held_out for c in kernels), steps.held_out - (latent - residuals)[:, None]]
    knots, features, forest = np.union1d(smooth_knots, steps.knots), None, None
    if follows_columns and folds.any():
        spreads = ndtri((rankdata(np.abs(residuals)) - 0.5) / len(z))
        features, columns = Features.cross_fit(data.schema, data.matrix, spreads, weights, folds)
        columns = _with_index(columns, np.interp(z, knots, np.arange(len(knots))))
        forest, held_out = anchor_forest(columns, residuals, weights, folds, rng, workers)
        candidates.append(held_out)
    centres, inner = np.interp(knots, smooth_knots, centres)[:, None], knots.clip(*np.minmax(z))
    tables = [*(kernel.at(knots) for kernel in kernels), steps.at(knots) - curve(inner)[:, None]]
    masses = np.bincount(knots.searchsorted(z), weights, len(knots)).astype(float)
    among_knots = locate(knots, z, "linear", 1)

    def made_rising(table: Floats, held_out: Floats) -> tuple[Floats, Floats]:
        """Where the response does not rise with the index, the errors must take up the misfit."""
        change = _rising(centres + table, masses) - centres - table
        return table + change, held_out + _mixed(change, *among_knots)

    # A candidate is judged as it would be used.
    judged = (
        candidates
        if follows_columns
        else [pair[1] for pair in map(made_rising, tables, candidates, strict=False)]
    )
    shares = best_mixture(judged, residuals, weights, forest is not None)
    mixed = (np.array(tables) @ shares[: len(tables)]).sum(axis=0)
    held_out = (np.array(candidates) @ shares).sum(axis=0)
    if not follows_columns:
        mixed, held_out = made_rising(mixed, held_out)
    anchors = centres + mixed
    least_gaps = np.maximum(_LEAST_GAP * np.median(np.diff(held_out), axis=0), 1e-12)
    errors = _at_places(_NORMAL, _places(residuals, _completed(held_out, least_gaps)))[0]
    places = _places(
        error_quantiles(errors, weights, size, freedom), _NORMAL.repeat(len(LEVELS), 0)
    )
    if not follows_columns:
        table = _rising(_at_places(_completed(anchors, least_gaps), places), masses)
        # The outermost steps set the exponential tails, which must not cross either.
        table[:, 0] = table[:, 1] - np.max(table[:, 1] - table[:, 0])
        table[:, -1] = table[:, -2] + np.max(table[:, -1] - table[:, -2])
        return CalibratedLink(scale, to_index(knots), table, LEVELS, np.arange(float(len(LEVELS))))
    link = CalibratedLink(scale, to_index(knots), anchors, LEVELS, places, least_gaps)
    if forest is None or not shares[-1].any():
        return link
    forest = replace(forest, leaves=forest.leaves @ shares[-1]).compact()
    return replace(link, features=features, forest=forest)


def _mixed(table: Floats, positions: Rows, shares: Floats) -> Floats:
    """The rows at these positions, each with a share of the next."""
    first, second = table.take(positions, 0), table.take(positions + 1, 0, mode="clip")
    return first + shares[:, None] * (second - first)


def _standardised(index: Floats) -> tuple[Floats, Callable[[Floats], Floats]]:
    """The index in units of its typical spread, and the way back. Neither can overflow."""
    values = index / (size := np.abs(index).max() or 1.0)
    deviations = np.abs(values - (origin := np.median(values)))
    width = np.quantile(deviations[deviations > 0], 0.8) if deviations.any() else 1.0

    def back(z: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.nan_to_num((z * width + origin) * size)

    return ((values - origin) / width).clip(-_FARTHEST, _FARTHEST), back


def _with_index(features: Floats, positions: Floats) -> Floats:
    """The index counts as several columns, since it is the likeliest to matter."""
    return np.column_stack([features, *[positions] * (1 + features.shape[1] // 5)])


def _completed(anchors: Floats, least_gaps: Floats) -> Floats:
    """Anchors that rise strictly, between two more that set the slope of the tails."""
    steps = np.maximum(anchors[:, 1:] - anchors[:, :-1], least_gaps)
    # The distances from the median, outward on each side.
    down, up = steps[:, 1::-1].cumsum(axis=1), steps[:, 2:].cumsum(axis=1)
    offsets = -2 * down[:, 1:], -down[:, ::-1], 0 * up[:, :1], up, 2 * up[:, 1:]
    return anchors[:, 2:3] + np.concatenate(offsets, axis=1)


def _places(values: Floats, anchors: Floats) -> Floats:
    """Where each value lies among its row's anchors, as a fractional position."""
    k = np.clip((anchors < values[:, None]).sum(axis=1), 1, anchors.shape[1] - 1)
    low, high = anchors[np.arange(len(k)), [k - 1, k]]
    return k - 1 + (values - low) / (high - low)


def _at_places(anchors: Floats, places: Floats) -> Floats:
    k = places.astype(int).clip(0, anchors.shape[1] - 2)
    return anchors[:, k] + (places - k) * (anchors[:, k + 1] - anchors[:, k])


def _rising(table: Floats, masses: Floats) -> Floats:
    """The nearest table whose every quantile rises with the index."""
    weights = masses + 1e-3 * masses.mean()
    table = np.column_stack([isotonic_regression(column, weights=weights).x for column in table.T])
    return np.maximum.accumulate(table, axis=1)
