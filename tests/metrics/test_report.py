import numpy as np
import pandas as pd
import pytest
from condist import Distributions, metrics
from numpy.testing import assert_allclose

RNG = np.random.default_rng(0)
DRAWS, Y, WEIGHTS = RNG.normal(size=(60, 41)), RNG.normal(1, size=60), RNG.uniform(size=60)
FORECAST = Distributions.from_samples(DRAWS)


def test_each_segment_has_the_scores_of_its_rows():
    by = np.tile([10, 2, 33], 20)
    table = metrics.report(Y, FORECAST, by, sample_weight=WEIGHTS * (by < 33))
    low, high = np.quantile(DRAWS, [0.05, 0.95], axis=1, method="inverted_cdf")
    gaps = np.abs(DRAWS[:, None] - DRAWS[:, :, None]).mean(axis=(1, 2))
    scores = {
        "CRPS": np.abs(DRAWS - Y[:, None]).mean(axis=1) - gaps / 2,
        "90% coverage": (low <= Y) & (high >= Y),
        "bias": DRAWS.mean(axis=1) - Y,
    }
    assert table.columns["segment"] == [2, 10, "all"]
    assert table.columns["rows"] == [20, 20, 40]
    for name, values in scores.items():
        expected = [np.average(values, weights=WEIGHTS * s) for s in (by == 2, by == 10, by < 33)]
        assert_allclose(table[name], expected)


@pytest.mark.parametrize(
    ("by", "labels"),
    [
        (None, []),
        (pd.Series(["b", None, "a"] * 20), ["a", "b", "missing"]),
        (np.tile(np.array(["2020-01-02", "NaT"], "M8[D]"), 30), ["2020-01-02", "missing"]),
        (pd.DataFrame({"shop": ["b", "a"] * 30, "size": 3}), ["a, 3", "b, 3"]),
    ],
)
def test_segments_are_named_in_sorted_order(by, labels):
    table = metrics.report(Y, FORECAST, by)
    assert list(map(str, table.columns["segment"])) == [*labels, "all"]


def test_labels_of_another_length_are_refused():
    with pytest.raises(ValueError, match="by needs a label for each of 60 rows"):
        metrics.report(Y, FORECAST, "shop")
