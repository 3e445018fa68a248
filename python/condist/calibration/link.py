"""The calibrated link: from a held-out index to forecasts that hold for new rows.

On a latent scale t of the response, the forecast is t = c(z) + A(e). The centre c is a smooth
curve, the broken line A runs through the anchors of the row, and e has the distribution of the
held-out errors. See ``docs/methods.md``.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.interpolate import BSpline
from scipy.optimize import isotonic_regression
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata

from condist._threads import thread_count
from condist._typing import Floats, Integers
from condist._workers import Workers
from condist.calibration.anchors import ANCHOR_LEVELS, AnchorForest, along_index, best_mixture
from condist.calibration.centre import CentreSmoother
from condist.calibration.errors import error_quantiles
from condist.calibration.response import fit_scale, latent_cells
from condist.data import Dataset
from condist.data.clusters import repeats
from condist.distributions.curves import LEVELS, QuantileDistributions, ResponseScale
from condist.distributions.interpolation import locate
from condist.storage import Record
from condist.trees.features import Features

_KNOTS = 128
#: Each round of imputing the latent values of atoms roughly halves the error that is left.
_IMPUTATIONS = 4
#: A table of counts is spread over about this many rows, so that each atom's interval is filled.
_ROWS_FOR_COUNTS = 4000
#: The centre goes on beyond the fitted indexes for this share of their range, and then stays.
_REACH = 0.5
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
    forest: AnchorForest | None = None

    def forecast(
        self, z: Floats, matrix: Floats, rule: str, n_jobs: int | None
    ) -> QuantileDistributions:
        positions, shares = locate(self.knots, z, "linear", thread_count(n_jobs))
        anchors, is_final = self.anchors, self.least_gaps is None
        if self.least_gaps is not None:
            first, second = anchors[positions], anchors.take(positions + 1, 0, mode="clip")
            anchors = first + shares[:, None] * (second - first)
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
    data: Dataset, index: Floats, folds: Integers, workers: Workers | None, rng: np.random.Generator
) -> CalibratedLink:
    """Fit the link to rows whose ``index`` has not seen them.

    With ``workers``, the anchors may follow any column. Without, the forecasts rise with the index.
    """
    if data.is_frequency:
        pieces = np.clip(data.row_weights, 1, 1 + _ROWS_FOR_COUNTS // len(data)).astype(np.intp)
        rows = np.repeat(np.arange(len(data)), pieces)
        data, index, folds = data.take(rows, 1 / pieces[rows]), index[rows], folds[rows]
    weights, (counts, size) = data.row_weights, _evidence(data)
    unit = np.abs(index).max() or 1.0
    origin, width = np.median(index / unit), np.ptp(index / unit) or 1.0
    z = (index / unit - origin) / width
    scale = fit_scale(data.target, z, weights, counts)
    curve, residuals = _centre(z, latent_cells(scale, data.target), weights, folds)

    points = np.union1d(
        np.quantile(z, np.linspace(0, 1, _KNOTS)), np.linspace(z.min(), z.max(), _KNOTS // 2)
    )
    slopes = np.maximum(np.diff(curve(np.quantile(z, [0, 0.1, 0.9, 1])))[::2], 0) / np.maximum(
        np.diff(np.quantile(z, [0, 0.1, 0.9, 1]))[::2], 1e-9
    )
    centres = np.r_[
        curve(points[0]) - _REACH * slopes[0], curve(points), curve(points[-1]) + _REACH * slopes[1]
    ]
    points = np.r_[points[0] - _REACH, points, points[-1] + _REACH]
    with np.errstate(over="ignore"):
        knots = np.nan_to_num((points * width + origin) * unit)

    kernels = along_index(z, residuals, weights, folds)
    candidates, features, forest = [kernel.held_out for kernel in kernels], None, None
    if workers is not None and folds.any():
        spreads = ndtri((rankdata(np.abs(residuals)) - 0.5) / len(z))
        features, columns = Features.cross_fit(data.schema, data.matrix, spreads, weights, folds)
        columns = _with_index(columns, np.interp(z, points, np.arange(len(points))))
        forest, held_out = AnchorForest.cross_fit(columns, residuals, weights, folds, rng, workers)
        candidates.append(held_out)
    shares = best_mixture(candidates, residuals, weights)
    mixed = sum(kernel.anchors @ share for share, kernel in zip(shares, kernels, strict=False))
    anchors = centres[:, None] + np.transpose(
        [np.interp(points, kernels[0].knots, a) for a in mixed.T]
    )

    held_out = (np.array(candidates) @ shares).sum(axis=0)
    least_gaps = np.maximum(0.02 * np.median(np.diff(held_out), axis=0), 1e-12)
    errors = _at_places(_NORMAL, _places(residuals, _completed(held_out, least_gaps)))[0]
    places = _places(error_quantiles(errors, weights, size), _NORMAL.repeat(len(LEVELS), 0))
    if workers is None:
        table = _at_places(_completed(anchors, least_gaps), places)
        masses = np.bincount(points.searchsorted(z), weights, len(points))
        return CalibratedLink(
            scale, knots, _rising(table, masses), LEVELS, np.arange(float(len(LEVELS)))
        )
    if forest is None or not shares[-1].any():
        return CalibratedLink(scale, knots, anchors, LEVELS, places, least_gaps)
    forest = replace(forest, table=(forest.table @ shares[-1]).astype(np.float32))
    return CalibratedLink(scale, knots, anchors, LEVELS, places, least_gaps, features, forest)


def _evidence(data: Dataset) -> tuple[Floats, float]:
    """How many independent observations each row is, and Kish's effective size of them all."""
    counts = data.row_weights if data.is_frequency else np.ones(len(data))
    if (labels := repeats(data)) is not None:
        counts = counts / np.bincount(labels, counts)[labels]
    return counts, data.size**2 / float(np.sum(data.row_weights**2 / counts))


