"""Models with many levels are saved in little room, and open with the same answers."""

import pickle

import condist
import numpy as np
import pandas as pd
import pytest
from estimators import answers
from numpy.testing import assert_allclose, assert_array_equal


@pytest.mark.parametrize(
    ("model", "rows", "levels"),
    [
        (condist.SplineConditionalDensity(), 300, 100),
        (condist.SplineClassifier(), 2000, 300),
        (condist.SplineCox(), 2000, 500),
    ],
    ids=repr,
)
def test_many_levels_take_under_two_megabytes(model, rows, levels):
    rng = np.random.default_rng(0)
    X, codes = (
        pd.DataFrame(rng.normal(size=(rows, 2)), columns=["a", "b"]),
        rng.integers(0, levels, rows),
    )
    X = X.assign(twin=X.a + 1e-3 * X.b, shop=[f"shop {code}" for code in codes])
    y = np.exp((np.sin(X.a) + rng.normal(size=levels)[codes] + rng.normal(size=rows)) / 2)
    is_classifier = isinstance(model, condist.SplineClassifier)
    model.fit(X, np.digitize(y, [0.8, 1.3]) if is_classifier else y)

    saved = pickle.dumps(model)
    assert isinstance(model, condist.SplineCox) or b"packed_matrix" in saved
    assert len(saved) < 2e6
    opened, new = pickle.loads(saved), X[:50]
    assert_array_equal(opened.predict(new), model.predict(new))
    found = answers(opened, new)
    for name, expected in answers(model, new).items():
        size = np.abs(expected[np.isfinite(expected)]).max()
        assert_allclose(found[name], expected, atol=1e-6 * size, err_msg=name)


def test_levels_with_few_rows_take_little_room_beside_many_columns():
    rng = np.random.default_rng(0)
    X, codes = pd.DataFrame(rng.normal(size=(3000, 20))), rng.integers(0, 1500, 3000)
    y = rng.normal(np.sin(X[0]) + rng.normal(size=1500)[codes])
    X = X.add_prefix("x").assign(shop=[f"shop {code}" for code in codes])
    model = condist.SplineRegressor().fit(X, y)

    saved = pickle.dumps(model)
    assert len(saved) < 3e6
    assert b"packed_array" in saved
    assert_allclose(pickle.loads(saved).predict_eta(X[:50]), model.predict_eta(X[:50]), atol=1e-6)
