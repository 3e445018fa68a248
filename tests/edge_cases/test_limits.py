"""What is too large gets an error, and the interpreter lives."""

import subprocess
import sys
from pathlib import Path

import condist
import numpy as np
import pandas as pd
import pytest
from condist.data import Dataset
from condist.terms import spline
from estimators import each, every_case, every_forecaster

with_many_columns = each(lambda case: case.columns > 1)


@every_case
def test_too_many_rows(case):
    X = np.broadcast_to(1.0, (10**9 + 1, case.columns))
    with pytest.raises(ValueError, match="1 to 1,000,000,000"):
        case.fit(X, X[:, 0])


@with_many_columns
def test_too_many_columns(case):
    with pytest.raises(ValueError, match="5001 columns; the limit is 5000"):
        case.fit(np.ones((10, 5001)), case.draw(10)[1])


def test_the_learned_index_takes_100_000_categories():
    rng = np.random.default_rng(0)
    shop, effects = np.arange(300_000) % 100_000, rng.normal(size=100_000)
    table = pd.DataFrame({"shop": pd.Series(shop).astype(str) + "A"})
    model = condist.LearnedIndexRegressor(cv=3, effort=0.1).fit(
        table, rng.normal(effects[shop], 0.3)
    )
    assert np.corrcoef(model.predict(table[:5000]), effects[:5000])[0, 1] > 0.9


def test_too_many_indicators():
    table = pd.DataFrame({name: [f"{name}{k % 999}" for k in range(3000)] for name in "abcdef"})
    with pytest.raises(ValueError, match="Coding the categories of X takes 5988 columns"):
        condist.DistributionalIndexRegressor().fit(table, np.arange(3000))


def run_with_capped_memory(name, body):
    """Run ``body`` where ``cap(megabytes)`` leaves only that much address space to grow into."""
    script = f"""
import re, resource
import numpy as np
from estimators import CASES

def cap(megabytes):
    used = 1024 * int(re.search(r"VmSize:\\s*(\\d+)", open("/proc/self/status").read())[1])
    resource.setrlimit(resource.RLIMIT_AS, (used + int(megabytes * 1e6), resource.RLIM_INFINITY))

case = CASES[{name!r}]
X, y = case.draw(2000)
expected = case.predict(case.fit(X, y), X)
{body}
cap(4000)
assert np.array_equal(case.predict(case.fit(X, y), X), expected)
"""
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[1], check=True)


on_linux = pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")


@every_forecaster
def test_a_table_too_big_for_memory(case):
    X, y = case.draw()
    forecast = case.fit(X, y).predict_distribution(X[:1])[np.zeros(10**6, int)]
    points = np.broadcast_to(0.5, 10**6)
    for table in forecast.cdf_grid, forecast.quantiles:
        with pytest.raises(MemoryError):
            table(points)
    with pytest.raises(MemoryError):
        forecast.cdf(points[:, None])


@on_linux
@pytest.mark.parametrize("name", ["isotonic", "distributional", "monotone", "gaussian", "cox"])
def test_a_fit_that_runs_out_of_memory_raises(name):
    body = """
large, refusals = case.draw(1_000_000), 0
for megabytes in 10 * 1.3 ** np.arange(20):
    cap(megabytes)
    try:
        case.predict(case.fit(*large), large[0])
        break
    except MemoryError:
        refusals += 1
assert 0 < refusals < 20
"""
    run_with_capped_memory(name, body)


def fit_with(estimator, rows, columns):
    X = np.random.default_rng(0).normal(size=(rows, columns))
    return estimator.fit(X, X.sum(axis=1))


def coded_width(levels):
    data = Dataset.read(pd.DataFrame({"g": pd.Categorical(range(levels))}))
    return data.schema.with_indicators(data.matrix[:2]).shape[1]


@pytest.mark.parametrize(
    ("fit", "limit", "cause"),
    [
        (lambda k: fit_with(condist.DistributionalIndexRegressor(), 20, k), 5000, "limit is 5000"),
        (lambda k: coded_width(k + 1), 5000, "takes 5001 columns"),
        (lambda k: fit_with(condist.SplineRegressor(spline(0, k)), 300, 1), 25, "0 to 25"),
        (lambda k: fit_with(condist.SplineDensity(spline(0, k)), 300, 1), 15, "up to 15"),
        (lambda k: fit_with(condist.SplineDensity(), 300, k), 3, "at most 3 variables"),
    ],
    ids=["columns", "indicators", "degree", "degree of a density", "variables of a density"],
)
def test_a_stated_limit_is_the_last_value_that_works(fit, limit, cause):
    fit(limit)
    with pytest.raises(ValueError, match=cause):
        fit(limit + 1)


def test_too_many_cells_of_indicators():
    data = Dataset.read(pd.DataFrame({"g": pd.Categorical(np.arange(1_000_001) % 1002)}))
    with pytest.raises(ValueError, match="in 1,000,001 rows"):
        data.schema.with_indicators(data.matrix)


def test_too_many_classes():
    with pytest.raises(ValueError, match="1001 classes"):
        condist.SplineClassifier().fit(np.ones((3003, 1)), np.arange(3003) % 1001)
