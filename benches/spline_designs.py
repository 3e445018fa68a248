"""The simulated designs of the spline benchmark: data, our fit, and the error of any fit."""

from dataclasses import dataclass

import condist
import numpy as np
from condist.terms import random, spline
from scipy import signal, special, stats

KNOTS = np.arange(1, 7) / 7
TEST_POINTS = 2000


def fixed(column):
    return spline(column, knots=KNOTS, boundary=(0, 1))


def rmse(fitted, truth):
    return float(np.sqrt(np.mean((fitted - truth) ** 2)))


@dataclass
class Design:
    """``draw`` gives training data. A fit predicts at `points`, and `error` judges it."""

    terms: object = None
    penalty: object = "auto"
    threads: int = 1

    @property
    def options(self):
        return {"terms": self.terms, "penalty": self.penalty, "n_jobs": self.threads}

    def points(self):
        return np.random.default_rng(99).random((TEST_POINTS, self.covariates))


class Logistic(Design):
    """Design A."""

    covariates = 5
    space = fixed(0) * fixed(1) + fixed(2) + fixed(3) + fixed(4)

    def eta(self, x):
        wave = np.sin(2 * np.pi * x[:, 0])
        smooth = 4 * (x[:, 1] - 0.5) ** 2 + np.exp(x[:, 2]) - 2 + 0.5 * np.cos(4 * np.pi * x[:, 3])
        return wave + smooth + x[:, 4] - 0.5 + (2 * x[:, 1] - 1) * wave

    def draw(self, rng, n):
        x = rng.random((n, 5))
        return x, 1.0 * (rng.random(n) < special.expit(self.eta(x)))

    def fit(self, x, y):
        return condist.SplineClassifier(**self.options).fit(x, y)

    def predict(self, model):
        return model.decision_function(self.points())

    def error(self, eta):
        return rmse(eta, self.eta(self.points()))


class Mixture(Design):
    """Design B."""

    def draw(self, rng, n):
        return (np.where(rng.random(n) < 0.6, rng.normal(-1, 0.5, n), rng.normal(1.5, 1, n)),)

    def points(self):
        return np.linspace(-5, 8, 2601)

    def fit(self, y):
        return condist.SplineDensity(**self.options).fit(y)

    def predict(self, model):
        return model.score_samples(self.points())

    def error(self, log_density):
        y = self.points()
        truth = 0.6 * stats.norm.pdf(y, -1, 0.5) + 0.4 * stats.norm.pdf(y, 1.5, 1)
        return float(np.trapezoid(truth * (np.log(truth) - log_density), y))


class Hazard(Design):
    """Design C. The last coordinate of a test point is the time."""

    covariates = 4

    def eta(self, x):
        return 0.7 * np.sin(2 * np.pi * x[:, 0]) + 4 * (x[:, 1] - 0.5) ** 2 + x[:, 2] - 1.5

    def draw(self, rng, n):
        x = rng.random((n, 3))
        time = 2 * np.log1p(0.5 * rng.exponential(size=n) * np.exp(-self.eta(x)))
        censoring = np.minimum(rng.uniform(0, 3, n), 2)
        return x, np.minimum(time, censoring), 1.0 * (time <= censoring)

    def points(self):
        return super().points() * [1, 1, 1, 2]

    def fit(self, x, time, event):
        return condist.SplineHazard(**self.options).fit(x, condist.survival_target(time, event))

    def predict(self, model):
        return model.predict_eta(self.points()[:, :3], self.points()[:, 3]).value

    def error(self, log_hazard):
        return rmse(log_hazard, self.eta(self.points()) + 0.5 * self.points()[:, 3])


class Cox(Hazard):
    """The covariates' part of design C."""

    space = fixed(0) + fixed(1) + fixed(2)

    def fit(self, x, time, event):
        return condist.SplineCox(**self.options).fit(x, condist.survival_target(time, event))

    def predict(self, model):
        return model.predict_eta(self.points()[:, :3]).value

    def error(self, eta):
        return float(np.std(eta - self.eta(self.points())))


