"""The main scores of a forecast in one table."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from condist._summary import Summary
from condist.data.arguments import as_array
from condist.data.segments import rows_by_label
from condist.distributions import Distributions
from condist.forecast.answers import central_interval
from condist.metrics.censored import observations_of
from condist.metrics.scores import coverage, crps


def report(
    y: ArrayLike,
    forecast: Distributions,
    by: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
) -> Summary:
    """The CRPS, coverage and bias of each segment, and in a last row of all.

    The columns are ``"segment"``, ``"rows"``, ``"CRPS"``, ``"50% coverage"``, ``"90% coverage"``
    and ``"bias"``, which is the mean forecast less the mean of y. Censored times get only the CRPS.

    Parameters
    ----------
    y : array of shape (n,)
    forecast : Distributions
    by : labels of shape (n,) or (n, k), optional
        Such as the unit or the horizon of each row.
    sample_weight : array of shape (n,), optional
    """
    observed, censored = observations_of(y, forecast, sample_weight)
    segments = {} if by is None else rows_by_label(by, "by", len(forecast))
    responses = as_array(y, "y") if censored else observed.y
    table: list[dict[str, Any]] = []
    for label, rows in [*segments.items(), ("all", np.arange(len(forecast)))]:
        if not len(rows := rows[observed.shares[rows] > 0]):
            continue
        seen, own, weights = responses[rows], forecast[rows], observed.shares[rows]
        line = {"segment": label, "rows": len(rows), "CRPS": crps(seen, own, sample_weight=weights)}
        if not censored:
            for share in 0.5, 0.9:
                ends = central_interval(own, share)
                line[f"{share:.0%} coverage"] = coverage(seen, ends, sample_weight=weights)
            line["bias"] = np.average(own.mean() - seen, weights=weights)
        table.append(line)
    return Summary("Scores of the forecasts", {name: [t[name] for t in table] for name in table[0]})
