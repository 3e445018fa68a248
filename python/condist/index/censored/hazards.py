"""A small additive proportional hazards model, which needs no tuning."""

from dataclasses import dataclass
from heapq import nlargest
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from condist._typing import Floats
from condist.data.outliers import WILD_SHARE
from condist.data.survival import SurvivalTimes
from condist.risk_sets import RiskSets

#: A numeric column's effect is a broken line between these quantiles, and level beyond them.
_KNOTS = WILD_SHARE / 4, 0.25, 0.5, 0.75, 1 - WILD_SHARE / 4
#: These bound the cost. The rows are spread over time, and the terms are those that matter most.
_MOST_ROWS, _MOST_TERMS = 30_000, 200
_MOST_STEPS, _TOLERANCE = 40, 0.01


class Term(NamedTuple):
    """A ramp from 0 at ``low`` to 1 at ``high``, or the indicator of the category ``low``."""

    column: int
    low: float
    high: float
    is_category: bool

    def __call__(self, matrix: Floats) -> Floats:
        values = matrix[:, self.column]
        if self.is_category:
            return (values == self.low).astype(float)
        return (np.clip(values, self.low, self.high) / 2 - self.low / 2) / (
            self.high / 2 - self.low / 2
        )


@dataclass(frozen=True, repr=False, eq=False)
class AdditiveHazards:
    """The log hazard ratio, under a ridge penalty."""

    terms: list[Term]
    coef: Floats
    #: The log marginal likelihood, less that of no effects.
    evidence: float

    @classmethod
    def fit(
        cls,
        matrix: Floats,
        is_coded: list[bool],
        times: Floats,
        event: NDArray[Any],
        weights: Floats,
    ) -> Self:
        order = np.argsort(times)
        order = order[np.linspace(0, len(order) - 1, min(len(order), _MOST_ROWS)).astype(np.intp)]
        if not event[order].any():
            return cls([], np.empty(0), 0.0)
        rows = SurvivalTimes(np.zeros(len(order)), times[order], event[order])
        sets = RiskSets(rows, weights[order], "breslow")
        matrix, weights = np.asfortranarray(matrix[order[sets.rows]]), weights[order[sets.rows]]
        residuals = sets.events - sets.sweep(np.zeros(len(weights))).expected

        def spread(values: Floats) -> float:
            return float(np.sqrt(np.cov(values, aweights=weights, ddof=0)))

        def relevance(term: Term) -> float:
            return abs(float(residuals @ (values := term(matrix)))) / (spread(values) or np.inf)

        candidates = [
            t for j, c in enumerate(is_coded) for t in _terms(j, matrix[:, j], c, weights)
        ]
        if not (terms := nlargest(_MOST_TERMS, candidates, key=relevance)):
            return cls([], np.empty(0), 0.0)
        design = np.array([term(matrix) for term in terms])
        scales = np.array([spread(values) or 1 for values in design])
        design = (design - design.mean(axis=1, keepdims=True)) / scales[:, None]
        coef, evidence = _maximise(design, sets)
        return cls(terms, coef / scales, evidence)

    def __call__(self, matrix: Floats) -> Floats:
        eta, matrix = np.zeros(len(matrix)), np.asfortranarray(matrix)
        for term, coef in zip(self.terms, self.coef, strict=True):
            eta += coef * term(matrix)
        return eta


def _terms(j: int, values: Floats, is_coded: bool, weights: Floats) -> list[Term]:
    if is_coded:
        totals = np.bincount(values.astype(np.intp), weights)
        codes = np.argsort(totals, stable=True, descending=True)[: np.count_nonzero(totals)]
        kept = codes[len(codes) <= 2 : _MOST_TERMS].tolist()
        return [Term(j, code, code, True) for code in kept]
    knots = np.unique(np.quantile(values, _KNOTS, method="inverted_cdf", weights=weights))
    knots = knots if len(knots) > 1 else np.unique(np.minmax(values))
    return [Term(j, knot, knots[-1], False) for knot in knots[:-1]]


def _maximise(design: Floats, sets: RiskSets) -> tuple[Floats, float]:
    """Newton steps, each followed by MacKay's update of the penalty."""
    coef, penalty, evidence = np.zeros(len(design)), 10.0, 0.0
    start = (sweep := sets.sweep(coef @ design)).value
    for _ in range(_MOST_STEPS):
        expected, means = sweep.expected, sets.steps(coef @ design, design.T)[2]
        information = (design * expected) @ design.T - (means.T * sets.step_weights) @ means
        covariance = np.linalg.inv(information + penalty * np.eye(len(coef)))
        step = covariance @ (design @ (sets.events - expected) - penalty * coef)
        before = sweep.value - penalty * coef @ coef / 2
        for _ in range(_MOST_STEPS):
            sweep = sets.sweep((trial := coef + step) @ design)
            if (after := sweep.value - penalty * trial @ trial / 2) >= before - _TOLERANCE:
                break
            step /= 2
        coef, volume = trial, np.linalg.slogdet(covariance * penalty)[1]
        previous, evidence = evidence, after - start + volume / 2
        if abs(evidence - previous) < _TOLERANCE:
            break
        freedom = len(coef) - penalty * covariance.trace()
        penalty = np.clip(freedom / max(coef @ coef, 1e-300), 1e-2, 1e9)
    return coef, float(evidence)
