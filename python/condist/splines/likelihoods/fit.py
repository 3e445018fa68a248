"""The value that a fit is."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from condist._typing import Floats
from condist.data import Schema
from condist.splines.space.effect import RandomEffects
from condist.splines.space.function import FittedFunction
from condist.splines.space.tensor import Space, Term
from condist.storage import Record
from condist.terms import Terms

#: Which terms a likelihood does not depend on. The "covariates" are all terms without the axis,
#: and the "time" is the constant and the main effect of the last margin.
type Cancelled = Literal["nothing", "constant", "covariates", "time"]


@dataclass(frozen=True, eq=False)
class Maximum:
    """What the solver found, in its own units. A likelihood makes a `Fit` of it."""

    function: FittedFunction
    freedom: Floats
    #: That of the objective, without the penalty.
    value: float
    #: The number by which the objective was divided, to weigh it against the penalty.
    phi: float
    log_strengths: Floats | None
    prior_variances: Floats
    clusters: float | None
    cluster_effect: float
    ratio_statistics: Floats | None = field(default=None, kw_only=True)
    #: Takeuchi's price of a parameter, over phi, which is only that of the shrunk ones.
    relative_price: float = field(default=1.0, kw_only=True)
    #: The degrees of freedom of any random effects.
    effect_edf: float = field(default=0.0, kw_only=True)

    @property
    def deviance(self) -> float:
        """For an objective that is 0 at a perfect fit."""
        return max(-2 * self.value, 0)

    @property
    def edf(self) -> float:
        return float(self.freedom.sum()) + self.effect_edf


@dataclass(frozen=True, eq=False)
class Fit[Context](Record, kind="spline_fit"):
    """A fitted spline model."""

    schema: Schema
    function: FittedFunction
    cancelled: Cancelled
    #: Each coefficient's share of the effective degrees of freedom.
    freedom: Floats
    log_likelihood: float
    #: What predictions need beside the function, such as a family or a baseline hazard.
    context: Context
    terms: Terms | None = None
    #: What was done to the data, in sentences for the summary.
    notes: tuple[str, ...] = ()
    #: How many times larger variances are than those of independent rows of equal weight.
    design_effect: float = 1.0
    #: The user's weight of one observation, in which the log-likelihood is measured.
    weight_unit: float = 1.0
    #: The effective number of clusters, if the errors are sandwich estimates.
    clusters: float | None = None
    #: The part of the design effect that is due to dependence within clusters.
    cluster_effect: float = 1.0
    #: Whether the data chose the interactions.
    is_selected: bool = False
    #: The smoothing parameters, and each coefficient's prior variance under them.
    log_strengths: Floats | None = None
    prior_variances: Floats | None = None
    #: At the coefficients of a term that has no maximum, the chi-square of its likelihood ratio.
    ratio_statistics: Floats | None = None
    #: How many parameters were estimated beside the function: those of the family, and variances.
    extra_parameters: float = 0
    #: The numbers of observations and of their events, where those are known.
    rows: float | None = None
    events: float | None = None
    #: The random effects that are no part of the function.
    effect: RandomEffects | None = None
    #: What a parameter costs in the AIC, over the design effect.
    relative_price: float = 1.0

    def eta(self, matrix: Floats, threads: int) -> Floats:
        """`FittedFunction.along_axis`, with the random effects."""
        eta = self.function.along_axis(matrix, threads)
        return (
            eta
            if self.effect is None
            else eta + np.outer(self.effect.at(matrix), self.function.space.axis.spectral[:, 0])
        )

    def new_level_spreads(self, matrix: Floats) -> Floats:
        """The standard deviation of eta over which each row's forecast is a mixture."""
        if self.effect is None or not self.effect.mixes_levels:
            return np.zeros(len(matrix))
        return np.sqrt(self.effect.new_level_variance(matrix))

    @property
    def aic(self) -> float:
        """Akaike's criterion, in which a design effect raises the price of each parameter."""
        price = self.weight_unit * self.design_effect * self.relative_price
        return float(2 * (price * self.parameters - self.log_likelihood))

    @property
    def parameters(self) -> float:
        """Those of the log-likelihood, in which random effects are integrated out."""
        return float(self.freedom.sum()) + self.extra_parameters

    @property
    def edf(self) -> float:
        return float(self.freedom.sum()) + (self.effect.edf if self.effect else 0)


def estimated_terms(space: Space, cancelled: Cancelled) -> list[Term]:
    """The terms of a space that do not cancel."""
    if cancelled == "time":
        return [term for term in space.slices if term not in ((), (len(space.margins) - 1,))]
    if cancelled == "covariates":
        return [term for term in space.slices if space.covariates_of(term) != term]
    return [term for term in space.slices if term or cancelled == "nothing"]
