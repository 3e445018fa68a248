"""What was saved in format 1 goes on working. `splines/test_format_1.py` has the spline values."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from estimators import CASES, answers
from numpy.testing import assert_allclose, assert_equal
from sklearn.base import clone
from storage import index_values

KEPT = sorted(Path(__file__).with_name("format_1").glob("*.pickle"))


class _Unpickler(pickle.Unpickler):
    def find_class(self, module, name):
        return super().find_class(module.replace("index_values", index_values.__name__), name)


@pytest.mark.parametrize("path", KEPT, ids=lambda path: path.stem)
def test_a_kept_model_can_be_saved_again_cloned_and_refitted(path):
    (model, new, _), case = pickle.loads(path.read_bytes()), CASES[path.stem]
    assert_equal(answers(pickle.loads(pickle.dumps(model)), new), answers(model, new))

    X, y = case.draw()
    if new.dtype.names:
        X = np.rec.fromarrays([*X.T, np.resize(["east", "west"], len(X))], names=new.dtype.names)
    expected = answers(type(model)(**model.get_params(deep=False)).fit(X, y), X)
    assert_equal(answers(clone(model).fit(X, y), X), expected)
    assert_equal(answers(pickle.loads(pickle.dumps(model.fit(X, y))), X), expected)


@pytest.mark.parametrize("name", ["atoms", "falling", "given", "coded", "prefit"])
def test_index_models_and_their_forecasts_give_what_they_did(name):
    with index_values.PATH.open("rb") as file:
        opened = _Unpickler(file).load()[name]
    for model, new, forecast, expected in opened, pickle.loads(pickle.dumps(opened)):
        assert_allclose(index_values.answers(forecast), expected, rtol=1e-12)
        assert_allclose(index_values.answers(model.predict_distribution(new)), expected, rtol=1e-9)
