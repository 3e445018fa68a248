"""Scores of forecasts. Each takes the observations first, and for a loss lower is better.

Attributes
----------
crps_scorer : callable
    Minus the mean CRPS, for scikit-learn's ``scoring``.
concordance_scorer : callable
    Harrell's concordance, for ``scoring``.
"""

from condist.metrics.calibration import reliability_curve
from condist.metrics.comparison import Comparison, compare
from condist.metrics.decomposition import Decomposition, crps_decomposition
from condist.metrics.groups import survival_table
from condist.metrics.ranking import concordance
from condist.metrics.reporting import report
from condist.metrics.scorers import concordance_scorer, crps_scorer, make_scorer
from condist.metrics.scores import (
    brier_score,
    coverage,
    crps,
    interval_score,
    log_score,
    pinball_loss,
)

__all__ = [
    "Comparison",
    "Decomposition",
    "brier_score",
    "compare",
    "concordance",
    "concordance_scorer",
    "coverage",
    "crps",
    "crps_decomposition",
    "crps_scorer",
    "interval_score",
    "log_score",
    "make_scorer",
    "pinball_loss",
    "reliability_curve",
    "report",
    "survival_table",
]