class Beta(Design):
    """Design D. Densities are compared on a grid of responses, for 200 covariate points."""

    covariates = 2
    grid = (np.arange(100) + 0.5) / 100

    def shapes(self, x):
        return 2 + 4 * x[:, 0], 2 + 4 * x[:, 1] ** 2

    def draw(self, rng, n):
        x = rng.random((n, 2))
        return x, rng.beta(*self.shapes(x))

    def points(self):
        return super().points()[:200]

    def fit(self, x, y):
        return condist.SplineConditionalDensity(**self.options).fit(x, y)

    def predict(self, model):
        return model.predict_distribution(self.points()).logpdf(self.grid[:, None]).T.ravel()

    def error(self, log_density):
        truth = stats.beta.logpdf(self.grid[:, None], *self.shapes(self.points())).T.ravel()
        return float(np.mean(np.exp(truth) * (truth - log_density)))


class Classes(Design):
    """Design E."""

    covariates = 3

    def log_probabilities(self, x):
        first = 1.5 * np.sin(2 * np.pi * x[:, 0]) + x[:, 2] - 0.5
        second = 8 * (x[:, 0] - 0.5) * (x[:, 1] - 0.5) + np.cos(2 * np.pi * x[:, 1])
        return special.log_softmax(np.column_stack([0 * first, first, second]), axis=1)

    def draw(self, rng, n):
        x = rng.random((n, 3))
        return x, 1.0 * (self.log_probabilities(x) + rng.gumbel(size=(n, 3))).argmax(axis=1)

    def fit(self, x, y):
        return condist.SplineClassifier(**self.options).fit(x, y)

    def predict(self, model):
        return model.predict_log_proba(self.points()).ravel()

    def error(self, log_probabilities):
        truth = self.log_probabilities(self.points()).ravel()
        return float(np.exp(truth) @ (truth - log_probabilities) / TEST_POINTS)


class Autoregression(Design):
    """Design F."""

    def draw(self, rng, n):
        return (signal.lfilter([1], [1, -1, 0.7], rng.normal(size=n + 500))[500:],)

    def points(self):
        return np.pi * (np.arange(1000) + 0.5) / 1000

    def fit(self, series):
        return condist.SplineSpectrum(**self.options).fit(series)

    def predict(self, model):
        return np.log(model.predict(self.points()))

    def error(self, log_spectrum):
        z = np.exp(-1j * self.points())
        return rmse(log_spectrum, -np.log(2 * np.pi * np.abs(1 - z + 0.7 * z * z) ** 2))


@dataclass
class Additive(Design):
    """Design G: four smooths of ten functions each, and perhaps a random intercept."""

    family: str = "gaussian"
    levels: int = 0
    is_monotone: bool = False

    def covariates_of(self, rng, n):
        x = rng.random((n, 4))
        return np.column_stack([x, np.arange(n) % self.levels]) if self.levels else x

    def points(self):
        return self.covariates_of(np.random.default_rng(99), TEST_POINTS)

    def eta(self, x):
        smooth = np.sin(2 * np.pi * x[:, 0]) + 4 * (x[:, 1] - 0.5) ** 2 + np.exp(x[:, 2]) - 2
        effects = np.random.default_rng(98).normal(0, 0.5, self.levels)
        own = effects[x[:, 4].astype(int)] if self.levels else 0
        return smooth + 0.5 * np.cos(4 * np.pi * x[:, 3]) + own

    def draw(self, rng, n):
        eta = self.eta(x := self.covariates_of(rng, n))
        responses = {
            "gaussian": lambda: rng.normal(eta),
            "poisson": lambda: rng.poisson(np.exp(eta)),
            "negative_binomial": lambda: rng.poisson(rng.gamma(2, np.exp(eta) / 2)),
            # The power is 1.5 and the dispersion 2.
            "tweedie": lambda: rng.gamma(rng.poisson(np.exp(eta / 2)), np.exp(eta / 2)),
        }
        return x, 1.0 * responses[self.family]()

    def fit(self, x, y):
        shapes = None, None, "increasing" if self.is_monotone else None, None
        terms = sum(spline(j, knots=6, monotone=shape) for j, shape in enumerate(shapes))
        terms = terms + random(4) if self.levels else terms
        return condist.SplineRegressor(**self.options | {"terms": terms}, family=self.family).fit(
            x, y
        )

    def predict(self, model):
        return model.predict_eta(self.points()).value

    def error(self, eta):
        return rmse(eta, self.eta(self.points()))
