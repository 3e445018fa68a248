"""Scorers for scikit-learn's cross-validation and searches."""

from collections.abc import Callable
from inspect import signature
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.metadata_routing import UNUSED

from condist._pipelines import predict_distribution, predict_interval
from condist._typing import Table
from condist.data.blank_rows import skips_blank_rows
from condist.metrics import scores
from condist.metrics.ranking import concordance


class Scorer(BaseEstimator):
    """The result of `make_scorer`. It is an estimator only to take part in metadata routing."""

    __metadata_request__score: ClassVar = {"estimator": UNUSED} | dict.fromkeys(
        ("sample_weight", "offset", "trials"), True
    )

    def __init__(self, metric: Callable[..., Any], options: dict[str, Any]) -> None:
        self.metric = metric
        self.options = options

    @skips_blank_rows
    def score(
        self,
        estimator: Any,
        X: Table,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        trials: ArrayLike | None = None,
    ) -> float:
        options: dict[str, Any] = self.options | (
            {} if sample_weight is None else {"sample_weight": sample_weight}
        )
        known = {k: v for k, v in {"offset": offset, "trials": trials}.items() if v is not None}
        if self.metric in (scores.coverage, scores.interval_score):
            intervals = predict_interval(estimator, X, options.get("coverage", 0.9), **known)
            if self.metric is scores.coverage:
                return scores.coverage(y, intervals, sample_weight=sample_weight)
            return -scores.interval_score(y, intervals, **options)
        forecast = predict_distribution(estimator, X, **known)
        sign = 1 if self.metric is concordance else -1
        return sign * float(np.mean(self.metric(y, forecast, **options)))

    __call__ = score

    def __repr__(self) -> str:
        name = getattr(self.metric, "__name__", repr(self.metric))
        return f"make_scorer({name}{''.join(f', {k}={v!r}' for k, v in self.options.items())})"

    def _accept_sample_weight(self) -> bool:
        # A weighted search with several scorers calls this on each, and fails without it.
        # scikit-learn's own make_scorer provides it, but cannot reach predict_distribution.
        return "sample_weight" in signature(self.metric).parameters


def make_scorer(metric: Callable[..., Any], **options: Any) -> Scorer:
    """A ``scoring`` argument for ``cross_val_score`` or ``GridSearchCV``, also of pipelines.

    scikit-learn takes greater as better, so all but `coverage` and `concordance` are negated.

    Parameters
    ----------
    metric : callable
        One of the scores here, or any loss ``metric(y, forecast, **options)``. If it gives several
        values, they are averaged. `coverage` and `interval_score` judge ``predict_interval``, and
        both take the option ``coverage``.
    **options
        Passed to ``metric``.

    Examples
    --------
    >>> make_scorer(scores.pinball_loss, level=0.9)
    make_scorer(pinball_loss, level=0.9)
    """
    # Inside a search, a wrong option would only turn every score into NaN.
    checked = scores.interval_score if metric is scores.coverage else metric
    signature(checked).bind("y", "forecast", **options)
    return Scorer(metric, options)


#: Minus the mean CRPS.
crps_scorer = make_scorer(scores.crps)
#: Harrell's concordance.
concordance_scorer = make_scorer(concordance)
