"""Spectral density estimation by the Whittle likelihood: eta is the log spectral density."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter1d

from condist._typing import Floats, Table
from condist.data import as_floats
from condist.splines.layout import Column
from condist.splines.model import SplineModel, spline_fit
from condist.splines.periodogram import periodogram
from condist.splines.solver import Objective
from condist.splines.space import Derivatives
from condist.terms import spline


class SplineSpectrum(SplineModel):
    """The spectral density of a stationary series, whose log is a spline of the frequency.

    Frequencies are in radians per step, from 0 to pi, and the density integrates over (-pi, pi) to
    the variance. The terms have one variable, the frequency, under any name. The default is
    ``spline("frequency")``. Where another model takes X, this one takes frequencies.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    frequencies_, periodogram_ : array
        The Fourier frequencies strictly between 0 and pi, and the periodogram there. With
        ``penalty="auto"`` it is tapered if its peaks would leak into its troughs.
    {attributes}

    Examples
    --------
    >>> noise = np.random.default_rng(0).normal(size=10_000)
    >>> (2 * np.pi * SplineSpectrum().fit(noise).predict([0.5, 2.0])).round(1)
    array([1., 1.])
    """

    _takes_vector = True
    _eta_name = "log spectral density"

    @spline_fit
    def fit(self, X: Table, y: None = None) -> Self:
        """Fit the spectrum of X, a series of equally spaced values. ``y`` is ignored."""
        series = self._read_series(X)
        size = np.abs(series).max()
        count = (len(series) - 1) // 2
        self.frequencies_ = 2 * np.pi * np.arange(1, count + 1) / len(series)
        power = periodogram(series / size, may_taper=self.penalty == "auto")
        self.periodogram_ = power * size * size

        terms = self.terms or spline("frequency")
        # Spectra have sharp peaks, so they take more knots than a regression.
        frequency = Column("frequency", self.frequencies_, span=(0, np.pi), detail=2 * count**0.08)
        if self.penalty != 0:
            frequency.weights, frequency.marks_peaks = _knot_shares(power), True
        terms = terms.renamed(terms.products[0][0].variable, "frequency")
        space, columns = self._lay_out(terms, [frequency], count)
        design = space.design(columns, count, self._threads)

        def evaluate(coefficients: Floats, full: bool) -> Derivatives:
            # Whittle's likelihood is that of a Gamma regression on the periodogram.
            local = space.to_local(coefficients)
            return space.from_local(design.regression(local, "gamma", power, None, None, full))

        logs = np.log(power) + np.euler_gamma
        _, moments, gram = space.from_local(design.sums(logs, np.ones(count)))
        start = np.linalg.solve(gram + np.diag(np.arange(len(gram)) * 1e-3), moments)
        objective = Objective(evaluate, start, count, expected_information=gram)
        function, value = self._solve(space, objective, gram)
        self._keep(function.rescaled(shift=2 * np.log(size)), value - 2 * count * np.log(size))
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """The spectral density at some frequencies."""
        columns, rows = self._covariates(X)
        return np.exp(self._function_.values(columns, rows, self._threads))

    def _read_series(self, X: Table) -> Floats:
        """The series less its mean."""
        matrix, _, _ = self._learn_table(X, None)
        if matrix.shape[1] != 1 or any(self._schema_.levels):
            raise ValueError(
                f"The series must be one column of numbers, but has shape {matrix.shape}."
            )
        if len(matrix) < 3:
            raise ValueError(
                f"A spectrum needs 3 values or more, but the series has {len(matrix)}."
            )
        if (matrix == matrix[0]).all():
            raise ValueError("The series is constant, so it has no spectral density.")
        return matrix[:, 0] - matrix.mean()

    def _covariates(self, X: Table) -> tuple[list[Floats], int]:
        self._check_fitted()
        frequencies = np.abs(as_floats(X, "The frequency").ravel()) % (2 * np.pi)
        # A spectral density is even and periodic.
        return [np.minimum(frequencies, 2 * np.pi - frequencies)], len(frequencies)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array, tags.input_tags.two_d_array = True, False
        return tags


def _knot_shares(power: Floats) -> Floats:
    """Half of the knots go where the power is, but hardly two to one frequency."""
    shares = 1 + gaussian_filter1d(power / power.mean(), 1.0)
    return np.minimum(shares, max(len(power) ** 0.72 / 3, 2))
