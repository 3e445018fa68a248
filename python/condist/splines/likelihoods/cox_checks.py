"""What is computed from the training rows of a Cox model: bands, and the test of its assumption."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.special import chdtrc

from condist._typing import Floats, Integers
from condist.data.censoring import KaplanMeier
from condist.data.survival import SurvivalTimes
from condist.splines.likelihoods.cox import Cohort, stratum_starts
from condist.splines.likelihoods.fit import Fit
from condist.splines.likelihoods.incidence import StepErrors, Stratum
from condist.splines.space.function import FittedFunction
from condist.splines.space.tensor import Term, multiply


def proportionality_tests(
    fit: Fit[Any], cohort: Cohort, terms: Sequence[Term]
) -> list[tuple[float, int, float]]:
    """The chi-square, degrees of freedom and p-value of each term, and then of all together.

    It is the score test of Grambsch and Therneau (1994) for effects that change with one minus the
    Kaplan-Meier curve. A penalised term is tested through its fitted effect alone.
    """
    function, sets, owners = fit.function, cohort.sets, []
    directions = [np.zeros((function.space.dimension, 0))]
    for k, term in enumerate(terms):
        own = np.eye(function.space.dimension)[:, function.space.slices[term]]
        if own.shape[1] > 1 and (fit.freedom @ own).mean() < 0.99:
            own = own @ (function.coefficients @ own)[:, None]
        directions.append(own)
        owners += [k] * own.shape[1]
    eta, values = _at_entries(function, cohort)
    values = values @ np.hstack(directions)
    values = (values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-300)
    risks, hazards, means = sets.steps(eta, values)
    counts = cohort.weights if cohort.is_frequency else np.ones(len(cohort.stop))
    entry = SurvivalTimes(cohort.start, cohort.stop, cohort.event).entry
    curve = KaplanMeier.of(cohort.stop, cohort.event, counts, entry)
    # The curve is read just before each time. Event times count from the latest.
    clock = 1 - curve.of_event[curve.times.searchsorted(sets.times[::-1][sets.step_times])]
    at_entries = 1 - curve.of_event[curve.places[sets.rows]]
    scores, blocks = [], []
    for power in range(3):
        expected = risks * sets.while_at_risk((hazards * clock**power)[:, None])[:, 0]
        weights = sets.step_weights * clock**power
        scores.append((sets.events * at_entries**power) @ values - weights @ means)
        blocks.append((values.T * expected) @ values - (means.T * weights) @ means)
    carried = blocks[1] @ np.linalg.pinv(blocks[0], 1e-10, hermitian=True)
    score, variance = scores[1] - carried @ scores[0], blocks[2] - carried @ blocks[1]
    tests = []
    for is_own in [*np.equal.outer(range(len(terms)), owners), np.ones(len(owners), bool)]:
        solution, _, rank, _ = np.linalg.lstsq(variance[is_own][:, is_own], score[is_own], 1e-10)
        statistic = float(score[is_own] @ solution) / cohort.design_effect
        tests.append((statistic, int(rank), float(chdtrc(rank, statistic)) if rank else np.nan))
    return tests


def baseline_sums(
    function: FittedFunction, cohort: Cohort, matrix: Floats, times: Floats
) -> Iterator[tuple[Integers, Floats, float]]:
    """For each stratum, its rows of ``matrix``, sums up to each time, and its last observed time.

    The sums are of the baseline's jumps, of their variances, and of the jumps times the risk
    sets' means of the basis.
    """
    sets = cohort.sets
    _, hazards, means = sets.steps(*_at_entries(function, cohort))
    variances = cohort.design_effect * hazards**2 / sets.step_weights
    table = np.column_stack([hazards, variances, hazards[:, None] * means])
    jumps = np.add.reduceat(table, np.flatnonzero(np.diff(sets.step_times, prepend=-1)))[::-1]
    starts, own, known = (
        stratum_starts(sets.strata),
        *map(cohort.strata_of, (matrix, cohort.matrix)),
    )
    for start, stop in zip([0, *starts], [*starts, len(jumps)], strict=True):
        stratum = 0 if sets.strata is None else sets.strata[start]
        sums = np.cumulative_sum(jumps[start:stop], axis=0, include_initial=True)
        passed = sets.times[start:stop].searchsorted(times, side="right")
        yield np.flatnonzero(own == stratum), sums[passed], cohort.stop[known == stratum].max()


def relative_errors(
    function: FittedFunction, cohort: Cohort, matrix: Floats, times: Floats
) -> Floats:
    """The standard error of each row's log cumulative hazard at each time (Tsiatis, 1981)."""
    new = StepErrors.of(function, matrix, times).basis
    errors = np.full((len(matrix), len(times)), np.nan)
    for rows, sums, end in baseline_sums(function, cohort, matrix, times):
        _, average, noise = Stratum.of(rows, sums)
        carried = new[rows] @ function.covariance
        variances = np.vecdot(carried, new[rows])[:, None] - 2 * carried @ average.T
        variances += np.vecdot(average @ function.covariance, average) + noise
        # The data say nothing of later times.
        errors[rows] = np.where(times > end, np.nan, np.sqrt(np.maximum(variances, 0)))
    return errors


def _at_entries(function: FittedFunction, cohort: Cohort) -> tuple[Floats, Floats]:
    """Eta and the basis, at the entries of the risk sets."""
    space, matrix = function.space, cohort.matrix[cohort.sets.rows]
    values = multiply(space.design(space.columns(matrix), len(matrix), 1), space.covariate_basis)
    frailties = 0 if cohort.frailties is None else cohort.frailties[cohort.sets.rows]
    return values @ function.coefficients + cohort.offsets_of(matrix) + frailties, values
