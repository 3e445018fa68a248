"""Spectral density estimation by the Whittle likelihood: eta is the log spectral density."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from condist._typing import Floats, Table
from condist.data import Dataset, as_floats
from condist.splines.estimators.base import SplineModel
from condist.splines.likelihoods.fit import Fit
from condist.splines.likelihoods.spectrum import Periodogram, Whittle, periodogram
from condist.storage import State
from condist.terms import spline


class SplineSpectrum(SplineModel[Periodogram], kind="spline_spectrum"):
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
        automatic knots it is tapered if its peaks would leak into its troughs.
    {attributes}

    Examples
    --------
    >>> noise = np.random.default_rng(0).normal(size=10_000)
    >>> (2 * np.pi * SplineSpectrum().fit(noise).predict([0.5, 2.0])).round(1)
    array([1., 1.])
    """

    _takes_vector = True
    _eta_name = "log spectral density"

    def fit(self, X: Table, y: None = None) -> Self:
        """Fit the spectrum of X, a series of equally spaced values. ``y`` is ignored."""
        with self._running() as runner:
            data, terms = self._dataset(X, None, None, uses=None), self.terms or spline("frequency")
            series, spec = self._centred_series(data), terms.specs[0]
            unit = np.abs(series).max()
            power, is_tapered = periodogram(series / unit, may_taper=spec.is_automatic)
            terms = terms.renamed(spec.variable, "frequency")
            fit = self._select(Whittle(data, runner, power, unit), terms)
            note = "The series is tapered, since its peaks would leak into its troughs."
            return self._adopt(replace(fit, notes=fit.notes + (note,) * is_tapered))

    def predict(self, X: ArrayLike) -> Floats:
        """The spectral density at some frequencies."""
        return np.exp(self._along_axis(X)[:, 0])

    def _attributes(self, model: Fit[Periodogram]) -> State:
        found = {"frequencies_": model.context.frequencies, "periodogram_": model.context.power}
        return super()._attributes(model) | found

    @staticmethod
    def _centred_series(data: Dataset) -> Floats:
        matrix = data.matrix
        if matrix.shape[1] != 1 or any(data.schema.levels):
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

    def _read_table(self, X: Table) -> Floats:
        frequencies = np.abs(as_floats(X, "The frequency").ravel()) % (2 * np.pi)
        # A spectral density is even and periodic.
        return np.minimum(frequencies, 2 * np.pi - frequencies)[:, None]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array, tags.input_tags.two_d_array = True, False
        return tags
