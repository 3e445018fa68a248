"""One fit of the study: draw a sample, estimate the model, and measure the three errors."""

import time
from typing import NamedTuple

import numpy as np
from condist import DistributionalIndexRegressor, IsotonicDistributionalRegressor
from design import SETTINGS, Floats, Setting, signal_of
from numpy.random import Generator

MEASURES = ("index", "cdf", "bundled")


class Protocol(NamedTuple):
    """What all the fits of a study share."""

    search: str = "grid"
    seed: int = 0
    #: Monte Carlo points for each of the two integrated errors.
    draws: int = 2**15


class Trial(NamedTuple):
    setting: Setting
    n: int
    repetition: int

    def rng(self, seed: int) -> Generator:
        """A stream of its own, so that it does not matter where or when the trial runs."""
        return np.random.default_rng([seed, SETTINGS.index(self.setting), self.n, self.repetition])


class Outcome(NamedTuple):
    coef: list[float]
    errors: dict[str, float]
    cpu_seconds: float


def run_trial(trial: Trial, protocol: Protocol) -> tuple[Trial, Outcome]:
    start = time.thread_time()
    setting, rng = trial.setting, trial.rng(protocol.seed)
    X, y = setting.draw_sample(trial.n, rng)
    model = DistributionalIndexRegressor(
        setting.q, search=protocol.search, n_jobs=1, penalty=0, calibrate=False
    ).fit(X, y)
    errors = measure_errors(setting, X, y, model.coef_, protocol.draws, rng)
    return trial, Outcome(model.coef_.tolist(), errors, time.thread_time() - start)


def measure_errors(
    setting: Setting, X: Floats, y: Floats, coef: Floats, draws: int, rng: Generator
) -> dict[str, float]:
    """The errors of the direction ``coef``, of F, and of the two together."""
    # The authors interpolate F on the scale of the signal, not of the index.
    fit = IsotonicDistributionalRegressor(n_jobs=1).fit(signal_of(X, coef), y)
    thresholds = setting.draw_thresholds(draws, rng)

    def distance(estimated_signal: Floats, true_signal: Floats) -> float:
        estimate = fit.predict_distribution(estimated_signal).cdf(thresholds)
        return float(np.sqrt(np.mean((estimate - setting.true_cdf(true_signal, thresholds)) ** 2)))

    alpha = setting.alpha
    signal = rng.uniform(0, alpha.sum() ** 3, draws)
    X_new = setting.draw_covariates(draws, rng)
    return {
        "index": float(np.linalg.norm(coef - alpha)),
        "cdf": distance(signal, signal),
        "bundled": distance(signal_of(X_new, coef), signal_of(X_new, alpha)),
    }