def _centre(
    z: Floats, cells: tuple[Floats, Floats], weights: Floats, folds: Integers
) -> tuple[BSpline, Floats]:
    """The centre curve and the held-out residuals.

    A response at an atom says only that its latent value lies in a cell. That value is imputed
    from the current fit, as in a stochastic EM algorithm, by an evenly spread sequence.
    """
    smoother, (low, high) = CentreSmoother(z, folds), cells
    spots = np.empty(len(z))
    spots[np.lexsort((z, low))] = (0.5 + np.arange(len(z)) * (np.sqrt(5) - 1) / 2) % 1
    centre, spread, penalty = np.zeros(len(z)), 1.0, None
    for _ in range(_IMPUTATIONS if np.isinf(cells).any() or np.median(high - low) > 0.01 else 1):
        ends = ndtr((np.array(cells) - centre) / spread).clip(1e-12, 1 - 1e-12)
        latent = (centre + spread * ndtri(ends[0] + spots * (ends[1] - ends[0]))).clip(low, high)
        # Imputed values echo the curve, so only the first round can judge its penalty.
        curve, held_out, penalty = smoother.fit(latent, weights, penalty)
        centre = curve(z)
        spread = max(
            np.average(np.abs(latent - held_out), weights=weights) * np.sqrt(np.pi / 2), 1e-9
        )
    return curve, latent - held_out


def _with_index(features: Floats, positions: Floats) -> Floats:
    """The index counts as several columns, since it is the likeliest to matter."""
    return np.column_stack([features, *[positions] * (1 + features.shape[1] // 5)])


def _completed(anchors: Floats, least_gaps: Floats) -> Floats:
    """Anchors that rise strictly, between two more that set the slope of the tails."""
    steps = np.maximum(np.diff(anchors), least_gaps)
    steps = np.column_stack([steps[:, :2].sum(axis=1), steps, steps[:, 2:].sum(axis=1)])
    rising = np.cumsum(np.column_stack([np.zeros(len(steps)), steps]), axis=1)
    return rising + (anchors[:, [2]] - rising[:, [3]])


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
    # The outermost steps set the exponential tails, which must not cross either.
    table[:, 0] = table[:, 1] - np.max(table[:, 1] - table[:, 0])
    table[:, -1] = table[:, -2] + np.max(table[:, -1] - table[:, -2])
    return np.maximum.accumulate(table, axis=1)
