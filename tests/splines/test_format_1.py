"""Whatever users of the spline models could save in format 1 opens whole."""

import pickle
from pathlib import Path

import condist
import numpy as np
import pytest
from estimators import CASES
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from splines import saved_values
from splines.saved_values import X, Y


class _Unpickler(pickle.Unpickler):
    def find_class(self, module, name):
        return super().find_class(module.replace("saved_values", saved_values.__name__), name)


@pytest.fixture(params=["opened", "saved again"])
def values(request):
    with saved_values.PATH.open("rb") as file:
        opened = _Unpickler(file).load()
    return opened if request.param == "opened" else pickle.loads(pickle.dumps(opened))


def test_terms(values):
    assert values["terms"] == saved_values.terms()
    assert values["role"] == condist.terms.TIME


def test_forecasts(values):
    for forecast, expected in values["forecasts"]:
        for found, wanted in zip(saved_values.answers(forecast), expected, strict=True):
            assert_allclose(found, wanted, rtol=1e-12)


def test_an_unfitted_model(values):
    model = values["unfitted"]
    with pytest.raises(NotFittedError):
        model.summary()
    fresh = condist.SplineCox(model.terms, 2.0, ties="breslow")
    assert model.get_params() == fresh.get_params()
    assert model.fit(X, Y).log_likelihood_ == fresh.fit(X, Y).log_likelihood_


def test_fitted_models_and_a_subclass(values):
    for model, expected in values["fitted"]:
        assert_allclose(model.predict_eta(X), expected, rtol=1e-10)
    tagged = values["fitted"][0][0]
    assert (type(tagged), tagged.tag, tagged.rows_) == (saved_values.Tagged, "b", 60)
    assert clone(tagged).fit(X[:40], Y[:40]).rows_ == 40


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.is_spline])
def test_a_kept_model_can_be_summarised_cloned_and_refitted(name):
    path = Path(__file__).parents[1] / "storage" / "format_1" / f"{name}.pickle"
    model, case = pickle.loads(path.read_bytes())[0], CASES[name]
    assert_allclose(model.summary()["edf"].sum(), model.edf_, atol=0.05)
    X, y = case.draw()
    fresh = clone(model).set_params(terms=None).fit(X, y)
    refitted = model.set_params(terms=None).fit(X, y)
    assert vars(refitted).keys() == vars(fresh).keys()
    assert np.array_equal(case.predict(refitted, X), case.predict(fresh, X))
