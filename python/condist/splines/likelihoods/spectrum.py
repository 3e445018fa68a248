"""Whittle's likelihood: each frequency adds -eta - periodogram / exp(eta)."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.ndimage import gaussian_filter1d

from condist._typing import Floats
from condist.splines.likelihoods.base import Likelihood, Strength
from condist.splines.likelihoods.fit import Fit
from condist.splines.solver.newton import Objective
from condist.splines.space.tensor import Derivatives, Space
from condist.splines.space.variables import Variable
from condist.storage import Record

#: The share of the series at each end that a taper fades.
_TAPERED = 0.1
#: A tone has this many times the median power of the frequencies within this many of it. Noise
#: would do so with a chance of 2 ** -100.
_TONE, _NEIGHBOURS = 100, 32
_MOST_TONES = 8


@dataclass(frozen=True)
class Periodogram(Record, kind="periodogram"):
    """The Fourier frequencies strictly between 0 and pi, and the power there."""

    frequencies: Floats
    power: Floats


@dataclass(frozen=True)
class Whittle(Likelihood[Periodogram]):
    """Whittle (1953). It is the likelihood of a Gamma regression on the periodogram."""

    #: The periodogram of the series over its largest deviation from the mean, which is `unit`.
    power: Floats
    unit: float

    @property
    def size(self) -> float:
        return len(self.power)

    @cached_property
    def variables(self) -> list[Variable]:
        values = 2 * np.pi * np.arange(1, self.size + 1) / len(self.data)
        # Spectra have sharp peaks, so they take more knots than a regression.
        shares = _knot_shares(self.power)
        return [
            Variable(
                "frequency",
                values,
                shares,
                None,
                0,
                span=(0, np.pi),
                detail=4,
                marks_peaks=True,
                knots=tuple(values[0] * (1 + _knots_at_tones(self.power))),
            )
        ]

    def fit(self, space: Space, penalty: Strength) -> Fit[Periodogram]:
        power, frequencies = self.power, self.variables[0].values
        design = space.design([frequencies], len(power), self.runner.threads)

        def evaluate(coefficients: Floats, full: bool) -> Derivatives:
            local = space.to_local(coefficients)
            return space.from_local(design.regression(local, ("gamma", 0), power, None, None, full))

        logs = np.log(power) + np.euler_gamma
        _, moments, gram = space.from_local(design.sums(logs, np.ones(len(power))))
        start = np.linalg.solve(gram + np.diag(np.arange(len(gram)) * 1e-3), moments)
        objective = Objective(evaluate, start, self.size, expected_information=lambda _: gram)
        found, shift = self._maximise(space, objective, gram, penalty), 2 * np.log(self.unit)
        in_units = Periodogram(frequencies, power * self.unit * self.unit)
        fit = self._fitted(found, found.value - self.size * shift, in_units)
        return replace(fit, function=found.function.rescaled(shift=shift))


def periodogram(series: Floats, may_taper: bool) -> tuple[Floats, bool]:
    """At the Fourier frequencies strictly between 0 and pi, for a series with mean zero.

    A taper costs some precision, so it is used only if peaks clearly leak into the troughs.
    The flag says whether it was.
    """
    plain = _power(series, np.ones(len(series)))
    if not may_taper:
        return plain, False
    places = (np.arange(len(series)) + 0.5) / len(series)
    fade = np.minimum(np.minimum(places, 1 - places) / _TAPERED, 1)
    tapered = _power(series, np.sin(np.pi / 2 * fade) ** 2)
    leak = np.log(plain / tapered).mean()
    return (tapered, True) if leak > 0.02 + 3 / np.sqrt(len(plain)) else (plain, False)


def _power(series: Floats, taper: Floats) -> Floats:
    # SciPy's transform starts a pool of threads, whatever its workers.
    transform = np.fft.rfft(series * taper)[1 : (len(series) + 1) // 2]
    # An exact zero would pull the log spectrum down without end.
    return np.maximum(np.abs(transform) ** 2 / (2 * np.pi * (taper @ taper)), 1e-32)


def _knot_shares(power: Floats) -> Floats:
    """Half of the knots go where the power is, but hardly two to one frequency."""
    shares = 1 + gaussian_filter1d(power / power.mean(), 1.0)
    return np.minimum(shares, max(len(power) ** 0.72 / 3, 2))


def _knots_at_tones(power: Floats) -> Floats:
    """Places about the strongest tones, ever farther apart, as their power falls off."""
    # A tone is the highest in its own block of frequencies, and in those on both sides.
    blocks = np.pad(power, (0, -len(power) % _NEIGHBOURS)).reshape(-1, _NEIGHBOURS)
    heights = np.pad(blocks.max(axis=1), 1)
    is_peak = (heights[1:-1] >= heights[:-2]) & (heights[1:-1] > heights[2:])
    peaks = (np.arange(len(blocks)) * _NEIGHBOURS + blocks.argmax(axis=1))[is_peak]
    around = power.take(np.add.outer(peaks, np.arange(-_NEIGHBOURS, _NEIGHBOURS)), mode="clip")
    ratios = power[peaks] / np.sort(around, axis=1)[:, _NEIGHBOURS]
    tones = peaks[
        np.argsort(ratios, descending=True)[: min(np.count_nonzero(ratios > _TONE), _MOST_TONES)]
    ]
    steps = 3.0 ** np.arange(6)
    return np.unique(np.add.outer(tones, np.r_[-steps, 0, steps]))
