"""The values in format_1/values.pickle, which release 0.1.0 wrote by running this file."""

import pickle
from pathlib import Path

import condist
import numpy as np
from condist.terms import RESPONSE, TIME, factor, fourier, linear, polynomial, spline

PATH = Path(__file__).with_name("format_1") / "values.pickle"
X = np.c_[np.sin(np.arange(60)), np.arange(60) % 3]
Y = 1 + np.arange(60) * 7 % 11 + np.round(3 + 3 * X[:, 0])


class Tagged(condist.SplineRegressor):
    """A user's subclass, with a parameter and a fitted attribute of its own."""

    def __init__(self, terms=None, penalty="auto", n_jobs=None, tag="a"):
        super().__init__(terms, penalty, n_jobs)
        self.tag = tag

    def fit(self, X, y):
        super().fit(X, y)
        self.rows_ = len(X)
        return self


def terms():
    season = fourier("day", 7, 2) * polynomial(1, 2)
    return spline(RESPONSE, 2, [1], (0, None)) * (factor("g") + linear(TIME)) + season


def answers(forecast):
    return forecast.cdf_grid([4, 9]), forecast.quantiles([0.2, 0.6]), forecast.crps(5)


if __name__ == "__main__":
    import saved_values

    families = "gaussian", "poisson", "gamma", "inverse_gaussian"
    models = [condist.SplineRegressor(family=family) for family in families]
    models += [condist.SplineConditionalDensity(), condist.SplineHazard(), condist.SplineCox()]
    forecasts = [model.fit(X, Y).predict_distribution(X[:3]) for model in models]
    fitted = [
        saved_values.Tagged(spline(0, knots=1) * factor(1), tag="b").fit(X, Y),
        condist.SplineClassifier(spline(0, knots=1) + factor(1)).fit(X, Y > 9),
    ]
    values = {
        "terms": terms(),
        "role": TIME,
        "forecasts": [(forecast, answers(forecast)) for forecast in forecasts],
        "unfitted": condist.SplineCox(spline(0) + factor(1), 2.0, ties="breslow"),
        "fitted": [(model, np.array(model.predict_eta(X))) for model in fitted],
    }
    PATH.write_bytes(pickle.dumps(values, protocol=5))
