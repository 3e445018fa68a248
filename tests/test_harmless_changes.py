"""Changes that carry no information leave the held-out score alone: a part of the benchmark."""

from itertools import product
from pathlib import Path

import pytest

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(Path(__file__).resolve().parents[1] / "benches")
    import harmless

ROWS = 200
TABLES = {"numbers": "quakes", "counts": "articles", "classes": "labour", "times": "gbsg"}
CHANGES = (
    "nearly_equal_weights",
    "unrelated_groups",
    "unrelated_labels",
    "copied_column",
    "missing_cell",
)
KNOWN_FAULTS = {
    ("monotone", "unrelated_labels"): "the fit does not shrink the coefficients of labels",
    ("classifier", "unrelated_labels"): "the mixed model's search ends at smoother curves",
}
ESTIMATORS = [name for name in harmless.ESTIMATORS if name != "censored_learned"]  # it is slow
RUNS = [run for run in product(ESTIMATORS, CHANGES) if harmless.applies(*run)]


@pytest.mark.parametrize(("estimator", "change"), RUNS)
def test_the_score_stays_within_the_bound_for_one_table(estimator, change, request):
    if fault := KNOWN_FAULTS.get((estimator, change)):
        request.applymarker(pytest.mark.xfail(reason=fault))
    table = TABLES[harmless.ESTIMATORS[estimator][1]]
    found = harmless.effects(estimator, table, change, ROWS)
    assert abs(found["score"]) <= harmless.TABLE_BOUND
