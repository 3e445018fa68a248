"""A row's size: its number of trials, or the exposure over which its response has accrued."""

from dataclasses import replace
from typing import Any

import numpy as np

from condist._typing import Floats
from condist.data import Dataset, Schema, as_vector
from condist.splines.likelihoods.families import Binomial
from condist.splines.likelihoods.family import Family
from condist.splines.likelihoods.fit import Fit
from condist.splines.likelihoods.regression import Noise


def read_trials(family: Family, trials: Any, length: int) -> Floats | None:
    if trials is None:
        return None
    if not isinstance(family, Binomial):
        raise ValueError(f"Only the binomial family takes trials, but this is the {family.name}.")
    sizes = as_vector(np.full(length, trials) if np.isscalar(trials) else trials, "trials", length)
    if (is_odd := (sizes < 1) | (sizes != np.rint(sizes))).any():
        raise ValueError(f"trials must be whole numbers from 1 up, but holds {sizes[is_odd][0]:g}.")
    return sizes


def read_size(schema: Schema, matrix: Floats, column: int) -> Floats:
    label, sizes = schema.labels[column], matrix[:, column]
    if schema.levels[column] is not None or schema.is_date[column]:
        raise ValueError(f"{label!r} gives the size of each row, but holds {schema.kinds[column]}.")
    if (sizes <= 0).any():
        raise ValueError(
            f"{label!r} gives the size of each row, so it must be positive, but holds "
            f"{sizes.min():g}. Drop those rows."
        )
    return sizes


def with_exposure(data: Dataset, family: Family, exposure: Floats) -> tuple[Dataset, Floats | None]:
    """The rows to fit, and their precisions.

    A family with a dispersion is fitted to rates, whose variance falls as the exposure grows. The
    variance of a count follows its mean, so the exposure is an offset.
    """
    if family.has_dispersion:
        return replace(data, target=data.target / exposure), exposure
    return replace(
        data, offset=np.log(exposure) + (0 if data.offset is None else data.offset)
    ), None


def with_likelihood_of_amounts(fit: Fit[Noise], rates: Dataset, exposure: Floats) -> Fit[Noise]:
    """A fit to rates, with the log-likelihood of the responses as they were given."""
    noise, eta = fit.context, fit.eta(rates.matrix, 1)[:, 0]
    if fit.effect is not None:
        # Its likelihood is an integral over the effects, to which the Jacobian is added.
        logs = np.log(exposure) * ((rates.target > 0) | noise.family.is_quadratic)
        return replace(
            fit, log_likelihood=fit.log_likelihood - rates.weight_unit * rates.total(logs)
        )
    mean = noise.family.mean(eta if rates.offset is None else eta + rates.offset)
    forecast = noise.family.distributions(mean, noise.dispersion / exposure) * exposure
    scores = forecast.log_score(rates.target * exposure)
    return replace(fit, log_likelihood=-rates.weight_unit * rates.total(scores))
