"""The calibrated link: from a held-out index to forecasts that hold for new rows.

A forecast is y = h(c(z) + A(e)). `calibrate` fits the parts in turn; see ``docs/methods.md``.

h  the scale, which holds the response's atoms, bounds and rounding  ``response.py``
c  the centre, a smooth curve along the index z                      ``centre.py``
A  the row's shape, a broken line through a few of its quantiles     ``shape.py``, ``quantiles.py``
e  the standardised error, with its tails                            ``errors.py``

Then ``marginal.py`` draws in the ends of h, and ``hurdle.py`` may give an atom a chance of its own.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from condist._threads import thread_count
from condist._typing import Floats, Integers
from condist._workers import Workers
from condist.calibration.centre import Residuals, fit_centre
from condist.calibration.errors import error_quantiles
from condist.calibration.forest import quantile_forest, with_index
from condist.calibration.hurdle import Hurdle, fit_hurdle
from condist.calibration.marginal import with_supported_tails
from condist.calibration.quantiles import (
    Quantiles,
    best_mixture,
    constant_quantiles,
    isotonic_quantiles,
    made_rising,
    rising,
)
from condist.calibration.response import fit_scale, rise_over
from condist.calibration.shape import NORMAL, at_places, corners, least_gaps_of, places_of
from condist.calibration.values import Bounds, Values
from condist.data import Dataset
from condist.distributions.curves import LEVELS, QuantileDistributions, ResponseScale
from condist.distributions.hurdle import HurdleDistributions
from condist.distributions.interpolation import locate
from condist.sampling.copies import split_counts
from condist.sampling.sandwich import error_of_mean
from condist.sampling.sizes import independent_counts, kish_size
from condist.sampling.times import has_level
from condist.storage import Record
from condist.trees.features import Features
from condist.trees.forest import Forest

#: A table of counts is spread over about this many rows, so that each atom's interval is filled.
_ROWS_FOR_COUNTS = 4000
#: An index counts as no further out than this many spreads, so that no outlier blurs the rest.
_FARTHEST = 1e4


@dataclass(frozen=True, repr=False, eq=False)
class CalibratedLink(Record, kind="calibrated_link"):
    scale: ResponseScale
    #: Rising indexes, and a few latent quantiles at each.
    knots: Floats
    anchors: Floats
    #: Where the quantile at each of ``levels`` lies among the `corners` of a row's shape.
    levels: Floats
    places: Floats
    #: The least gaps between a row's quantiles. None if the link holds those at all the levels.
    least_gaps: Floats | None = None
    #: What the columns add to the quantiles.
    features: Features | None = None
    forest: Forest | None = None
    #: An atom with a chance of its own. All else then describes the other responses.
    hurdle: Hurdle | None = None

    @property
    def notes(self) -> list[str]:
        if self.hurdle is None:
            return self.scale.notes
        note = f"The chance of the value {self.hurdle.atom:g} is modelled apart from the others."
        return [*self.scale.notes, note]

    def forecast(
        self, z: Floats, matrix: Floats, rule: str, n_jobs: int | None
    ) -> QuantileDistributions:
        positions, shares = locate(self.knots, z, "linear", thread_count(n_jobs))
        table, is_ordered = self.anchors, self.least_gaps is None
        if self.least_gaps is not None:
            first, second = table.take(positions, 0), table.take(positions + 1, 0, mode="clip")
            table = first + shares[:, None] * (second - first)
            if self.features is not None and self.forest is not None:
                table += self.forest.predict(with_index(self.features(matrix), positions + shares))
            table = corners(table, self.least_gaps)
            positions, shares = np.arange(len(z), dtype=np.uint32), np.zeros(len(z))
        forecast = QuantileDistributions(
            self.levels, self.places, table, positions, shares, self.scale, is_ordered, n_jobs
        )
        if (hurdle := self.hurdle) is None:
            return forecast
        return HurdleDistributions.of(forecast, hurdle.atom, hurdle.chances(z, matrix))


def calibrate(
    data: Dataset,
    index: Floats,
    folds: Integers,
    workers: Workers,
    rng: np.random.Generator,
    freedom: float,
    *,
    follows_columns: bool,
    support: Bounds,
) -> CalibratedLink:
    """Fit the link to rows whose ``index`` has spent at most ``freedom`` degrees on them.

    Unless spread and skew may follow any column, the forecasts rise with the index.
    """
    data, rows = split_counts(data, 1 + _ROWS_FOR_COUNTS // len(data))
    index, folds, y = index[rows], folds[rows], data.target
    values = Values.of(y, data.row_weights, independent_counts(data))
    steps = _Steps(workers, rng, freedom, follows_columns, values.bounds(support))
    plain, held_out = steps.fit(data, index, folds)

    atom = values.chief_atom()
    # An atom amid the other values has no chance that keeps the forecasts in order.
    if atom is None or not (follows_columns or atom in steps.bounds):
        return plain
    rest, at = np.flatnonzero(y != atom), np.flatnonzero(y == atom)
    own_folds = np.unique(folds[rest], return_inverse=True)[1]
    link, of_rest = steps.fit(data.take(rest), index[rest], own_folds)
    z, to_index = _standardised(index)
    hurdle, chances = fit_hurdle(data, atom, z, folds, rng, workers, follows_columns)
    at_atom = link.forecast(index[at], data.matrix[at], "linear", workers.threads)
    scores = np.empty(len(y))
    for rows, forecast in (rest, of_rest), (at, at_atom):
        scores[rows] = HurdleDistributions.of(forecast, atom, chances[rows]).crps(y[rows])
    if not _is_clearly_better(
        data, y == atom, [held_out.crps(y), scores], [held_out.pmf(atom), chances]
    ):
        return plain
    return replace(link, hurdle=replace(hurdle, knots=to_index(hurdle.knots)))


def _is_clearly_better(
    data: Dataset, is_atom: Floats, scores: list[Floats], chances: list[Floats]
) -> bool:
    """Whether the second of two forecasts wins by a standard error.

    The CRPS hardly feels a small chance, so the log loss of the atom adds to the relative CRPS.
    """
    relative = np.array(scores) / (np.max(scores) or 1)
    losses = relative / (data.mean(relative[0]) or 1)
    losses -= np.log(np.where(is_atom, chances, 1 - np.array(chances)).clip(LEVELS[0]))
    return data.mean(gains := losses[0] - losses[1]) > error_of_mean(data, gains)


class _Steps(NamedTuple):
    workers: Workers
    rng: np.random.Generator
    freedom: float
    follows_columns: bool
    bounds: Bounds

    def fit(
        self, data: Dataset, index: Floats, folds: Integers
    ) -> tuple[CalibratedLink, QuantileDistributions]:
        """A link without a hurdle, and the held-out forecasts of its rows."""
        (z, to_index), y = _standardised(index), data.target
        weights, counts = data.row_weights, independent_counts(data)
        size, time = kish_size(weights, counts), data.time if has_level(data) else None

        values = Values.of(y, weights, counts)
        scale = fit_scale(y, z, values, values.bounds(self.bounds), time)
        sample = fit_centre(z, scale.intervals(y), weights, folds)
        features = forest = None
        if self.follows_columns:
            quantiles, features, forest = _along_columns(data, sample, self.rng, self.workers)
        else:
            quantiles = _rising_with_index(sample, self.workers.threads)

        knots, least_gaps = quantiles.knots, least_gaps_of(quantiles.held_out, sample.values)
        lines = corners(quantiles.held_out, least_gaps)
        errors = at_places(NORMAL, places_of(sample.values, lines))[0]
        places = places_of(error_quantiles(errors, weights, size, self.freedom), NORMAL)

        lines += (sample.latent - sample.values)[:, None]
        held_out = replace(QuantileDistributions.through(LEVELS, lines), places=places, scale=scale)
        # A trend that outweighs the noise will leave the range of the fitted responses.
        if abs(rise_over(time, sample.latent)) <= sample.values.std():
            scale = with_supported_tails(held_out, y, size * weights / weights.sum())
            held_out = replace(held_out, scale=scale)

        table, indexes = sample.centre(knots)[:, None] + quantiles.table, to_index(knots)
        if self.follows_columns:
            link = CalibratedLink(
                scale, indexes, table, LEVELS, places, least_gaps, features, forest
            )
            return link, held_out
        table = rising(at_places(corners(table, least_gaps), places), sample, knots)
        places = np.arange(float(len(LEVELS)))
        return CalibratedLink(scale, indexes, _with_parallel_tails(table), LEVELS, places), held_out


def _along_columns(
    data: Dataset, sample: Residuals, rng: np.random.Generator, workers: Workers
) -> tuple[Quantiles, Features | None, Forest | None]:
    """Constant quantiles, and what a forest adds to them if held-out rows give it a share."""
    constant = constant_quantiles(sample, sample.knots)
    if not sample.folds.any():
        return constant, None, None
    features, forest, held_out = quantile_forest(data, sample, rng, workers)
    flexible = Quantiles(sample.knots, np.zeros_like(constant.table), held_out)
    mixture, share = best_mixture(constant, flexible, sample)
    return (mixture, features, forest.scaled(share).compact()) if share else (constant, None, None)


def _rising_with_index(sample: Residuals, threads: int) -> Quantiles:
    isotonic = isotonic_quantiles(sample, threads)
    constant = constant_quantiles(sample, isotonic.knots)
    return best_mixture(made_rising(constant, sample), made_rising(isotonic, sample), sample)[0]


def _with_parallel_tails(table: Floats) -> Floats:
    """The outermost steps set the exponential tails, which would cross if they differed."""
    inner, steps = table[:, 1:-1], np.diff(table).max(axis=0)
    return np.column_stack([inner[:, 0] - steps[0], inner, inner[:, -1] + steps[-1]])


def _standardised(index: Floats) -> tuple[Floats, Callable[[Floats], Floats]]:
    """The index in units of its typical spread, and the way back. Neither can overflow."""
    values = index / (size := np.abs(index).max() or 1.0)
    deviations = np.abs(values - (origin := np.median(values)))
    width = np.quantile(deviations[deviations > 0], 0.8) if deviations.any() else 1.0

    def back(z: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.nan_to_num((z * width + origin) * size)

    return ((values - origin) / width).clip(-_FARTHEST, _FARTHEST), back
