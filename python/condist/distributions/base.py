"""The interface of a batch of predicted distributions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from importlib import import_module
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from condist._typing import Floats, Integers, Seed
from condist.data import as_floats, as_generator, as_levels, check_choice
from condist.distributions.weighted_crps import weighted_crps
from condist.storage import Record
from condist.weighting import Weighting, is_named, resolve

#: How many values a slab of a table holds, which bounds the temporary arrays.
SLAB = 1 << 20


class Distributions(Record, ABC):
    """An immutable batch of n predicted distributions, one for each row of X.

    Arguments of `cdf`, `ccdf`, `icdf`, `crps` and `pit` broadcast against shape ``(n,)``, so a
    vector pairs with the rows. `cdf_grid` and `quantiles` cross their argument with the rows.
    Indexing selects rows, and always gives a batch. A NaN observation gives NaN.
    ``forecast * scale + shift`` takes numbers or arrays of shape ``(n,)``, with a positive scale.
    ``-forecast`` is the distribution of -Y.

    Notes
    -----
    A subclass is a frozen dataclass (``repr=False, eq=False``). Its private methods get arrays of
    shape ``(k, n)`` without NaN, which may be read-only broadcasts, and return that shape.
    """

    #: The fields with a value for each row. Any but the first may instead have one for all.
    _row_fields: ClassVar[tuple[str, ...]]
    # These make NumPy and pandas leave arithmetic to us.
    __array_ufunc__, __pandas_priority__ = None, 5000

    @staticmethod
    def from_samples(members: ArrayLike) -> Distributions:
        """The empirical distribution of each row of an ``(n, m)`` array, such as an ensemble."""
        return _kinds("foreign").from_samples(members)

    @staticmethod
    def from_quantiles(values: ArrayLike, levels: ArrayLike) -> Distributions:
        """Distributions through an ``(n, k)`` array of quantiles, which are sorted if they cross.

        They are uniform between the quantiles. Beyond them they have exponential tails, unless the
        levels include 0 and 1.
        """
        return _kinds("foreign").from_quantiles(values, levels)

    @staticmethod
    def concatenate(batches: Iterable[Distributions]) -> Distributions:
        """The rows of several batches of any kind, one after another, as in a backtest."""
        parts = tuple(batches)
        if not parts or not all(isinstance(part, Distributions) for part in parts):
            raise TypeError("batches must be one or more results of predict_distribution.")
        parts = tuple(filter(len, parts))
        owners = np.repeat(np.arange(len(parts)), np.array([*map(len, parts)], np.intp))
        return _kinds("derived").ConcatenatedDistributions(parts, owners)

    def __len__(self) -> int:
        return len(getattr(self, self._row_fields[0]))

    def _take(self, rows: Integers) -> Self:
        values = {name: getattr(self, name) for name in self._row_fields}
        taken = {name: value[rows] for name, value in values.items() if np.ndim(value)}
        return replace(self, **taken)  # type: ignore[type-var]

    def _prepared(self) -> Self:
        """An equal batch that hands on what each selection of its rows would compute anew."""
        return self

    @abstractmethod
    def _cdf(self, y: Floats) -> Floats: ...

    @abstractmethod
    def _icdf(self, p: Floats) -> Floats: ...

    @abstractmethod
    def _crps(self, y: Floats) -> Floats:
        """The plain CRPS at finite observations."""

    @abstractmethod
    def mean(self) -> Floats:
        """The means, of shape ``(n,)``."""

    @abstractmethod
    def variance(self) -> Floats:
        """The variances, of shape ``(n,)``."""

    def _ccdf(self, y: Floats) -> Floats:
        return 1 - self._cdf(y)

    def _cdf_before(self, y: Floats) -> Floats:
        """P(Y < y), which differs from the CDF only for distributions with atoms."""
        return self._cdf(y)

    def _pmf(self, y: Floats) -> Floats:
        return self._cdf(y) - self._cdf_before(y)

    def _log_score(self, y: Floats) -> Floats:
        """Minus the log of the mass of an atom, and elsewhere of the density."""
        masses = self._pmf(y)
        densities = self.logpdf(y) if hasattr(self, "logpdf") else -np.inf
        return -np.where(masses > 0, np.log(np.where(masses > 0, masses, 1)), densities)

    def _cumulative_hazard(self, t: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return 0 - np.log(self._ccdf(t))

    def _hazard(self, t: Floats) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = np.nan_to_num(np.exp(-self._log_score(t)) / self._ccdf(t), posinf=np.inf)
        # Rounding alone gives a density less mass than this.
        return np.where(self._pmf(t) > 1e-8, np.log1p(ratios), ratios)

    def _weighted_crps(self, y: Floats, weighting: Weighting) -> Floats:
        return weighted_crps(self, y, weighting)

    def _stochastic_order(self) -> Floats | None:
        """If the rows cannot cross, a key that rises with them and ties for equal ones."""
        return None

    def _cdf_grid(self, thresholds: Floats) -> Floats:
        return self._cross(self._cdf, thresholds)

    def _quantiles(self, levels: Floats) -> Floats:
        return self._cross(self._icdf, levels)

    def __getitem__(self, rows: Any) -> Self:
        if isinstance(rows, int | np.integer):
            return self._take(np.array([range(len(self))[rows]]))
        selected = np.arange(len(self))[rows]
        if selected.ndim > 1:
            raise IndexError("A batch of distributions has one dimension.")
        return self._take(np.atleast_1d(selected))

    def __mul__(self, scale: ArrayLike) -> Distributions:
        if ((factors := self._by_row(scale, "scale")) <= 0).any():
            raise ValueError(f"The scale of a forecast must be positive, not {factors.min():g}.")
        return _kinds("derived").AffineDistributions((self,), factors, np.zeros(len(self)))

    def __add__(self, shift: ArrayLike) -> Distributions:
        shifts = self._by_row(shift, "shift")
        return _kinds("derived").AffineDistributions((self,), np.ones(len(self)), shifts)

    __rmul__, __radd__ = __mul__, __add__

    def __sub__(self, shift: ArrayLike) -> Distributions:
        return self + -self._by_row(shift, "shift")

    def __neg__(self) -> Distributions:
        return _kinds("negated").NegatedDistributions((self,))

    def __rsub__(self, shift: ArrayLike) -> Distributions:
        return -self + shift

    def __truediv__(self, scale: ArrayLike) -> Distributions:
        with np.errstate(divide="ignore"):
            return self * (1 / self._by_row(scale, "scale"))

    def __iter__(self) -> Iterator[Self]:
        return (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self)} row{'s' * (len(self) != 1)}>"

    def cdf(self, y: ArrayLike) -> Floats:
        """P(Y <= y)."""
        return self._paired(self._cdf, y)

    def ccdf(self, y: ArrayLike) -> Floats:
        """P(Y > y)."""
        return self._paired(self._ccdf, y)

    def cumulative_hazard(self, t: ArrayLike) -> Floats:
        """Minus the log of P(Y > t), which is the expected number of recurrent events."""
        return self._paired(self._cumulative_hazard, t, "t")

    def hazard(self, t: ArrayLike) -> Floats:
        """The rate of events among those at risk, or at an atom the jump of its integral."""
        return self._paired(self._hazard, t, "t")

    def icdf(self, p: ArrayLike) -> Floats:
        """The least y with P(Y <= y) >= p. Levels 0 and 1 give the ends of the support."""
        return self._paired(self._icdf, as_levels(p, "p"), "p")

    def cdf_grid(self, thresholds: ArrayLike) -> Floats:
        """P(Y <= t) for every row and each of k thresholds, of shape ``(n, k)``."""
        grid = _as_grid(as_floats(thresholds, "thresholds", finite=False), "thresholds")
        if np.isnan(grid).any():
            raise ValueError("thresholds has a missing value (NaN).")
        return self._cdf_grid(grid)

    def quantiles(self, levels: ArrayLike) -> Floats:
        """`icdf` for every row and each of k levels, of shape ``(n, k)``."""
        return self._quantiles(_as_grid(as_levels(levels, "levels"), "levels"))

    def median(self) -> Floats:
        """The quantiles at level 1/2, of shape ``(n,)``."""
        return self.quantiles(0.5)[:, 0]

    def standard_deviation(self) -> Floats:
        """The standard deviations, of shape ``(n,)``."""
        return np.sqrt(self.variance())

    def crps(self, y: ArrayLike, weighting: Weighting = "lebesgue") -> Floats:
        """The integral of ``(F(t) - 1{y <= t})**2`` over the measure ``weighting``.

        The default is the plain continuous ranked probability score. "empirical" is the
        distribution of the ``y`` given here.
        """
        observed = as_floats(y, "y", finite=False)
        if np.isinf(observed).any():
            raise ValueError("y has an infinite value (inf), which has no CRPS.")
        if is_named(weighting, "lebesgue") or np.isnan(observed).all():
            return self._paired(self._crps, observed)
        measure = resolve(weighting, observed[~np.isnan(observed)])
        return self._paired(lambda values: self._weighted_crps(values, measure), observed)

    def log_score(self, y: ArrayLike) -> Floats:
        """Minus the log of the mass at y if it is an atom, and else of the density."""
        return self._paired(self._log_score, y)

    def expected_shortfall(self, level: ArrayLike, tail: str = "upper") -> Floats:
        """The mean above the quantile q at ``level``: ``q + E[max(Y - q, 0)] / (1 - level)``.

        With ``tail="lower"`` it is the mean below q: ``q - E[max(q - Y, 0)] / level``. An atom at
        q counts with the part of its mass that lies on that side of the level.
        """
        check_choice(tail, "tail", ("upper", "lower"))
        levels = as_levels(level, "level")
        if tail == "lower":
            if (levels == 0).any():
                raise ValueError("level must be above 0, since nothing lies below that quantile.")
            return self._paired(self._mean_below, levels, "level")
        if (levels == 1).any():
            raise ValueError("level must be below 1, since nothing lies above that quantile.")
        return self._paired(self._shortfall, levels, "level")

    def given_above(self, t: ArrayLike) -> Distributions:
        """The distributions of Y given Y > t, for one t or one for each row."""
        thresholds = self._by_row(t, "t")
        if (is_impossible := self.ccdf(thresholds) <= 0).any():
            row = int(is_impossible.argmax())
            raise ValueError(
                f"The forecast of row {row} has no mass above t = {thresholds[row]:g}. Select the "
                "rows with ccdf(t) > 0."
            )
        return _kinds("truncated").TruncatedDistributions((self,), thresholds)

    def restricted_mean(self, horizon: float) -> Floats:
        """The mean of ``min(Y, horizon)``, which for survival times needs no later follow-up."""
        end = np.full((1, len(self)), float(as_floats(horizon, "horizon")))
        low, high = self.quantiles([1e-12, 1 - 1e-12]).T
        ends = np.vstack([np.minimum(low, end), np.minimum(high, end)])
        return (ends.sum(axis=0) - np.diff(self.crps(ends), axis=0)[0]) / 2

    def pit(self, y: ArrayLike, rng: Seed = None) -> Floats:
        """The probability integral transform, drawn uniformly across a jump at ``y``.

        It is uniform on [0, 1] if the forecasts are calibrated.
        """
        before, at = self._paired(self._cdf_before, y), self.cdf(y)
        return before + as_generator(rng, "rng").random(at.shape) * (at - before)

    def sample(self, shape: int | tuple[int, ...] = (), rng: Seed = None) -> Floats:
        """Random draws, of shape ``shape + (n,)``."""
        sizes = np.atleast_1d(shape).tolist()
        if not all(isinstance(size, int) and size >= 0 for size in sizes):
            raise ValueError(f"shape must be a count or a tuple of counts, not {shape!r}.")
        return self._paired(self._icdf, as_generator(rng, "rng").random((*sizes, len(self))))

    def _shortfall(self, levels: Floats) -> Floats:
        # The CRPS has the slope 2 F(y) - 1 in y, so it holds the integral of the survival function.
        ends = self._icdf(np.vstack([np.maximum(levels, 1e-12), np.full(len(self), 1 - 1e-12)]))
        ends = np.where(is_known := np.isfinite(ends[-1]), ends, 0)
        scores = np.where(is_known, self._crps(ends), 0)
        excess = np.maximum(ends[-1] - ends[:-1] - scores[-1] + scores[:-1], 0) / 2
        return np.where(is_known, ends[:-1] + excess / (1 - levels), np.inf)

    def _mean_below(self, levels: Floats) -> Floats:
        ends = self._icdf(np.vstack([np.minimum(levels, 1 - 1e-12), np.full(len(self), 1e-12)]))
        ends = np.where(is_known := np.isfinite(ends), ends, 0)
        with np.errstate(invalid="ignore"):
            sums = ends + self._crps(ends)
            deficits = np.maximum(sums[:-1] - sums[-1], 0) / 2
        # Mass at infinity leaves no finite CRPS, but a restricted mean still.
        for end in np.unique(ends[:-1][is_open := is_known[:-1] & ~np.isfinite(deficits)]):
            cells = is_open & (ends[:-1] == end)
            deficits[cells] = end - self[cells.nonzero()[1]].restricted_mean(end)
        return np.where(is_known[:-1], ends[:-1] - deficits / levels, np.inf)

    def _slabs(self, size: int) -> list[Integers]:
        """The row numbers, in runs of at most ``size``."""
        return np.split(np.arange(len(self)), range(size, len(self), size))

    def _by_row(self, values: ArrayLike, name: str) -> Floats:
        if isinstance(values, Distributions):
            raise TypeError(f"The {name} of a forecast must be numbers, not another forecast.")
        if (array := as_floats(values, name)).shape not in ((), (1,), (len(self),)):
            raise ValueError(f"{name} has shape {array.shape}, but there are {len(self)} rows.")
        return np.broadcast_to(array, len(self)).copy()

    def _paired(
        self, method: Callable[[Floats], Floats], values: ArrayLike, name: str = "y"
    ) -> Floats:
        """Apply a private method to an argument that broadcasts against the rows."""
        array = as_floats(values, name, finite=False)
        try:
            shape = np.broadcast_shapes(array.shape, (len(self),))
        except ValueError:
            raise ValueError(
                f"{name} has shape {array.shape}, which does not pair with {len(self)} rows. To "
                "cross values with the rows, use cdf_grid or quantiles, or pass shape (k, 1)."
            ) from None
        result = np.empty(shape)
        if result.size:
            missing = np.isnan(array)
            known = np.where(missing, 0.0, array) if missing.any() else array
            table = np.broadcast_to(known, shape).reshape(-1, len(self))
            _fill(result.reshape(table.shape), method, table)
            if known is not array:
                np.copyto(result, np.nan, where=missing)
        return result

    def _cross(self, method: Callable[[Floats], Floats], grid: Floats) -> Floats:
        result = np.empty((len(self), len(grid)))
        if result.size:
            _fill(result.T, method, np.broadcast_to(grid[:, None], result.T.shape))
        return result


class WithDensity(Distributions):
    """Distributions of which at least a part is continuous."""

    @abstractmethod
    def _logpdf(self, y: Floats) -> Floats: ...

    def pdf(self, y: ArrayLike) -> Floats:
        """The density."""
        return np.exp(self.logpdf(y))

    def logpdf(self, y: ArrayLike) -> Floats:
        """The log of the density."""
        return self._paired(self._logpdf, y)


class WithAtoms(Distributions):
    """Distributions that may give single values a probability."""

    def pmf(self, y: ArrayLike) -> Floats:
        """P(Y = y), which is 0 except at an atom."""
        return self._paired(self._pmf, y)


class Discrete(WithAtoms):
    """Distributions whose masses are computed as logarithms."""

    @abstractmethod
    def _logpmf(self, y: Floats) -> Floats: ...

    def logpmf(self, y: ArrayLike) -> Floats:
        """The log of P(Y = y)."""
        return self._paired(lambda values: self._logpmf(np.where(np.isinf(values), -1, values)), y)

    def _pmf(self, y: Floats) -> Floats:
        return np.exp(self.logpmf(y))

    def _log_score(self, y: Floats) -> Floats:
        return -self.logpmf(y)


def _kinds(module: str) -> Any:
    """A module of subclasses, which can be imported only after this one."""
    return import_module(f"condist.distributions.{module}")


def _fill(result: Floats, method: Callable[[Floats], Floats], table: Floats) -> None:
    step = max(1, SLAB // table.shape[1])
    for start in range(0, len(table), step):
        result[start : start + step] = method(table[start : start + step])


def _as_grid(values: Floats, name: str) -> Floats:
    if values.size != max(values.shape, default=1):
        raise ValueError(f"{name} must be one-dimensional, but has shape {values.shape}.")
    return np.ascontiguousarray(values.ravel())
