"""The survival of groups, without a model."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc

from condist._summary import Summary, format_p
from condist._typing import Floats
from condist.data import as_floats, check_aligned
from condist.data.arguments import as_array
from condist.data.cells import distinct_cells, is_missing, label_of
from condist.data.survival import SurvivalTimes
from condist.distributions.steps import ROUNDING


class LifeTable(NamedTuple):
    """One group's Kaplan-Meier curve at some times, which include all those of its events."""

    rows: SurvivalTimes
    times: Floats
    events: Floats
    at_risk: Floats
    survival: Floats
    #: Each time's share of the variance of the log survival (Greenwood, 1926).
    variances: Floats

    @classmethod
    def of(cls, rows: SurvivalTimes, times: Floats) -> Self:
        events = np.bincount(times.searchsorted(rows.stop), rows.event, len(times))
        at_risk = count_at_risk(rows, times)
        hazards = events / np.maximum(at_risk, 1)
        variances = hazards * (at_risk > events) / np.maximum(at_risk - events, 1)
        return cls(rows, times, events, at_risk, np.cumprod(1 - hazards), variances)


def count_at_risk(rows: SurvivalTimes, times: Floats) -> Floats:
    return 1.0 * np.sort(rows.entry).searchsorted(times) - np.sort(rows.stop).searchsorted(times)


def life_tables(y: ArrayLike, by: ArrayLike | None) -> dict[str, LifeTable]:
    check_aligned({"y": y, "by": by})
    rows = SurvivalTimes.of(as_array(y, "y"), "y")
    groups = np.full(len(rows.stop), "all") if by is None else as_array(by, "by")
    if groups.shape != rows.stop.shape:
        raise ValueError(f"by has shape {groups.shape}, but y has {len(rows.stop)} rows.")
    cells, places = distinct_cells(groups, "by")
    keys: list[Any] = [(2, "missing") if is_missing(c) else (isinstance(c, str), c) for c in cells]
    times, tables = np.unique(rows.stop), {}
    for key in sorted({*keys}):
        is_own = np.array([own == key for own in keys])[places]
        tables[label_of(key[1])] = LifeTable.of(SurvivalTimes(*(a[is_own] for a in rows)), times)
    return tables


def survival_table(
    y: ArrayLike, by: ArrayLike | None = None, *, horizon: float | None = None
) -> Summary:
    """Each group's Kaplan-Meier median and restricted mean, with the log-rank test.

    Parameters
    ----------
    y : array of shape (n,)
        From `survival_target`. An event of any cause counts.
    by : array of shape (n,), optional
        The group of each row.
    horizon : float, optional
        The mean is restricted to this time, by default the last to which all groups are followed.
    """
    tables, found = life_tables(y, by), []
    last = min(table.rows.stop.max() for table in tables.values())
    end = last if horizon is None else float(as_floats(horizon, "horizon"))
    for name, (rows, times, events, _, survival, variances) in tables.items():
        areas = np.diff(np.minimum(np.append(times, np.inf), end)) * survival
        error = np.sqrt(areas[::-1].cumsum()[::-1] ** 2 @ variances)
        median = np.append(times, np.inf)[np.count_nonzero(survival > 0.5 + ROUNDING)]
        mean = min(times[0], end) + areas.sum()
        found.append((name, len(rows.stop), int(events.sum()), median, mean, error))
    notes = [f"The mean is restricted to {end:g}."]
    if len(tables) > 1:
        events, at_risk = np.array([table[2:4] for table in tables.values()]).transpose(1, 0, 2)
        deaths, total = events.sum(axis=0), at_risk.sum(axis=0)
        shares, spread = at_risk / total, deaths * (total - deaths) / np.maximum(total - 1, 1)
        excess = events.sum(axis=1) - shares @ deaths
        covariance = np.diag(shares @ spread) - shares * spread @ shares.T
        solution, _, rank, _ = np.linalg.lstsq(covariance, excess, 1e-10)
        p = format_p(chdtrc(rank, statistic := excess @ solution))
        notes.append(f"Log-rank test: chi-square {statistic:.4g}, df {rank}, p {p}.")
    headings = "group", "rows", "events", "median", "restricted mean", "std err"
    return Summary("Survival", dict(zip(headings, zip(*found, strict=True), strict=True)), notes)
